"""Steps: the writes that an apply, an undo or an adoption consists of."""

import stat
from collections.abc import Callable, Sequence
from hashlib import sha256
from typing import NamedTuple

from driftline.reconcile.tree import Tree, fingerprint
from driftline.schemas.errors import StoreError, reason
from driftline.schemas.history import Episode
from driftline.schemas.keys import KeyPath
from driftline.schemas.plans import Action, Operation
from driftline.system.entries import TreeEntry
from driftline.system.inodes import LOCKS

CHANGED_SINCE_PLAN = "it changed after the plan"


class Step(NamedTuple):
    path: KeyPath
    before: TreeEntry | None
    after: TreeEntry | None
    episodes: Sequence[Episode] = ()

    @property
    def action(self) -> Action:
        if self.before is None or self.after is None:
            return "delete" if self.after is None else "create"
        if self.before.type != self.after.type:
            return "replace"
        return "metadata" if self.before.data == self.after.data else "write"

    @property
    def token(self) -> str:
        """A digest that is the same in two plans only if neither side has changed between them."""
        sides = [(fingerprint(entry), entry and entry._replace(data=b"")) for entry in (self.before, self.after)]
        return sha256(ascii((self.path, sides)).encode()).hexdigest()


def in_write_order(steps: Sequence[Step]) -> list[Step]:
    """Deletions from the bottom up, then all else with parents first."""
    by_path = sorted(steps, key=lambda step: step.path)
    return [step for step in reversed(by_path) if step.after is None] + [step for step in by_path if step.after]


def write_steps(
    tree: Tree,
    steps: Sequence[Step],
    operations: Sequence[Operation],
    back_up: Callable[[int, Step], None] | None = None,
) -> None:
    """Carry out steps, and put each result into its operation. `back_up` is called before each write.

    One failure never stops the other steps. A folder stays writable until everything inside it is done.
    """
    folders_to_restrict: list[tuple[KeyPath, TreeEntry, Operation]] = []
    for number, (step, operation) in enumerate(zip(steps, operations, strict=True)):
        if operation.result != "planned":
            continue
        after = step.after
        if after and after.type == "directory" and (~after.mode & stat.S_IRWXU or after.is_locked):
            folders_to_restrict.append((step.path, after, operation))
            after = after._replace(mode=after.mode | stat.S_IRWXU, flags=(after.flags or 0) & ~LOCKS)
        try:
            if back_up:
                back_up(number, step)
            if tree.read(step.path) == step.before:
                tree.put(step.path, step.before, after)
                operation.result = "done"
            else:
                operation.result, operation.error = "skipped", CHANGED_SINCE_PLAN
        except (OSError, StoreError) as error:
            operation.result, operation.error = "failed", reason(error) if isinstance(error, OSError) else str(error)
    for path, entry, operation in reversed(folders_to_restrict):
        try:
            if operation.result == "done":
                tree.put(path, entry, entry)
        except OSError as error:
            operation.result, operation.error = "failed", reason(error)
