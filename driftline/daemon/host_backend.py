"""Answer the page, the API and the metrics of one host's daemon."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from driftline.differ.shared import SharedFinding
from driftline.exporter.metrics import Vitals, render
from driftline.exporter.web import views
from driftline.exporter.web.backend import Filter
from driftline.exporter.web.findings import Findings
from driftline.schemas.errors import NotFound
from driftline.schemas.keys import KeyPath, printable
from driftline.schemas.results import Finding
from driftline.schemas.status import LiveTarget
from driftline.service.past_files import Located, past_text, why_unseen
from driftline.statedir.names import StateDir
from driftline.store.needs import Needs
from driftline.store.reader import History
from driftline.system.clock import now

_NO_HOSTS = "this is one host's daemon: `host` is for the page of `driftline fleet`"


class HostBackend:
    is_fleet = False

    def __init__(
        self,
        state: StateDir,
        statuses: Callable[[], Sequence[LiveTarget]],
        vitals: Callable[[], Vitals],
        problems: Callable[[], list[str]],
        history: Callable[[], AbstractContextManager[History]],
    ) -> None:
        self._state, self._statuses, self._vitals = state, statuses, vitals
        self._problems, self._history = problems, history
        self._findings = Findings(statuses)

    def overview(self, host: str | None) -> views.Overview:
        if host is not None:
            raise NotFound(_NO_HOSTS)
        time = now()
        targets = [
            views.summarise(live.result(time, with_findings=False), live.gauges(time)) for live in self._statuses()
        ]
        targets.sort(key=views.urgency)
        return views.Overview(targets[0].status if targets else "error", targets, self._problems())

    def findings(self, wanted: Filter, offset: int, limit: int) -> tuple[int, list[SharedFinding]]:
        total, found = self._findings.page(wanted, offset, limit, now())
        return total, [SharedFinding(target, finding, []) for target, finding in found]

    def findings_near(self, host: str | None, target: str, key: str) -> list[Finding]:
        return self._findings.near(target, key, now())

    def outliers(self) -> None:
        return None

    def retired_hosts(self) -> Sequence[str]:
        return ()

    def history(self, hosts: Sequence[str] | None, needs: Needs) -> AbstractContextManager[History]:
        if hosts is not None:
            raise NotFound(_NO_HOSTS)
        return self._history()

    def text_at(self, history: History, target: str, path: KeyPath, time: int) -> str:
        file = Located(target, path)
        if cause := why_unseen(history, file, time):
            raise NotFound(f"it could not be read then: {cause}")
        return past_text(self._state, history, file, time).unicode_text

    def command_options(self, host: str | None) -> list[str]:
        return ["--state-dir", printable(self._state.path)]

    def metrics(self, item_series: int) -> bytes:
        time = now()
        items = self._findings.most_urgent(item_series, time) if item_series else None
        return render([live.gauges(time) for live in self._statuses()], time, self._vitals(), items)

    def unhealthy(self) -> str | None:
        vitals = self._vitals()
        if not vitals.alive:
            return "a worker died"
        return f"stuck or far behind: {', '.join(vitals.stuck)}" if vitals.stuck else None

    def unready(self) -> str | None:
        waiting = [live.name for live in self._statuses() if not live.ready]
        return f"scanning {', '.join(waiting)}" if waiting else None
