"""A result as Markdown, for a comment or a review."""

from driftline.cli.findings import blind_spots, by_urgency, caveats, columns, details, summaries
from driftline.cli.output import as_markdown, markdown_text, pair_text
from driftline.schemas.results import Finding, Result
from driftline.system.durations import show_duration

_MAX_ROWS = 100


def as_review(result: Result) -> str:
    """A comment on a pull request. Each arrow leads from the actual value to the one that an apply would set."""
    shown = [pair for pair in by_urgency(result) if pair[1].kind != "provider_default"]
    parts = {
        "This plan changes": [
            [t.name, f.key, pair_text(f.actual, f.record, 60)] for t, f in shown if f.kind == "pending"
        ],
        "Already drifted": [
            [
                t.name,
                f.key,
                pair_text(f.actual, f.record, 60),
                f"{show_duration(f.age_seconds)} ago",
                _effect_of_apply(f),
            ]
            for t, f in shown
            if f.kind != "pending"
        ],
    }
    headers = ("Target", "Key", "Now -> declared", "Since", "An apply")
    blocks = _markdown_head(result)
    for title, rows in parts.items():
        blocks.append(f"### {title} ({len(rows):,})")
        blocks.append(as_markdown(headers[: len(rows[0])], rows[:_MAX_ROWS]) if rows else "Nothing.")
        if len(rows) > _MAX_ROWS:
            blocks.append(f"And {len(rows) - _MAX_ROWS:,} more.")
    return "\n\n".join(blocks)


def _effect_of_apply(finding: Finding) -> str:
    effect = {True: "reverts it", False: "leaves it", None: "may revert it"}[finding.in_scope]
    return f"{effect}, although it is acknowledged" if finding.acknowledged and finding.in_scope else effect


def _markdown_head(result: Result) -> list[str]:
    lines = summaries(result)
    lines += caveats(result)
    lines += filter(None, [result.error, *(target.error for target in result.targets)])
    lines += [f"{name}: blind at {scope}: {reason}" for name, scope, reason in blind_spots(result)]
    return [f"## Driftline: {result.status}", "\n".join(f"- {markdown_text(line)}" for line in lines)]


def as_comment(result: Result) -> str:
    headers, rows = columns(by_urgency(result))
    blocks = _markdown_head(result)
    if rows:
        blocks.append(as_markdown([header.capitalize() for header in headers], rows))
    for finding, diff in details(by_urgency(result)):
        blocks.append(
            f"**{markdown_text(finding.key)}**" + (f": {markdown_text(finding.note)}" if finding.note else "")
        )
        if diff:  # It is indented and not fenced, because a line of the diff could close a fence.
            blocks.append("\n".join(f"    {line}" for line in diff))
    return "\n\n".join(blocks)
