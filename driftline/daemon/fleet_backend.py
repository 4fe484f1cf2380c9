"""Answer the page, the API and the metrics of a fleet. Background threads keep reading the hosts' exports."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from msgspec.structs import astuple, replace

from driftline.differ.counts import gauges_of
from driftline.differ.shared import SharedFinding, shared_findings
from driftline.exporter.fleet.hosts import Host
from driftline.exporter.metrics import render_fleet
from driftline.exporter.web import views
from driftline.exporter.web.backend import Filter, contains_words, is_near, search_words
from driftline.schemas.config import SEVERITIES
from driftline.schemas.errors import DriftlineError, NotFound, nearest
from driftline.schemas.fleet import Outliers
from driftline.schemas.keys import KeyPath
from driftline.schemas.results import Finding
from driftline.schemas.status import Gauges
from driftline.service.fleet import Fleet
from driftline.service.outliers import OutlierFinder
from driftline.store.needs import Needs
from driftline.store.reader import History
from driftline.system.clock import now
from driftline.system.repeating import Repeater, Task

#: Repeat a piece of work after five times its duration, and at least 2 s.
_REST_FACTOR, _MIN_REST = 5, 2.0
#: The seconds for which a `_FleetState` is reused.
_STATE_MAX_AGE = 1.0


class _FleetState(NamedTuple):
    """The fleet at one time."""

    hosts: dict[str, Host]
    gauges: list[Gauges]
    overview: views.Overview
    findings: list[SharedFinding]


class _CachedHistory:
    """The merged history that one kind of page last needed, cached for the next request."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.opened = ExitStack()
        self.history: History | None = None
        self.needs: Needs | None = None
        self.expires = 0.0
        #: How far each host had exported when it was read.
        self.extents: object = None


class FleetBackend:
    is_fleet = True

    def __init__(self, place: str) -> None:
        self._fleet = Fleet(place)
        self._finder = OutlierFinder(self._fleet.destination)
        self._failure: str | None = "the exports have not been read yet"
        self._has_listed = threading.Event()
        self._outliers: Outliers | None = None
        self._state_lock = threading.Lock()
        self._state: _FleetState | None = None
        self._state_expires = 0.0
        self._histories: dict[tuple[str, ...], _CachedHistory] = {}
        self._listing = Task("reading the exports", self._fleet.refresh)
        self._comparing = Task("comparing the hosts", self._find_outliers)
        self._threads = [Repeater("hosts", self._list_hosts), Repeater("outliers", self._compare_hosts)]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def close(self) -> None:
        for cached in self._histories.values():
            with cached.lock:
                cached.opened.close()

    def _list_hosts(self) -> float:
        self._listing.run()
        if self._listing.failure != self._failure:
            self._failure, self._state_expires = self._listing.failure, 0.0
        self._has_listed.set()
        return _rest_after(self._listing)

    def _compare_hosts(self) -> float:
        self._has_listed.wait()
        self._comparing.run()
        return _rest_after(self._comparing)

    def _find_outliers(self) -> None:
        hosts = list(self._current_state().hosts.values())
        try:
            self._outliers = self._finder.find(hosts)
        except DriftlineError as error:
            self._outliers = Outliers([], {host.name: str(error) for host in hosts}, [])

    def _current_state(self) -> _FleetState:
        with self._state_lock:
            if self._state is None or time.monotonic() >= self._state_expires:
                self._state = _state_of(self._fleet.hosts(unreachable=self._failure), self._failure)
                self._state_expires = time.monotonic() + _STATE_MAX_AGE
            return self._state

    def _host(self, name: str) -> Host:
        if name in self.retired_hosts():
            raise NotFound(f"the host {name!r} is retired: it has no findings any more, only its activity")
        if name not in (hosts := self._current_state().hosts):
            raise NotFound(f"no host is named {name!r}{nearest(name, hosts)}")
        return hosts[name]

    def overview(self, host: str | None) -> views.Overview:
        return self._current_state().overview if host is None else _state_of([self._host(host)], self._failure).overview

    def findings(self, wanted: Filter, offset: int, limit: int) -> tuple[int, list[SharedFinding]]:
        state = self._current_state() if wanted.host is None else _state_of([self._host(wanted.host)], None)
        words = search_words(wanted.q)
        found = [
            each
            for each in state.findings
            if wanted.target in (None, each.target)
            and wanted.kind in (None, each.finding.kind)
            and wanted.severity in (None, each.finding.severity)
            and wanted.acknowledged in (None, each.finding.acknowledged)
            and contains_words(each.finding.key, words)
        ]
        return len(found), found[offset : offset + limit]

    def findings_near(self, host: str | None, target: str, key: str) -> list[Finding]:
        results = (each.result for each in self._host(host or "").targets if each.result.name == target)
        near = (finding for result in results for finding in result.findings if is_near(key, finding.key))
        return sorted(near, key=lambda finding: finding.key != key)

    def outliers(self) -> Outliers | None:
        return self._outliers

    def retired_hosts(self) -> set[str]:
        return set(self._fleet.retired())

    @contextmanager
    def history(self, hosts: Sequence[str] | None, needs: Needs) -> Iterator[History]:
        if hosts is not None:
            retired = self.retired_hosts().intersection(hosts)
            in_service = [self._host(name) for name in hosts if name not in retired]
            with self._fleet.history(in_service, needs, sorted(retired)) as history:
                yield history
            return
        cached = self._histories.setdefault(needs.tables, _CachedHistory())
        with cached.lock:
            everyone = list(self._current_state().hosts.values())
            extents = [(host.name, host.status and (host.status.journal_until or now())) for host in everyone]
            # Snapshots are read for the time in which hosts have looked, which passes even if nothing changes.
            is_unchanged = "snapshots" not in needs.tables and extents == cached.extents
            is_fresh = time.monotonic() < cached.expires or (
                is_unchanged and cached.history and not cached.history.unread
            )
            if cached.history is None or cached.needs != needs or not is_fresh:
                cached.history, began = None, time.monotonic()
                cached.opened.close()
                cached.history = cached.opened.enter_context(
                    self._fleet.history(everyone, needs, self._fleet.retired())
                )
                cached.needs, cached.extents = needs, extents
                cached.expires = time.monotonic() + _REST_FACTOR * (time.monotonic() - began)
            yield cached.history

    def text_at(self, history: History, target: str, path: KeyPath, time: int) -> str:
        raise NotFound("a host does not export its texts: run `driftline show` on it")

    def command_options(self, host: str | None) -> list[str]:
        if host is None:
            return ["--exports", self._fleet.destination.address]
        status = self._host(host).status
        return ["--state-dir", status.state_dir] if status and status.state_dir else []

    def metrics(self, item_series: int) -> bytes:
        state = self._current_state()
        hosts = [host.result for host in state.hosts.values()]
        return render_fleet(state.gauges, hosts, now(), self._outliers, up=self._failure is None)

    def unhealthy(self) -> str | None:
        return None if all(thread.is_alive() for thread in self._threads) else "a reader of the exports died"

    def unready(self) -> str | None:
        return None if self._has_listed.is_set() else "reading the exports"


def _rest_after(task: Task) -> float:
    return max(_MIN_REST, _REST_FACTOR * task.duration)


def _state_of(hosts: list[Host], failure: str | None) -> _FleetState:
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
    return _FleetState({host.name: host for host in hosts}, gauges, overview, findings)


def _urgency(shared: SharedFinding) -> tuple[bool, int, bool, float, str]:
    finding = shared.finding
    severity = -SEVERITIES.index(finding.severity)
    return finding.acknowledged, severity, not finding.returns, finding.born_at.timestamp(), finding.key
