"""The daemon's exports, on a thread of their own, so that a slow destination holds up nothing else."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from driftline.schemas.config import Config
from driftline.schemas.errors import DriftlineError
from driftline.schemas.times import seconds
from driftline.service.service import Service
from driftline.store.reader import History
from driftline.system.clock import now

if TYPE_CHECKING:
    from driftline.service.exports import Exporter, Present

log = logging.getLogger(__name__)

_TICK = 0.5
#: After an export the next waits this many times as long as it took, between these limits in seconds.
_RESTING, _SHORTEST_REST, _LONGEST_REST = 4, 1.0, 10.0


class Exporting:
    """A change is exported at once, and those that follow it in batches. A heartbeat goes out between them."""

    def __init__(
        self,
        service: Service,
        config: Callable[[], Config],
        history: Callable[[], AbstractContextManager[History]],
        problems: Callable[[], list[str]],
    ) -> None:
        self._service, self._config, self._history, self._problems = service, config, history, problems
        #: Why the last export failed.
        self.failure: str | None = None
        self._exporter: tuple[Config, Exporter] | None = None
        self._exported: object = None
        self._exported_at = self._heard_at = self._rest_until = float("-inf")
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._loop, name="exports", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def _loop(self) -> None:
        while not self._stopping.wait(_TICK):
            if time.monotonic() >= self._rest_until:
                self._step()
        self._step()

    def _step(self) -> None:
        config, began = self._config(), time.monotonic()
        if config.export is None:
            self.failure = None
            return
        if not any(runner.live.ready for runner in self._service.workers):
            return
        try:
            if not self._export_if_due(config, began):
                return
            self.failure = None
        except Exception as error:
            expected = isinstance(error, DriftlineError | OSError)
            message = str(error) if expected else f"internal error: {type(error).__name__}"
            if self.failure is None or not expected:
                log.error("export failed, and will be tried again: %s", message, exc_info=not expected)
            self.failure, self._exported = message, None
        rest = _RESTING * (time.monotonic() - began) + (_SHORTEST_REST if self.failure else 0)
        self._rest_until = time.monotonic() + min(max(rest, _SHORTEST_REST), _LONGEST_REST, _rhythm(config))

    def _export_if_due(self, config: Config, time: float) -> bool:
        from driftline.service.exports import Exporter

        assert config.export is not None
        if self._exporter is None or self._exporter[0] is not config:
            self._exporter = config, Exporter(self._service.state, config.export, self._history, self._present)
            self._exported = None
        state = self._state()
        is_due = time - self._exported_at >= seconds(config.export.every) or self._stopping.is_set()
        if state != self._exported or is_due:
            self._exporter[1].export()
            self._exported, self._exported_at = state, time
        elif time - self._heard_at >= _rhythm(config):
            self._exporter[1].send_status()
        else:
            return False
        self._heard_at = time
        return True

    def _state(self) -> object:
        """All that is exported at once when it changes."""
        store = self._service.store
        lives = [runner.live for runner in self._service.workers]
        health = [(live.name, live.ready, live.trouble, live.is_stuck, live.watching) for live in lives]
        return store.revision, store.last_event_id, health, self._problems()

    def _present(self) -> "Present":
        from driftline.service.exports import Present

        config, lives = self._config(), [runner.live for runner in self._service.workers]
        targets = [(live.result(now()), live.watching) for live in lives]
        return Present(targets, config.labels, _rhythm(config), tuple(self._problems()))

    def close(self) -> None:
        """Export what is left, if the destination answers soon."""
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join(timeout=5)


def _rhythm(config: Config) -> float:
    return min(seconds(config.export.every), seconds(config.export.heartbeat)) if config.export else 0
