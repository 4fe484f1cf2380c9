"""The counters and histograms of one target. They are replayed from the history, so they survive restarts."""

from bisect import bisect_left
from collections.abc import Iterable

from msgspec import Struct, field

from driftline.schemas.history import Episode, Snapshot

DELAY_BOUNDS = (0.01, 0.05, 0.1, 0.5, 1, 5, 30, 60, 300, 900, 3600, 21600, 86400, 604800)
DURATION_BOUNDS = (1, 10, 60, 300, 900, 3600, 21600, 86400, 259200, 604800, 2592000)
SCAN_BOUNDS = (0.01, 0.05, 0.1, 0.5, 1, 5, 15, 60, 300)


class Histogram(Struct):
    bounds: tuple[float, ...]
    #: One count for each bound, and a last one for what exceeds them all.
    counts: list[int] = field(default_factory=list)
    total: float = 0.0

    def __post_init__(self) -> None:
        self.counts = self.counts or [0] * (len(self.bounds) + 1)

    def observe(self, value: float) -> None:
        self.counts[bisect_left(self.bounds, value)] += 1
        self.total += value


class Counters(Struct):
    scans: int = 0
    failures: int = 0
    files_read: int = 0
    missed_changes: int = 0
    returned: int = 0
    opened: dict[str, int] = field(default_factory=dict)
    closed: dict[str, int] = field(default_factory=dict)
    detection_delay: Histogram = field(default_factory=lambda: Histogram(DELAY_BOUNDS))
    drift_duration: Histogram = field(default_factory=lambda: Histogram(DURATION_BOUNDS))
    scan_duration: Histogram = field(default_factory=lambda: Histogram(SCAN_BOUNDS))

    def add_snapshot(self, snapshot: Snapshot) -> None:
        self.scans += 1
        if snapshot.failed:
            self.failures += 1
        self.files_read += snapshot.files_read
        self.missed_changes += snapshot.missed_changes
        if snapshot.complete_from is not None:
            self.scan_duration.observe(snapshot.duration)

    def add_episodes(self, revisions: Iterable[tuple[int, Episode]]) -> None:
        """Count episodes, each given with the time of the snapshot that wrote it."""
        for written_at, episode in revisions:
            if not episode.is_drift:
                continue
            if episode.resolution is not None:
                self.closed[episode.resolution] = self.closed.get(episode.resolution, 0) + 1
                self.drift_duration.observe(episode.age(written_at))
            elif episode.detected_at == written_at:
                kind = episode.difference.kind
                self.opened[kind] = self.opened.get(kind, 0) + 1
                if episode.returns:
                    self.returned += 1
                if (delay := episode.detection_delay) is not None:
                    self.detection_delay.observe(delay)
