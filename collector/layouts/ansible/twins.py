"""Number the tasks that share a name, so that a run with `--tags` does not take one for another."""

from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from driftline.schemas.keys import KeyPath
from driftline.schemas.values import Items

#: The item of a task that says where it is written and, as a digest, what it acts on.
SIGNATURE = ("@task",)


class Signature(NamedTuple):
    subject: str
    place: str

    def __str__(self) -> str:
        return f"{self.subject} {self.place}"


def numbered(name: str, number: int) -> str:
    return name if number == 1 else f"{name} ({number})"


def known_signatures(record: Mapping[KeyPath, Items], host: str, name: str) -> dict[int, Signature]:
    """Those of the tasks of one name that earlier runs have shown, by their numbers."""
    known: dict[int, Signature] = {}
    while items := record.get((host, numbered(name, len(known) + 1))):
        subject, _, place = items.get(SIGNATURE, "").partition(" ")
        known[len(known) + 1] = Signature(subject, place)
    return known


def numbers_for(tasks: Sequence[Signature], known: Mapping[int, Signature]) -> list[int]:
    """A task that is not plainly a known one gets a number of its own, and so closes nothing."""
    is_whole = len(tasks) >= len(known)
    tests: list[Callable[[Signature, Signature], bool]] = [
        lambda new, old: new == old,
        lambda new, old: bool(new.subject) and new.subject == old.subject,
        lambda new, old: bool(new.place) and new.place == old.place,
        # An edit of the playbook moves its tasks, and keeps their order.
        lambda new, old: is_whole and (len(known) > 1 or not (new.subject and old.subject)),
    ]
    numbers: dict[int, int] = {}
    free = dict(known)
    for is_same in tests:
        for index, task in enumerate(tasks):
            if index not in numbers and (number := next((n for n, old in free.items() if is_same(task, old)), 0)):
                numbers[index] = number
                del free[number]
    unused = count(len(known) + 1)
    return [numbers.get(index) or next(unused) for index in range(len(tasks))]
