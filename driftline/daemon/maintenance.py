"""Check, prune and publish the history on a timer. A thread of its own does this, so that it never delays a signal."""

from collections.abc import Callable

from driftline.schemas.config import Config
from driftline.schemas.times import seconds
from driftline.service.service import Service
from driftline.system.repeating import Repeater, Task

_TICK = 0.5
_MAX_PRUNE_INTERVAL = 3600.0
_MAX_RETRY_INTERVAL = 60.0


class Maintenance:
    def __init__(self, service: Service, config: Callable[[], Config]) -> None:
        self._service, self._config = service, config
        self._verify = Task("checking the database", service.store.database.verify)
        self._prune = Task("pruning the history", service.prune)
        self._publish = Task("publishing the history", service.store.database.publish)
        self._thread = Repeater("maintenance", self._step, first_rest=self._tick())

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._thread.stop(timeout=10)

    def _tick(self) -> float:
        return min(_TICK, seconds(self._config().publish_every))

    def _step(self) -> float:
        config = self._config()
        if any(runner.live.ready for runner in self._service.workers):
            self._verify.run()
            if config.keep is not None:
                _run_if_due(self._prune, min(seconds(config.keep) / 10, _MAX_PRUNE_INTERVAL))
            _run_if_due(self._publish, seconds(config.publish_every))
        return self._tick()


def _run_if_due(task: Task, interval: float) -> None:
    if task.failure:
        interval = min(interval, _MAX_RETRY_INTERVAL)
    if task.seconds_since_run() >= interval:
        task.run()
