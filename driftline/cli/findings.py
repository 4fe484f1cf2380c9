"""A result as a table, and in words."""

from collections import Counter
from collections.abc import Iterator
from functools import reduce

from driftline.cli.folds import Fold, Lines, folded
from driftline.cli.output import as_table, clip, pair_text
from driftline.differ.shared import hosts_in_words, shared_findings
from driftline.schemas.actors import Actor, HostName
from driftline.schemas.config import SEVERITIES, Severity
from driftline.schemas.keys import printable
from driftline.schemas.results import EXIT_STATUS, Finding, Result, Status, TargetResult
from driftline.schemas.times import SECOND, from_datetime
from driftline.system.clock import now
from driftline.system.durations import show_duration
from driftline.system.excerpts import changed_lines

_HEADERS = ("SEVERITY", "HOSTS", "TARGET", "KEY", "RECORD -> ACTUAL", "SINCE", "BY", "DELAY", "KIND", "ACTION")
_MOST_DETAILS = 50


def of_heard_hosts(result: Result) -> list[TargetResult]:
    """A blind host is named once, and not for each of its targets."""
    blind = {host.name for host in result.hosts or () if host.blind}
    return [target for target in result.targets if target.host not in blind]


def blind_spots(result: Result) -> list[list[str]]:
    spots = [[host.name, ".", host.blind] for host in result.hosts or () if host.blind]
    return spots + [[t.full_name, spot.scope, spot.reason] for t in of_heard_hosts(result) for spot in t.blind_spots]


def summaries(result: Result) -> list[str]:
    """A line for each target. Of a fleet, one for each target that is not clean, up to a limit, and one for all."""
    if not result.hosts:
        return [summary(target, result.fail_on) for target in result.targets]
    troubled = [target for target in of_heard_hosts(result) if target.status(result.fail_on) != "clean"]
    statuses: dict[HostName, Status] = {}
    for target in result.targets:
        both = (statuses.get(target.host, "clean"), target.status(result.fail_on))
        statuses[target.host] = max(both, key=list(EXIT_STATUS).index)
    counts = Counter(statuses.values())
    parts = ", ".join(f"{counts[status]:,} {status}" for status in EXIT_STATUS if counts[status])
    lines = [summary(target, result.fail_on) for target in troubled] if len(troubled) <= _MOST_DETAILS else []
    return [*lines, f"{len(statuses):,} host(s): {parts}."]


def by_urgency(result: Result, unfolded: bool = False) -> list[tuple[TargetResult, Finding]]:
    """In a fleet, the same finding on many hosts is one, and the `host` of its target names them."""
    if result.hosts:
        shared = sorted(shared_findings(result.targets), key=lambda each: (each.target, each.finding.key))
        pairs = [
            (TargetResult(name=name, counts={}, host=", ".join(hosts) if unfolded else hosts_in_words(hosts)), finding)
            for name, finding, hosts in shared
        ]
    else:
        pairs = [(target, finding) for target in result.targets for finding in target.findings]
    return sorted(pairs, key=lambda pair: (pair[1].acknowledged, -SEVERITIES.index(pair[1].severity)))


def change_text(finding: Finding, width: int = 32) -> str:
    sides = changed_lines(finding.attribute, finding.record, finding.actual, finding.diff)
    record, actual = (side[:15] if side and side.startswith("sha256:") else side for side in sides)
    return pair_text(record, actual, width)


def _row(target: TargetResult, finding: Finding) -> list[str]:
    flag = " (flapping)" if finding.flapping else " (came back)" if finding.live_fix else ""
    delay = finding.detection_delay_seconds
    return [
        finding.severity,
        target.host or "-",
        target.name,
        finding.key,
        change_text(finding),
        f"{show_duration(finding.age_seconds)} ago",
        finding.changed_by.in_words() if finding.changed_by else "-",
        "-" if delay is None else ("<" if finding.delay_basis == "last_clean" else "") + show_duration(delay),
        finding.kind + flag,
        "acknowledged" if finding.acknowledged else finding.action,
    ]


