"""Work out a host's present state from its status files, and whether they are recent enough to be trusted."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from driftline.differ.counts import counts_of
from driftline.exporter.fleet.statuses import StatusFile
from driftline.schemas.fleet import ExportedTarget, HostStatus
from driftline.schemas.keys import Style
from driftline.schemas.results import BlindSpot, Finding, HostResult, TargetResult
from driftline.schemas.times import CLOCK_TOLERANCE, FOREVER, SECOND, Period, from_datetime, to_datetime
from driftline.system.durations import show_duration

#: A placeholder target for a host whose targets are unknown.
_UNKNOWN = ExportedTarget(TargetResult(name="(all)", counts=counts_of(None, {})), None, Style.DOTTED)


class Host(NamedTuple):
    result: HostResult
    targets: list[ExportedTarget]
    #: None if the host has no readable status file.
    status: HostStatus | None
    #: The time of its last export, if that is so long ago that it is silent.
    silent_since: int | None = None

    @property
    def silences(self) -> list[Period]:
        """The periods in which it was silent, and the one that has not ended."""
        past = [Period(*each) for each in self.status.silences] if self.status else []
        return [*past, Period(self.silent_since, FOREVER)] if self.silent_since else past

    @property
    def name(self) -> str:
        return self.result.name


def host_from_files(name: str, files: Sequence[StatusFile], now: int, unreachable: str | None = None) -> Host:
    """A host as of `now`. `unreachable` says why the destination could not be listed, which makes the host blind."""
    readable = [(file.status, file.entry.modified) for file in files if isinstance(file.status, HostStatus)]
    latest = max(files, key=lambda file: file.entry.modified)
    cause = latest.status if isinstance(latest.status, str) else None
    status, heard_at = None, latest.entry.modified
    if readable:
        alive = [pair for pair in readable if _why_untrusted(*pair, now) is None]
        status, modified = max(alive or readable, key=lambda pair: pair[1])
        cause, heard_at = cause or _why_untrusted(status, modified, now), min(status.written_at, modified)
        if sum(now - min(each.written_at, time) < each.silent_after * SECOND for each, time in readable) > 1:
            cause = "several hosts export under this name: give each its own `host`"
    cause = unreachable or cause
    warnings = status.warnings if status else ()
    result = HostResult(name, status.labels if status else {}, to_datetime(heard_at), cause, warnings)
    if status is None or not status.targets:
        result = replace(result, blind=cause or "it has no target")
    targets = status.targets if status and status.targets else [_UNKNOWN]
    is_silent = status is not None and now - heard_at > status.silent_after * SECOND
    aged = [replace(each, result=_as_of(each.result, result, now)) for each in targets]
    return Host(result, aged, status, heard_at if is_silent else None)


def _why_untrusted(status: HostStatus, modified: int, now: int) -> str | None:
    """Why a status is too old, or cannot be dated. `modified` is by the destination's clock."""
    limit, offset = status.silent_after * SECOND, status.written_at - modified
    if status.written_at > now + CLOCK_TOLERANCE or (offset > CLOCK_TOLERANCE and now - modified < limit):
        return f"its clock is {show_duration(max(offset, status.written_at - now) / SECOND)} ahead"
    age = now - min(status.written_at, modified)
    if age <= limit:
        return None
    if now - modified <= limit and -offset > limit / 2:
        return f"its clock is {show_duration(-offset / SECOND)} behind, or its export was copied that much later"
    return f"silent: its last export was {show_duration(age / SECOND)} ago"


def _as_of(target: TargetResult, host: HostResult, now: int) -> TargetResult:
    spots = target.blind_spots
    if host.blind:
        spots = (BlindSpot(".", host.blind, host.heard_at), *(spot for spot in spots if spot.scope != "."))
    findings = tuple(_aged(finding, host.name, now) for finding in target.findings)
    return replace(target, host=host.name, findings=findings, blind_spots=spots)


def _aged(finding: Finding, host: str, now: int) -> Finding:
    """Bring an exported finding up to date: its age has grown, and its acknowledgement may have expired."""
    if finding.acknowledged_until and from_datetime(finding.acknowledged_until) <= now:
        finding = replace(
            finding, acknowledged=False, acknowledged_until=None, acknowledged_by=None, acknowledged_reason=None
        )
    age = max(finding.age_seconds, (now - from_datetime(finding.born_at)) / SECOND)
    return replace(finding, host=host, age_seconds=age)
