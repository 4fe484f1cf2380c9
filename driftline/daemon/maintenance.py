"""The daemon's timed work on the history, on a thread of its own so that it never delays a signal."""

import logging
import threading
import time
from collections.abc import Callable

from driftline.schemas.config import Config
from driftline.schemas.errors import DriftlineError
from driftline.schemas.times import seconds
from driftline.service.service import Service

log = logging.getLogger(__name__)

_TICK = 0.5
_LONGEST_RETRY = 60.0


class Maintenance:
    def __init__(self, service: Service, config: Callable[[], Config]) -> None:
        self._service = service
        self._config = config
        self._done_at: dict[str, float] = {}
        self._failures: dict[str, str] = {}
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._loop, name="chores", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def _loop(self) -> None:
        while not self._stopping.wait(min(_TICK, seconds(self._config().publish_every))):
            config = self._config()
            if not any(runner.live.ready for runner in self._service.workers):
                continue
            self._every(0, "the check of the database", self._service.store.database.verify)
            if config.keep is not None:
                self._every(min(3600, seconds(config.keep) / 10), "prune", self._service.prune)
            self._every(seconds(config.publish_every), "publish", self._service.store.database.publish)

    def _every(self, interval: float, name: str, task: Callable[[], object]) -> None:
        interval = min(interval, _LONGEST_RETRY) if name in self._failures else interval
        if name in self._done_at and time.monotonic() - self._done_at[name] < interval:
            return
        try:
            task()
            self._failures.pop(name, None)
        except Exception as error:
            expected = isinstance(error, DriftlineError)
            message = str(error) if expected else type(error).__name__
            if self._failures.get(name) != message:
                log.error("%s failed, and will be tried again: %s", name, message, exc_info=not expected)
            self._failures[name] = message
        self._done_at[name] = time.monotonic()

    def close(self) -> None:
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join(timeout=10)