def _fold_row(target: TargetResult, fold: Fold) -> list[str]:
    worst, age = fold.findings[0], max(finding.age_seconds for finding in fold.findings)
    what = "of severity info" if fold.change_set is None else f"in change set {fold.change_set}"
    actors = [finding.changed_by or Actor() for finding in fold.findings]
    shared = reduce(Actor.shared_with, actors)
    return [
        worst.severity,
        target.host or "-",
        target.name,
        f"{len(fold.findings):,} findings {what}",
        f"such as {clip(worst.key, 50)}",
        f"{show_duration(age)} ago",
        shared.in_words() if shared.login or shared.user or shared.manager else "-",
        "-",
        "-",
        "--all lists them",
    ]


def columns(lines: Lines) -> tuple[list[str], list[list[str]]]:
    """The table's headers and rows. A column for the host, the actor or the delay is there only if one is known."""
    rows = [_fold_row(target, line) if isinstance(line, Fold) else _row(target, line) for target, line in lines]
    kept = [
        i
        for i, header in enumerate(_HEADERS)
        if header not in ("HOSTS", "BY", "DELAY") or any(row[i] != "-" for row in rows)
    ]
    return [_HEADERS[i] for i in kept], [[row[i] for i in kept] for row in rows]


def summary(target: TargetResult, fail_on: Severity) -> str:
    counts, status = target.counts, target.status(fail_on)
    if target.error and not counts["union"]:
        return f"{target.full_name}: error. Nothing was compared."
    parts = [f"{counts['drift']:,} drifted ({_scope(counts)})" if counts["drift"] else "0 drifted"]
    if status == "clean" and counts["drift"]:
        parts = list(_of_no_concern(target))
    if counts["pending"]:
        parts.append(f"{counts['pending']:,} pending")
    if target.blind_spots:
        parts.append(f"{len(target.blind_spots):,} blind")
    line = f"{target.full_name}: {status}. {counts['union']:,} items, {', '.join(parts)}."
    if target.last_snapshot_at and now() - from_datetime(target.last_snapshot_at) > 60 * SECOND:
        line += f" Last snapshot at {target.last_snapshot_at:%Y-%m-%d %H:%M} UTC."
    return line


def _of_no_concern(target: TargetResult) -> Iterator[str]:
    """What a clean target has in place of drift."""
    reasons = Counter(
        "provider default(s)"
        if found.kind == "provider_default"
        else "acknowledged"
        if found.acknowledged
        else f"of severity {found.severity}"
        for found in target.findings
        if found.kind != "pending"
    )
    return (f"{number:,} {reason}" for reason, number in sorted(reasons.items()))


def _scope(counts: dict[str, int]) -> str:
    unknown = counts["drift"] - counts["in_scope"] - counts["out_of_scope"]
    if unknown == counts["drift"]:
        return "the input does not say what an apply closes"
    in_scope = f"{counts['in_scope']:,} in scope of an apply"
    return f"{in_scope}, {unknown:,} unknown" if unknown else in_scope


def caveats(result: Result) -> Iterator[str]:
    """What holds on many hosts is said once."""
    hosts: dict[str, list[str]] = {}
    for target in result.targets:
        lines = [*target.notes, *(f"not audited: {what}" for what in target.not_audited[:_MOST_DETAILS])]
        lines += [f"attribution is off: {target.attribution_off}"] if target.attribution_off else []
        for line in lines:
            hosts.setdefault(f"{target.name}: {line}", []).extend([target.host] if target.host else [])
    return (f"{line} (on {hosts_in_words(names)})" if names else line for line, names in hosts.items())


def details(lines: Lines) -> Iterator[tuple[Finding, list[str]]]:
    detailed = [line for _, line in lines if isinstance(line, Finding) and (line.note or line.diff)]
    for finding in detailed[:_MOST_DETAILS]:
        yield finding, [printable(line.expandtabs(4)) for line in (finding.diff or "").split("\n")[2:]]


def table(result: Result, styled: bool | None = None, unfolded: bool = False) -> str:
    shown: Lines = by_urgency(result, unfolded) if unfolded else folded(by_urgency(result))
    headers, rows = columns(shown)
    blocks = [as_table(headers, rows, styled)] if rows else []
    for finding, lines in details(shown):
        blocks.append("\n    ".join([finding.key + (f": {printable(finding.note)}" if finding.note else ""), *lines]))
    spots = blind_spots(result)
    blocks += [as_table(("TARGET", "BLIND AT", "REASON"), spots, styled)] if spots else []
    blocks.append("\n".join(map(printable, [*summaries(result), *caveats(result)])))
    return "\n\n".join(blocks)
