"""A fleet, as its page, its API and its metrics see it. Threads of its own follow the exports."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from msgspec.structs import astuple, replace

from driftline.differ.counts import gauges_of
from driftline.differ.shared import SharedFinding, shared_findings
from driftline.exporter.fleet.hosts import Host
from driftline.exporter.metrics import render_fleet
from driftline.exporter.web import views
from driftline.exporter.web.served import Filter, holds, is_near, search_words
from driftline.schemas.config import SEVERITIES
from driftline.schemas.errors import DriftlineError, NotFound, nearest
from driftline.schemas.fleet import Outliers
from driftline.schemas.results import Finding
from driftline.schemas.status import Gauges
from driftline.service.fleet import Fleet
from driftline.service.fleet_history import Kept
from driftline.service.outliers import OutlierFinder
from driftline.store.merged import Needs
from driftline.store.reader import History
from driftline.system.clock import now

log = logging.getLogger(__name__)

#: Each piece of work is repeated after so many seconds at the soonest, and after so many times as long as it took.
_POLL, _RESTING = 2.0, 5
_FRESH = 1.0


class _Moment(NamedTuple):
    """The fleet at one time."""

    hosts: dict[str, Host]
    gauges: list[Gauges]
    overview: views.Overview
    findings: list[SharedFinding]


class _KeptHistory:
    """The history that was last merged for one use, kept for the next reader."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.opened = ExitStack()
        self.history: History | None = None
        self.until = 0.0
        self.files: Kept = {}


class ServedFleet:
    is_fleet = True

    def __init__(self, place: str) -> None:
        self._fleet = Fleet(place)
        self._finder = OutlierFinder(self._fleet.destination)
        self._failure: str | None = "the exports have not been read yet"
        self._is_tried = threading.Event()
        self._outliers: Outliers | None = None
        self._taking = threading.Lock()
        self._moment: _Moment | None = None
        self._moment_until = 0.0
        self._kept: dict[int, _KeptHistory] = {}
        self._threads = [
            threading.Thread(target=_repeat, args=(work,), name=name, daemon=True)
            for name, work in (("hosts", self._list_hosts), ("outliers", self._compare_hosts))
        ]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def _list_hosts(self) -> None:
        try:
            self._fleet.refresh()
            failure = None
        except DriftlineError as error:
            failure = str(error)
        if failure != self._failure:
            log.log(logging.ERROR if failure else logging.INFO, "%s", failure or "the exports can be read")
            self._failure, self._moment_until = failure, 0.0
        self._is_tried.set()

    def _compare_hosts(self) -> None:
        self._is_tried.wait()
        hosts = list(self._now().hosts.values())
        try:
            self._outliers = self._finder.find(hosts)
        except DriftlineError as error:
            self._outliers = Outliers([], {host.name: str(error) for host in hosts}, [])

    def _now(self) -> _Moment:
        with self._taking:
            if self._moment is None or time.monotonic() >= self._moment_until:
                self._moment = _moment_of(self._fleet.hosts(unreachable=self._failure), self._failure)
                self._moment_until = time.monotonic() + _FRESH
            return self._moment

    def _host(self, name: str) -> Host:
        if name not in (hosts := self._now().hosts):
            raise NotFound(f"no host is named {name!r}{nearest(name, hosts)}")
        return hosts[name]

    def overview(self, host: str | None) -> views.Overview:
        return self._now().overview if host is None else _moment_of([self._host(host)], self._failure).overview

    def findings(self, wanted: Filter, offset: int, limit: int) -> tuple[int, list[SharedFinding]]:
        moment = self._now() if wanted.host is None else _moment_of([self._host(wanted.host)], None)
        words = search_words(wanted.q)
        found = [
            each
            for each in moment.findings
            if wanted.target in (None, each.target)
            and wanted.kind in (None, each.finding.kind)
            and wanted.severity in (None, each.finding.severity)
            and wanted.acknowledged in (None, each.finding.acknowledged)
            and holds(each.finding.key, words)
        ]
        return len(found), found[offset : offset + limit]

    def findings_near(self, host: str | None, target: str, key: str) -> list[Finding]:
        results = (each.result for each in self._host(host or "").targets if each.result.name == target)
        near = (finding for result in results for finding in result.findings if is_near(key, finding.key))
        return sorted(near, key=lambda finding: finding.key != key)

    def outliers(self) -> Outliers | None:
        return self._outliers

    @contextmanager
    def history(self, host: str | None, needs: Needs) -> Iterator[History]:
        if host is not None:
            with self._fleet.history([self._host(host)], needs) as history:
                yield history
            return
        kept = self._kept.setdefault(id(needs), _KeptHistory())
        with kept.lock:
            if kept.history is None or time.monotonic() >= kept.until:
                kept.history, began = None, time.monotonic()
                kept.opened.close()
                # All that a report needs is too much to keep twice.
                hosts, files = list(self._now().hosts.values()), None if "changes" in needs else kept.files
                merged = self._fleet.history(hosts, needs, kept=files, retired=self._fleet.retired())
                kept.history = kept.opened.enter_context(merged)
                kept.until = time.monotonic() + _RESTING * (time.monotonic() - began)
            yield kept.history

    def command_options(self, host: str | None) -> list[str]:
        if host is None:
            return ["--exports", self._fleet.destination.name]
        status = self._host(host).status
        return ["--state-dir", status.state_dir] if status and status.state_dir else []

    def metrics(self, item_series: int) -> bytes:
        moment = self._now()
        hosts = [host.result for host in moment.hosts.values()]
        return render_fleet(moment.gauges, hosts, now(), self._outliers, up=self._failure is None)

    def unhealthy(self) -> str | None:
        return None if all(thread.is_alive() for thread in self._threads) else "a reader of the exports died"

    def unready(self) -> str | None:
        return None if self._is_tried.is_set() else "reading the exports"


def _repeat(work: Callable[[], None]) -> None:
    while True:
        began = time.monotonic()
        try:
            work()
        except Exception as error:
            log.error("internal error: %s", type(error).__name__, exc_info=True)
        time.sleep(max(_POLL, _RESTING * (time.monotonic() - began)))


def _moment_of(hosts: list[Host], failure: str | None) -> _Moment:
    gauges, targets, summaries = [], [], []
    for host in hosts:
        own = [replace(gauges_of(each.result), watching=each.watching) for each in host.targets]
        parts = sorted(map(views.summarise, (each.result for each in host.targets), own), key=views.urgency)
        name, labels, heard_at, blind, warnings = astuple(host.result)
        counts = views.totals(parts) | ({"blind_spots": 1} if blind else {})
        summaries.append(views.HostSummary(name, parts[0].status, counts, labels, heard_at, blind, warnings))
        gauges += own
        targets += parts
    summaries.sort(key=views.urgency)
    overview = views.Overview(
        summaries[0].status if summaries else "error", targets, [failure] if failure else [], summaries
    )
    findings = sorted(shared_findings(each.result for host in hosts for each in host.targets), key=_urgency)
    return _Moment({host.name: host for host in hosts}, gauges, overview, findings)


def _urgency(shared: SharedFinding) -> tuple[bool, int, bool, float, str]:
    finding = shared.finding
    severity = -SEVERITIES.index(finding.severity)
    return finding.acknowledged, severity, not finding.returns, finding.born_at.timestamp(), finding.key
