"""Share the reading of a large tree with a second process. Threads would only queue for the interpreter's lock."""

import os
import pickle
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TypeVar

from driftline.system.files import closing

T = TypeVar("T")
R = TypeVar("R")

#: Each is known by one byte in a pipe, from which both processes draw.
_LOTS = 256


def can_share() -> bool:
    """A fork copies one thread, so another's locks would stay locked in the helper."""
    return threading.active_count() == 1 and len(os.sched_getaffinity(0)) > 1


def share(jobs: Sequence[T], own: Callable[[list[T]], None], helped: Callable[[list[T]], R], keep: int) -> list[R]:
    """Each job goes to `own` here, or to `helped` in a helper, whose results are returned. It keeps one descriptor.

    If the helper fails in any way, its jobs are done here.
    """
    # Neighbours are often alike, so they are dealt out, and no lot gets all the costly ones.
    lots = {number: list(jobs[number::_LOTS]) for number in range(min(_LOTS, len(jobs)))}
    tickets, into_tickets = os.pipe()
    with closing(into_tickets):
        os.write(into_tickets, bytes(lots.keys()))
    results: dict[int, R] = {}
    with closing(tickets), open(os.memfd_create("driftline"), "w+b") as answer:
        helper = -1
        with suppress(OSError):
            helper = os.fork()
        if helper == 0:
            try:
                _close_all_but(sorted((tickets, answer.fileno(), keep)))
                pickle.dump({number: helped(lots[number]) for number in _drawn(tickets)}, answer)
                answer.flush()
            finally:
                os._exit(0)
        try:
            for number in _drawn(tickets):
                own(lots.pop(number))
        except BaseException:
            if helper > 0:
                os.kill(helper, signal.SIGKILL)
            raise
        finally:
            with suppress(ChildProcessError):
                if helper > 0:
                    os.waitpid(helper, 0)
        answer.seek(0)
        with suppress(EOFError, pickle.UnpicklingError):
            results = pickle.load(answer)
    for number in lots.keys() - results.keys():
        own(lots[number])
    return list(results.values())


def _drawn(tickets: int) -> Iterator[int]:
    while ticket := os.read(tickets, 1):
        yield ticket[0]


def _close_all_but(kept: list[int]) -> None:
    """Close descriptors, so that a helper that outlives its parent does not hold the state directory's lock."""
    for low, high in zip((-1, *kept), (*kept, 1024), strict=True):
        if low + 1 < high:
            os.closerange(low + 1, high)
