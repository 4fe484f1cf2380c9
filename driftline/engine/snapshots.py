"""Draft the snapshot of a cycle: its time, what it cost, and whether it can be trusted."""

from collections.abc import Collection

from msgspec.structs import replace

from driftline.differ.ledger import Ledger
from driftline.engine.causes import CycleCause
from driftline.schemas.history import Commit, Snapshot
from driftline.schemas.keys import Key, KeyPath, prefixes
from driftline.schemas.observation import Observation
from driftline.schemas.times import SECOND
from driftline.schemas.traits import LayoutTraits

_NOTHING_COMPARED = "nothing was compared: both the record and the actual state are empty"


class Snapshots:
    """Drafts one target's snapshots. The ledger adds their counts."""

    def __init__(self, ledger: Ledger, allow_empty: bool) -> None:
        self._ledger = ledger
        self._allow_empty = allow_empty
        #: The places that the last full scan skipped because they are ignored.
        self.skipped: list[KeyPath] = []
        self._uncounted_reads = 0

    def draft(self, seen: Observation, cause: CycleCause, now: int, elapsed: float) -> Snapshot:
        self._uncounted_reads += seen.record.files_read + seen.actual.files_read
        complete_from = cause.swept_from if is_comparable(seen, self._ledger) else None
        if () in seen.actual.scopes:
            complete_from, self.skipped = seen.looked_at, seen.actual.skipped
        if cause.swept_from and complete_from:
            elapsed = max(0, now - complete_from) / SECOND
        return Snapshot(
            taken_at=now,
            trigger=cause.trigger,
            complete_from=complete_from,
            duration=round(elapsed, 4),
            files_read=self._uncounted_reads,
            error=seen.error or (None if self._allow_empty or self._has_items(seen) else _NOTHING_COMPARED),
            **seen.info._asdict(),
        )

    def note_stored(self) -> None:
        self._uncounted_reads = 0

    def _has_items(self, seen: Observation) -> bool:
        """Whether either side holds anything. The root of a tree of files does not count."""
        known = self._ledger.sides
        if seen.record.resources or known.record or seen.actual.blind or self.skipped or any(known.actual):
            return True
        return any(seen.actual.resources) if self._ledger.layout.whole_resources else bool(seen.actual.resources)


def is_comparable(seen: Observation, ledger: Ledger) -> bool:
    """Whether there are defaults and a record to compare with."""
    return seen.defaults is not None and bool(seen.record.scopes or ledger.version)


def with_missed_changes(commit: Commit, layout: LayoutTraits, unannounced: Collection[KeyPath]) -> Commit:
    """Add to a commit's snapshot the number of paths that changed although no event announced them."""
    if not unannounced:
        return commit
    changed = {
        path
        for resource, (before, after) in commit.actual.items()
        for attribute, _ in before.items() ^ after.items()
        for path in prefixes(layout.place(Key(resource, attribute)))
    }
    return replace(commit, snapshot=replace(commit.snapshot, missed_changes=len(changed.intersection(unannounced))))
