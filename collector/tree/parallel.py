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

#: The jobs are split into this many batches. A pipe holds one byte for each, and both processes read the next from it.
_BATCHES = 256


def can_share() -> bool:
    """Whether a fork is useful and safe. It copies one thread, so another's locks would stay locked in the child."""
    return threading.active_count() == 1 and len(os.sched_getaffinity(0)) > 1


def share(
    jobs: Sequence[T], in_parent: Callable[[list[T]], None], in_child: Callable[[list[T]], R], keep: int
) -> list[R]:
    """Split jobs between this process and a forked child, and return the results of `in_child`.

    The child inherits only the descriptor `keep`. If it fails in any way, its jobs go to `in_parent` too.
    """
    # Neighbouring jobs often cost the same, so they are dealt round-robin, and no batch gets all the costly ones.
    batches = {number: list(jobs[number::_BATCHES]) for number in range(min(_BATCHES, len(jobs)))}
    queue, queue_writer = os.pipe()
    with closing(queue_writer):
        os.write(queue_writer, bytes(batches.keys()))
    results: dict[int, R] = {}
    with closing(queue), open(os.memfd_create("driftline"), "w+b") as answer:
        child = -1
        with suppress(OSError):
            child = os.fork()
        if child == 0:
            try:
                _close_all_but(sorted((queue, answer.fileno(), keep)))
                pickle.dump({number: in_child(batches[number]) for number in _batch_numbers(queue)}, answer)
                answer.flush()
            finally:
                os._exit(0)
        try:
            for number in _batch_numbers(queue):
                in_parent(batches.pop(number))
        except BaseException:
            if child > 0:
                os.kill(child, signal.SIGKILL)
            raise
        finally:
            with suppress(ChildProcessError):
                if child > 0:
                    os.waitpid(child, 0)
        answer.seek(0)
        with suppress(EOFError, pickle.UnpicklingError):
            results = pickle.load(answer)
    for number in batches.keys() - results.keys():
        in_parent(batches[number])
    return list(results.values())


def _batch_numbers(queue: int) -> Iterator[int]:
    while byte := os.read(queue, 1):
        yield byte[0]


def _close_all_but(kept: list[int]) -> None:
    """Close descriptors, so that a child that outlives its parent does not hold the state directory's lock."""
    for low, high in zip((-1, *kept), (*kept, 1024), strict=True):
        if low + 1 < high:
            os.closerange(low + 1, high)
