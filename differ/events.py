"""Derive the audit events of a commit. They carry names, never values."""

from collections.abc import Iterator

from driftline.schemas.actors import Writer
from driftline.schemas.history import AuditEvent, Commit, Snapshot
from driftline.schemas.keys import Style, show_key, show_path

_MAX_SCOPES = 20


def _is_blind(snapshot: Snapshot) -> bool:
    return snapshot.failed or snapshot.blind_spots > 0


def events_of(style: Style, before: Snapshot, commit: Commit) -> Iterator[AuditEvent]:
    now = commit.snapshot.taken_at
    if _is_blind(commit.snapshot) and not _is_blind(before):
        scopes = [show_path(spot.scope) for spot in commit.blindness if spot.ended_at is None]
        cause = "a part cannot be read" if scopes else "its record or its defaults cannot be used"
        yield AuditEvent(now, "target.blind", None, scopes[:_MAX_SCOPES], cause, "critical")
    elif _is_blind(before) and not _is_blind(commit.snapshot):
        yield AuditEvent(now, "target.recovered", None, [], None, "critical")
    for episode in commit.episodes:
        difference = episode.difference
        names = []
        if episode.id in commit.handed_over:
            continue
        if episode.resolution is not None:
            names = ["drift.corrected" if episode.corrected else "drift.closed"]
        elif episode.is_drift and episode.detected_at == now:
            names = ["drift.returned" if episode.returns else "drift.detected"]
            if difference.immutable:
                names.append("drift.immutable")
        elif episode.is_drift and episode.id in commit.edited:
            names = ["drift.changed"]
        writer = Writer() if episode.resolution else Writer(episode.change_set, episode.changed_by)
        for name in names:
            yield AuditEvent(
                now,
                name,
                None,
                [show_key(style, episode.key)],
                episode.resolution or difference.kind,
                difference.severity,
                *writer,
            )
