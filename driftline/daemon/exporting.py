"""The daemon's exports. A thread of their own sends them, so that a slow destination delays nothing else."""

import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from driftline.schemas.config import Config
from driftline.schemas.times import seconds
from driftline.service.service import Service
from driftline.store.reader import History
from driftline.system.clock import now
from driftline.system.repeating import Repeater, Task

if TYPE_CHECKING:
    from driftline.service.exports import Exporter, HostState

_TICK = 0.5
#: After an export, rest for four times its duration: at least 1 s, at most 10 s.
_REST_FACTOR, _MIN_REST, _MAX_REST = 4, 1.0, 10.0
#: The seconds for which a stopping daemon waits for its last export.
_CLOSE_TIMEOUT = 5.0
#: The interval that a stopping daemon announces. It leaves time for a restart.
_LAST_INTERVAL = 30.0


class Exporting:
    """Exports the first change at once and later ones in batches. When nothing changes, it sends a heartbeat."""

    def __init__(
        self,
        service: Service,
        config: Callable[[], Config],
        history: Callable[[], AbstractContextManager[History]],
        problems: Callable[[], list[str]],
    ) -> None:
        self._service, self._config, self._history, self._problems = service, config, history, problems
        self._exporter: tuple[Config, Exporter] | None = None
        #: The result of `_fingerprint` at the last export. None after a failure, which forces an export.
        self._exported: object = None
        self._exported_at = self._status_sent_at = float("-inf")
        self._task = Task("the export", self._send_if_due)
        self._thread = Repeater("exports", self._step, first_rest=_TICK)

    @property
    def failure(self) -> str | None:
        """Why the last export failed."""
        return self._task.failure

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        """Export what is left, if the destination answers soon."""
        if self._thread.is_alive():
            last_export = threading.Thread(target=self._export_last, name="last-export", daemon=True)
            last_export.start()
            last_export.join(_CLOSE_TIMEOUT)

    def _export_last(self) -> None:
        self._thread.stop(_CLOSE_TIMEOUT)
        if not self._thread.is_alive():
            self._exported = None
            self._task.run()

    def _step(self) -> float:
        sent_before = self._status_sent_at
        self._task.run()
        if self._status_sent_at == sent_before and not self.failure:
            return _TICK
        rest = _REST_FACTOR * self._task.duration
        if self.failure:
            self._exported = None
            rest += _MIN_REST
        return max(_TICK, min(max(rest, _MIN_REST), _MAX_REST, _heartbeat_interval(self._config())))

    def _send_if_due(self) -> None:
        config, began = self._config(), time.monotonic()
        if config.export is None or not any(runner.live.ready for runner in self._service.workers):
            return
        from driftline.service.exports import Exporter  # Slow to import, and most daemons never export.

        if self._exporter is None or self._exporter[0] is not config:
            self._exporter = config, Exporter(self._service.state, config.export, self._history, self._host_state)
            self._exported = None
        _, exporter = self._exporter
        fingerprint = self._fingerprint()
        if fingerprint != self._exported or began - self._exported_at >= seconds(config.export.every):
            exporter.export()
            self._exported = fingerprint
            self._exported_at = self._status_sent_at = began
        elif began - self._status_sent_at >= _heartbeat_interval(config):
            exporter.send_status()
            self._status_sent_at = began

    def _fingerprint(self) -> object:
        """A value that changes whenever there is something to export at once."""
        store = self._service.store
        targets = []
        for runner in self._service.workers:
            health = runner.live.health()
            targets.append((runner.name, health.ready, health.error, health.is_stuck, health.watching))
        return store.revision, store.last_event_id, targets, self._problems()

    def _host_state(self) -> "HostState":
        from driftline.service.exports import HostState

        config = self._config()
        targets = [(runner.live.result(now()), runner.live.health().watching) for runner in self._service.workers]
        interval = _heartbeat_interval(config)
        if self._thread.stopping.is_set():  # No heartbeat will follow, so the fleet need not wait for a slow one.
            interval = min(interval, _LAST_INTERVAL)
        return HostState(targets, config.labels, interval, tuple(self._problems()))


def _heartbeat_interval(config: Config) -> float:
    """The longest time for which the destination hears nothing from this host."""
    return min(seconds(config.export.every), seconds(config.export.heartbeat)) if config.export else 0
