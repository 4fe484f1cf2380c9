"""The result of `check`, `scan` and `status`, in the shape of their JSON."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from msgspec import Struct

from driftline.schemas.config import SEVERITIES, Severity
from driftline.schemas.errors import DriftlineError, Unreadable
from driftline.schemas.history import (
    DRIFT_KINDS,
    FLAPPING_RETURNS,
    DelayBasis,
    Difference,
    Episode,
    Kind,
    Snapshot,
    TargetStatus,
)
from driftline.schemas.keys import Style, show_attribute, show_key, show_path, show_resource
from driftline.schemas.times import iso, micros, to_datetime

Status = Literal["clean", "drift", "blind", "error"]

EXIT_STATUS: dict[Status, int] = {"clean": 0, "drift": 1, "blind": 2, "error": 2}
ACTIONS: dict[Kind, str] = {
    "manual_change": "apply or adopt",
    "missing_item": "apply",
    "out_of_record": "adopt or delete",
    "provider_default": "none",
    "pending": "apply",
}


class Finding(Struct, frozen=True, kw_only=True):
    """One difference now. Values are text, and None means absent."""

    key: str
    resource: str
    attribute: str | None
    kind: Kind
    severity: Severity
    in_scope: bool | None
    record: str | None
    actual: str | None
    sensitive: bool
    age_seconds: float
    acknowledged: bool
    acknowledged_until: datetime | None
    acknowledged_by: str | None
    acknowledged_reason: str | None
    immutable: bool
    action: str
    born_after: datetime | None
    born_at: datetime
    detected_at: datetime
    detection_delay_seconds: float | None
    delay_basis: DelayBasis | None
    returns: int
    live_fix: bool
    flapping: bool
    note: str | None
    diff: str | None

    def fails(self, fail_on: Severity) -> bool:
        serious = SEVERITIES.index(self.severity) >= SEVERITIES.index(fail_on)
        return serious and self.kind != "pending" and not self.acknowledged


class BlindSpot(Struct, frozen=True):
    """A part that could not be read. It is neither clean nor missing."""

    scope: str
    reason: str
    since: datetime | None = None


class TargetResult(Struct, frozen=True, kw_only=True):
    name: str
    counts: dict[str, int]
    findings: tuple[Finding, ...] = ()
    blind_spots: tuple[BlindSpot, ...] = ()
    error: str | None = None
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    not_audited: tuple[str, ...] = ()
    last_snapshot_at: datetime | None = None
    last_success_at: datetime | None = None

    def status(self, fail_on: Severity) -> Status:
        if self.error is not None:
            return "error"
        if self.blind_spots:
            return "blind"
        return "drift" if any(finding.fails(fail_on) for finding in self.findings) else "clean"


class Result(Struct, frozen=True):
    status: Status
    targets: tuple[TargetResult, ...]
    fail_on: Severity = "warning"
    #: A failure that belongs to no one target.
    error: str | None = None

    @property
    def exit_status(self) -> int:
        return EXIT_STATUS[self.status]


def conclude(targets: Iterable[TargetResult], fail_on: Severity = "warning") -> Result:
    """The worst status wins. With no target nothing was compared, which is an error."""
    listed = tuple(targets)
    statuses = [target.status(fail_on) for target in listed]
    return Result(max(statuses, key=list(EXIT_STATUS).index) if statuses else "error", listed, fail_on)


def failed(name: str, error: DriftlineError) -> TargetResult:
    """The result for a target that could not be looked at."""
    if isinstance(error, Unreadable):
        return TargetResult(name=name, counts=_counts(None, ()), blind_spots=(BlindSpot(".", str(error)),))
    return TargetResult(name=name, counts=_counts(None, ()), error=str(error))


def silence(stale_after: str | None, heard_at: int | None, now: int) -> str | None:
    """Why a source that has gone quiet is blind."""
    if stale_after is None or heard_at is None or now - heard_at <= micros(stale_after):
        return None
    return f"stale: nothing new since {iso(heard_at)}, which is longer than stale_after = {stale_after}"


def describe(name: str, style: Style, status: TargetStatus, now: int) -> TargetResult:
    last = status.last
    findings = tuple(sorted((finding_of(style, episode, now) for episode in status.episodes), key=lambda f: f.key))
    by_scope = {spot.scope: spot for spot in sorted(status.blindness, key=lambda s: (s.scope, s.side == "actual"))}
    blind_spots = [BlindSpot(show_path(s.scope), s.reason, to_datetime(s.since)) for s in by_scope.values()]
    return TargetResult(
        name=name,
        counts=_counts(last, findings),
        findings=findings,
        blind_spots=tuple(blind_spots) if last else (BlindSpot(".", "not scanned yet"),),
        error=last.error if last else None,
        notes=tuple(last.notes.split("\n")) if last and last.notes else (),
        not_audited=tuple(last.not_audited.split("\n")) if last and last.not_audited else (),
        last_snapshot_at=to_datetime(last.taken_at) if last else None,
        last_success_at=_optional_time(status.last_success),
    )


def _optional_time(time: int | None) -> datetime | None:
    return None if time is None else to_datetime(time)


def _counts(last: Snapshot | None, findings: tuple[Finding, ...]) -> dict[str, int]:
    kinds = Counter(finding.kind for finding in findings)
    scopes = Counter(finding.in_scope for finding in findings if finding.kind != "pending")
    return {
        "record": last.record_items if last else 0,
        "actual": last.actual_items if last else 0,
        "union": last.union_items if last else 0,
        "drift": scopes.total(),
        **{kind: kinds[kind] for kind in DRIFT_KINDS},
        "pending": kinds["pending"],
        "in_scope": scopes[True],
        "out_of_scope": scopes[False],
    }


def _action(difference: Difference) -> str:
    """The usual one for its kind, unless the source knows better what an apply will do."""
    if difference.immutable:
        return "needs a person"
    if difference.kind == "out_of_record" and difference.in_scope:
        return "apply or adopt"
    if difference.kind in ("manual_change", "missing_item") and difference.in_scope is False:
        return "adopt, or undo by hand"
    return ACTIONS[difference.kind]


def finding_of(style: Style, episode: Episode, now: int) -> Finding:
    difference, acknowledged = episode.difference, episode.is_acknowledged(now)
    return Finding(
        key=show_key(style, episode.key),
        resource=show_resource(style, episode.key.resource),
        attribute=show_attribute(episode.key.attribute) or None,
        kind=difference.kind,
        severity=difference.severity,
        in_scope=difference.in_scope,
        record=difference.record,
        actual=difference.actual,
        sensitive=difference.sensitive,
        age_seconds=episode.age(now),
        acknowledged=acknowledged,
        acknowledged_until=_optional_time(episode.acknowledged_until if acknowledged else None),
        acknowledged_by=episode.acknowledged_by if acknowledged else None,
        acknowledged_reason=episode.acknowledged_for if acknowledged else None,
        immutable=difference.immutable,
        action=_action(difference),
        born_after=_optional_time(episode.born_after),
        born_at=to_datetime(episode.born_at),
        detected_at=to_datetime(episode.detected_at),
        detection_delay_seconds=episode.detection_delay,
        delay_basis=episode.delay_basis,
        returns=episode.returns,
        live_fix=episode.returns > 0,
        flapping=episode.returns >= FLAPPING_RETURNS,
        note=difference.note,
        diff=difference.diff,
    )
