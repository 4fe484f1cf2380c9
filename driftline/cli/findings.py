"""Show the result of `check`, `scan` and `status` in each of its forms. All of them agree on the verdict."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import reduce

import click

from driftline.cli.folds import Fold, Lines, folded
from driftline.cli.output import as_json, as_markdown, as_table, clip, emit, markdown_text, pair_text, warn
from driftline.differ.counts import gauges_of
from driftline.differ.findings import conclude
from driftline.schemas.actors import Actor
from driftline.schemas.config import SEVERITIES, Severity
from driftline.schemas.errors import DriftlineError
from driftline.schemas.keys import printable
from driftline.schemas.results import Finding, Result, TargetResult
from driftline.schemas.times import SECOND, from_datetime
from driftline.system.clock import now
from driftline.system.durations import show_duration
from driftline.system.excerpts import changed_lines

_HEADERS = ("SEVERITY", "TARGET", "KEY", "RECORD -> ACTUAL", "SINCE", "BY", "DELAY", "KIND", "ACTION")
_MOST_DETAILS = 50
_MOST_IN_A_COMMENT = 100


def show_result(
    produce: Callable[[], Iterable[TargetResult]], form: str, output: str | None, fail_on: Severity, unfolded: bool
) -> None:
    """Print a result and exit with its status. A failure is a result too, so no stale report is left standing."""
    try:
        result = conclude(produce(), fail_on)
    except DriftlineError as error:
        result = Result("error", (), fail_on, str(error))
    on_screen = form == "table" and output is None
    if result.error or not result.targets:
        warn(result.error or "there is no target, so nothing was compared")
    for target in result.targets:
        for message in (*(f"warning: {warning}" for warning in target.warnings), *filter(None, [target.error])):
            warn(f"{target.name}: {message}" if len(result.targets) > 1 else message)
        for spot in target.blind_spots:
            if not on_screen or spot.scope == ".":
                warn(f"{target.name}: blind at {spot.scope}: {spot.reason}")
    emit(table(result, None if on_screen else False, unfolded) if form == "table" else _FORMS[form](result), output)
    click.get_current_context().exit(result.exit_status)


def _by_urgency(result: Result) -> list[tuple[TargetResult, Finding]]:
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
        target.name,
        f"{len(fold.findings):,} findings {what}",
        f"such as {clip(worst.key, 50)}",
        f"{show_duration(age)} ago",
        shared.in_words() if shared.login or shared.user or shared.manager else "-",
        "-",
        "-",
        "--all lists them",
    ]


def _columns(lines: Lines) -> tuple[list[str], list[list[str]]]:
    """The table's headers and rows. A column for the actor or the delay is there only if one is known."""
    rows = [_fold_row(target, line) if isinstance(line, Fold) else _row(target, line) for target, line in lines]
    kept = [
        i for i, header in enumerate(_HEADERS) if header not in ("BY", "DELAY") or any(row[i] != "-" for row in rows)
    ]
    return [_HEADERS[i] for i in kept], [[row[i] for i in kept] for row in rows]


def summary(target: TargetResult, fail_on: Severity) -> str:
    counts, status = target.counts, target.status(fail_on)
    if target.error and not counts["union"]:
        return f"{target.name}: error. Nothing was compared."
    parts = [f"{counts['drift']:,} drifted ({_scope(counts)})" if counts["drift"] else "0 drifted"]
    if status == "clean" and counts["drift"]:
        parts = list(_of_no_concern(target))
    if counts["pending"]:
        parts.append(f"{counts['pending']:,} pending")
    if target.blind_spots:
        parts.append(f"{len(target.blind_spots):,} blind")
    line = f"{target.name}: {status}. {counts['union']:,} items, {', '.join(parts)}."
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


def _caveats(result: Result) -> Iterator[str]:
    for target in result.targets:
        yield from (f"{target.name}: {note}" for note in target.notes)
        if target.attribution_off:
            yield f"{target.name}: attribution is off: {target.attribution_off}"
        yield from (f"{target.name}: not audited: {what}" for what in target.not_audited[:_MOST_DETAILS])


def _details(lines: Lines) -> Iterator[tuple[Finding, list[str]]]:
    detailed = [line for _, line in lines if isinstance(line, Finding) and (line.note or line.diff)]
    for finding in detailed[:_MOST_DETAILS]:
        yield finding, [printable(line.expandtabs(4)) for line in (finding.diff or "").split("\n")[2:]]


