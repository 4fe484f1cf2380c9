"""Background work that is repeated for as long as the process runs, and that survives its own failures."""

import logging
import threading
import time
from collections.abc import Callable

from driftline.schemas.errors import DriftlineError

log = logging.getLogger(__name__)


class Task:
    """Work that is run again and again. A failure is logged when it begins and when it ends, not at every attempt."""

    def __init__(self, description: str, work: Callable[[], object]) -> None:
        """`description` is the subject of the log's sentences, such as "the export"."""
        self._description, self._work = description, work
        #: Why the last run failed. None if it succeeded.
        self.failure: str | None = None
        #: The seconds that the last run took.
        self.duration = 0.0
        self._ended_at = float("-inf")
        self._error_type: type[Exception] | None = None

    def seconds_since_run(self) -> float:
        return time.monotonic() - self._ended_at

    def run(self) -> None:
        began = time.monotonic()
        try:
            self._work()
        except Exception as error:
            self._fail(error)
        else:
            if self.failure is not None:
                log.info("%s works again", self._description)
            self.failure = self._error_type = None
        self._ended_at = time.monotonic()
        self.duration = self._ended_at - began

    def _fail(self, error: Exception) -> None:
        is_bug = not isinstance(error, DriftlineError | OSError)
        # The text of an unforeseen exception may quote a secret.
        failure = f"internal error: {type(error).__name__}" if is_bug else str(error)
        if type(error) is not self._error_type:
            log.error("%s failed, and will be tried again: %s", self._description, failure, exc_info=is_bug)
        self.failure, self._error_type = failure, type(error)


class Repeater(threading.Thread):
    """A thread that calls `step` until it is stopped. Each call returns the seconds to rest before the next."""

    def __init__(self, name: str, step: Callable[[], float], first_rest: float = 0.0) -> None:
        super().__init__(name=name, daemon=True)
        self._step, self._first_rest = step, first_rest
        self.stopping = threading.Event()

    def run(self) -> None:
        rest = self._first_rest
        while not self.stopping.wait(rest):
            rest = self._step()

    def stop(self, timeout: float = 0.0) -> None:
        """End the repetition, and wait up to `timeout` seconds for a step that is in progress."""
        self.stopping.set()
        if self.is_alive():
            self.join(timeout)
