"""The daemon's looks that found nothing new. They are no snapshots: they extend the time for which the last holds."""

from msgspec import Struct
from msgspec.structs import replace

from driftline.schemas.counters import SCAN_BOUNDS, Counters, Histogram
from driftline.schemas.history import Snapshot
from driftline.schemas.times import DAY, SECOND


class QuietLooks(Struct, frozen=True, kw_only=True):
    """The sum of the quiet looks since a snapshot. This is a stored format."""

    looks: int = 0
    #: The time of the last one.
    until: int
    #: When the last one began that covered the whole target.
    complete_from: int | None = None
    #: As in the last one's `Snapshot`.
    heard_at: int | None = None
    source_time: int | None = None
    #: Whether they have failed, as the snapshot before them did.
    failed: bool = False
    files_read: int = 0
    #: The longest time from one to the next, in microseconds.
    longest_gap: int = 0
    #: The histogram of how long the complete ones took, by SCAN_BOUNDS, and their total.
    durations: tuple[int, ...] = ()
    seconds: float = 0.0

    def may_take(self, look: Snapshot) -> bool:
        """Whether a look comes after a usual gap. Any other is stored, so that the history shows when the gap was."""
        gap = look.taken_at - self.until
        return gap <= DAY and (self.looks < 2 or gap <= 3 * self.longest_gap + 60 * SECOND)

    def with_look(self, look: Snapshot) -> "QuietLooks":
        durations = Histogram(SCAN_BOUNDS, list(self.durations), self.seconds)
        if look.complete_from is not None:
            durations.observe(look.duration)
        return QuietLooks(
            looks=self.looks + 1,
            until=look.taken_at,
            complete_from=look.complete_from or self.complete_from,
            heard_at=look.heard_at,
            source_time=look.source_time,
            failed=look.failed,
            files_read=self.files_read + look.files_read,
            longest_gap=max(self.longest_gap, look.taken_at - self.until),
            durations=tuple(durations.counts),
            seconds=durations.total,
        )

    def not_after(self, time: int) -> "QuietLooks":
        """The same looks, with no time later than this one."""
        times = {name: getattr(self, name) for name in ("until", "complete_from", "heard_at")}
        return replace(self, **{name: min(value, time) for name, value in times.items() if value is not None})

    def as_last_look(self, snapshot: Snapshot) -> Snapshot:
        """The snapshot that they follow, as of the last of them."""
        return replace(snapshot, taken_at=self.until, heard_at=self.heard_at, source_time=self.source_time)

    def add_to(self, counters: Counters) -> None:
        counters.scans += self.looks
        if self.failed:
            counters.failures += self.looks
        counters.files_read += self.files_read
        counters.scan_duration.total += self.seconds
        for bucket, count in enumerate(self.durations):
            counters.scan_duration.counts[bucket] += count


class LatestLooks(Struct, frozen=True):
    """The quiet looks since a target's last snapshot, which no row holds yet. This is a stored format."""

    target: str
    snapshot_id: int
    quiet: QuietLooks
