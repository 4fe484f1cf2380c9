"""The data behind each page, which is also what the JSON API returns."""

import shlex
from datetime import datetime

from msgspec import Struct

from driftline.differ.counts import among, drift_in, size
from driftline.schemas.results import BlindSpot, Finding, Status
from driftline.schemas.status import LiveTarget
from driftline.schemas.traits import LayoutTraits
from driftline.store.timeline import Event

_MOST_BLIND_SPOTS = 100


class TargetSummary(Struct, frozen=True):
    name: str
    status: Status
    counts: dict[str, int]
    blind_spots: tuple[BlindSpot, ...]
    error: str | None
    warnings: tuple[str, ...]
    notes: tuple[str, ...]
    not_audited: tuple[str, ...]
    watching: bool | None
    last_success_at: datetime | None
    attribution_off: str | None


class Overview(Struct, frozen=True):
    status: Status
    targets: list[TargetSummary]


class FindingsPage(Struct, frozen=True):
    total: int
    offset: int
    limit: int
    #: Each with its target's name.
    findings: list[tuple[str, Finding]]


class SuggestedCommand(Struct, frozen=True):
    purpose: str
    command: str


class Detail(Struct, frozen=True):
    target: str
    key: str
    #: None once it has closed.
    finding: Finding | None
    commands: list[SuggestedCommand]
    timeline: list[Event]


def summarise(live: LiveTarget, now: int) -> TargetSummary:
    """A target in brief, at a cost that does not grow with the number of its findings."""
    result, gauges = live.result(now, with_findings=False), live.gauges(now)
    unacknowledged = among(drift_in(gauges.groups), acknowledged=False)
    failing = size(unacknowledged) > size(among(unacknowledged, severity="info"))
    counts = {
        **result.counts,
        "acknowledged": result.counts["drift"] - size(unacknowledged),
        "critical": size(among(unacknowledged, severity="critical")),
        "blind_spots": len(result.blind_spots),
    }
    status = result.status("warning")
    return TargetSummary(
        live.name,
        "drift" if status == "clean" and failing else status,
        counts,
        result.blind_spots[:_MOST_BLIND_SPOTS],
        result.error,
        result.warnings,
        result.notes,
        result.not_audited,
        gauges.watching,
        result.last_success_at,
        result.attribution_off,
    )


def commands_for(target: str, layout: LayoutTraits, finding: Finding, options: list[str]) -> list[SuggestedCommand]:
    """The commands that suit a finding, quoted for a POSIX shell so that no key can run when pasted."""

    def command(purpose: str, verb: str, *flags: str) -> SuggestedCommand:
        key = ["--", finding.key] if finding.key.startswith("-") else [finding.key]
        return SuggestedCommand(purpose, shlex.join(["driftline", verb, *options, "--target", target, *flags, *key]))

    commands, force = [], ["--force"] if finding.acknowledged or finding.live_fix else []
    if not layout.is_tree:
        commands.append(command("See what to run in the tool that owns it", "plan"))
    elif finding.in_scope and not finding.immutable:
        commands.append(command("Put the record's value back", "apply", *force))
    elif finding.kind == "out_of_record" and not finding.immutable:
        commands.append(command("Delete it", "apply", "--prune", *force))
    if layout.is_tree and finding.kind != "pending" and not (finding.sensitive and finding.in_scope):
        commands.append(command("Accept it into the record", "adopt"))
    if finding.kind != "pending":
        commands.append(command("Silence it for a week", "ack", "--for", "7d", "--reason", "WHY"))
    return [*commands, command("See why it is a finding", "explain")]
