"""The second half of an apply or an undo: run the triggers, then read the written paths to verify them.

It is separate from the writing so that the daemon can go on reading other paths while a slow trigger runs.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from driftline.schemas.errors import StoreError
from driftline.schemas.keys import Key, KeyPath, prefixes
from driftline.schemas.plans import Outcome, TriggerRun


class ApplyResult(NamedTuple):
    outcome: Outcome
    #: The keys that someone else changed between the plan and the write.
    overtaken: Collection[Key] = ()
    #: The keys that were written, and differ all the same.
    overwritten: Collection[Key] = ()


class Unrecorded(StoreError):
    """Files were written, and then the store failed. The user must still be told what was done."""

    def __init__(self, outcome: Outcome, error: StoreError) -> None:
        super().__init__(str(error))
        self.outcome = outcome
        outcome.error = f"what was written is not verified: {error}"


class PendingApply(NamedTuple):
    """An apply or an undo whose files are written."""

    outcome: Outcome
    paths: Collection[KeyPath]
    #: Runs the triggers. It does not use the target's tracker, so any thread may call it.
    triggers: Callable[[], list[TriggerRun]]
    #: Runs a cycle on `paths`, and records the apply in the history.
    verify: Callable[[], ApplyResult]

    @classmethod
    def without_writes(cls, outcome: Outcome) -> "PendingApply":
        return cls(outcome, paths=(), triggers=lambda: outcome.triggers, verify=lambda: ApplyResult(outcome))

    def finish(self) -> ApplyResult:
        """Run the triggers and verify, both in the calling thread."""
        with self.reporting_store_errors():
            self.run_triggers()
            return self.verify()

    def run_triggers(self) -> None:
        self.outcome.triggers = self.triggers()

    def affected(self, paths: Collection[KeyPath]) -> set[KeyPath]:
        """Those of `paths` that are at, above or below a written path."""
        if not paths:
            return set()
        written = set(self.paths)
        above = {folder for path in written for folder in prefixes(path)}
        return {path for path in paths if path in above or not written.isdisjoint(prefixes(path))}

    @contextmanager
    def reporting_store_errors(self) -> Iterator[None]:
        """Attach the outcome to a failure of the store."""
        try:
            yield
        except StoreError as error:
            raise Unrecorded(self.outcome, error) from None