def table(result: Result, styled: bool | None = None, unfolded: bool = False) -> str:
    shown: Lines = _by_urgency(result) if unfolded else folded(_by_urgency(result))
    headers, rows = _columns(shown)
    blocks = [as_table(headers, rows, styled)] if rows else []
    for finding, lines in _details(shown):
        blocks.append("\n    ".join([finding.key + (f": {printable(finding.note)}" if finding.note else ""), *lines]))
    spots = [[target.name, spot.scope, spot.reason] for target in result.targets for spot in target.blind_spots]
    blocks += [as_table(("TARGET", "BLIND AT", "REASON"), spots, styled)] if spots else []
    blocks.append("\n".join([*(summary(target, result.fail_on) for target in result.targets), *_caveats(result)]))
    return "\n\n".join(blocks)


def _markdown_head(result: Result) -> list[str]:
    lines = [summary(target, result.fail_on) for target in result.targets]
    lines += _caveats(result)
    lines += filter(None, [result.error, *(target.error for target in result.targets)])
    lines += [f"{t.name}: blind at {spot.scope}: {spot.reason}" for t in result.targets for spot in t.blind_spots]
    return [f"## Driftline: {result.status}", "\n".join(f"- {markdown_text(line)}" for line in lines)]


def _markdown(result: Result) -> str:
    headers, rows = _columns(_by_urgency(result))
    blocks = _markdown_head(result)
    blocks += [as_markdown([header.capitalize() for header in headers], rows)] if rows else []
    for finding, diff in _details(_by_urgency(result)):
        blocks.append(
            f"**{markdown_text(finding.key)}**" + (f": {markdown_text(finding.note)}" if finding.note else "")
        )
        blocks += ["\n".join(f"    {line}" for line in diff)] if diff else []  # No text can close an indented block.
    return "\n\n".join(blocks)


def _review(result: Result) -> str:
    """A comment on a pull request. The values run the way that an apply would move them."""
    shown = [pair for pair in _by_urgency(result) if pair[1].kind != "provider_default"]
    parts = {
        "This plan changes": [
            [t.name, f.key, pair_text(f.actual, f.record, 60)] for t, f in shown if f.kind == "pending"
        ],
        "Already drifted": [
            [t.name, f.key, pair_text(f.actual, f.record, 60), f"{show_duration(f.age_seconds)} ago", _fate(f)]
            for t, f in shown
            if f.kind != "pending"
        ],
    }
    headers = ("Target", "Key", "Now -> declared", "Since", "An apply")
    blocks = _markdown_head(result)
    for title, rows in parts.items():
        blocks.append(f"### {title} ({len(rows):,})")
        blocks.append(as_markdown(headers[: len(rows[0])], rows[:_MOST_IN_A_COMMENT]) if rows else "Nothing.")
        blocks += [f"And {len(rows) - _MOST_IN_A_COMMENT:,} more."] if rows[_MOST_IN_A_COMMENT:] else []
    return "\n\n".join(blocks)


def _fate(finding: Finding) -> str:
    fate = {True: "reverts it", False: "leaves it", None: "may revert it"}[finding.in_scope]
    return f"{fate}, although it is acknowledged" if finding.acknowledged and finding.in_scope else fate


def _junit(result: Result) -> str:
    from xml.etree import ElementTree

    suites = ElementTree.Element("testsuites", name="driftline")
    listed = [(target.name, list(_cases(target, result.fail_on))) for target in result.targets]
    for name, cases in listed or [("driftline", [("comparison", "error", result.error or "nothing was compared")])]:
        suite = ElementTree.SubElement(suites, "testsuite", name=name)
        for case_name, outcome, message in cases:
            case = ElementTree.SubElement(suite, "testcase", classname=name, name=case_name)
            if outcome:
                ElementTree.SubElement(case, outcome, message=printable(message)).text = printable(message)
    for element in (suites, *suites):
        for attribute, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
    for suite in suites:  # Jenkins' schema has no such count for the whole.
        suite.set("skipped", str(len(suite.findall(".//skipped"))))
    ElementTree.indent(suites)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + ElementTree.tostring(suites, encoding="unicode")


def _cases(target: TargetResult, fail_on: Severity) -> Iterator[tuple[str, str | None, str]]:
    yield "comparison", "error" if target.error else None, target.error or ""
    yield from ((spot.scope, "error", f"blind: {spot.reason}") for spot in target.blind_spots)
    yield from ((what, "skipped", "not audited") for what in target.not_audited)
    for finding in target.findings:
        message = f"{finding.severity} {finding.kind}: {change_text(finding, 200)}"
        yield finding.key, "failure" if finding.fails(fail_on) else "skipped", message


def _prometheus(result: Result) -> str:
    from driftline.differ.findings import failed
    from driftline.exporter import metrics

    targets = result.targets or (failed("default", DriftlineError(result.error)),)
    return metrics.render([gauges_of(target) for target in targets], now()).decode()


_FORMS: dict[str, Callable[[Result], str]] = {
    "json": as_json,
    "markdown": _markdown,
    "review": _review,
    "junit": _junit,
    "prometheus": _prometheus,
}
