"""Number the tasks that share a name, so that a run with `--tags` does not take one for another."""

from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from driftline.schemas.keys import KeyPath
from driftline.schemas.values import Items

#: The item of a task that says where it is written and, as a digest, what it acts on.
IDENTITY = ("@task",)


class TaskIdentity(NamedTuple):
    subject: str
    place: str

    def __str__(self) -> str:
        return f"{self.subject} {self.place}"


def numbered(name: str, number: int) -> str:
    return name if number == 1 else f"{name} ({number})"


def known_identities(record: Mapping[KeyPath, Items], host: str, name: str) -> dict[int, TaskIdentity]:
    """The identities that earlier runs recorded for the tasks with one name, by task number."""
    known: dict[int, TaskIdentity] = {}
    while items := record.get((host, numbered(name, len(known) + 1))):
        subject, _, place = items.get(IDENTITY, "").partition(" ")
        known[len(known) + 1] = TaskIdentity(subject, place)
    return known


def numbers_for(tasks: Sequence[TaskIdentity], known: Mapping[int, TaskIdentity]) -> list[int]:
    """Match tasks to known ones, strongest test first. One with no match gets a new number, so it closes nothing."""
    is_full_run = len(tasks) >= len(known)
    tests: list[Callable[[TaskIdentity, TaskIdentity], bool]] = [
        lambda new, old: new == old,
        lambda new, old: bool(new.subject) and new.subject == old.subject,
        lambda new, old: bool(new.place) and new.place == old.place,
        # An edit of the playbook moves its tasks, and keeps their order.
        lambda new, old: is_full_run and (len(known) > 1 or not (new.subject and old.subject)),
    ]
    numbers: dict[int, int] = {}
    unmatched = dict(known)
    for is_same in tests:
        for index, task in enumerate(tasks):
            if index not in numbers and (number := next((n for n, old in unmatched.items() if is_same(task, old)), 0)):
                numbers[index] = number
                del unmatched[number]
    unused = count(len(known) + 1)
    return [numbers.get(index) or next(unused) for index in range(len(tasks))]
