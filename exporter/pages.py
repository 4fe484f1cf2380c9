"""The HTML of the daemon's pages. Every name and value passes through `text`, and they work without scripts."""

from collections.abc import Iterable, Mapping, Sequence
from urllib.parse import urlencode

from driftline.exporter import report_page
from driftline.exporter.report_page import text
from driftline.exporter.report_sections import duration
from driftline.exporter.views import Detail, FindingsPage, Overview, TargetSummary
from driftline.schemas.config import SEVERITIES
from driftline.schemas.history import DRIFT_KINDS
from driftline.schemas.report import Report
from driftline.schemas.results import Finding

_LONGEST_IN_A_ROW, _LONGEST_ALONE = 60, 20_000


def _document(title: str, body: str, refresh: int) -> str:
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<title>{text(title)} · Driftline</title><link rel="icon" href="data:,">'
        '<link rel="stylesheet" href="style.css"><script src="refresh.js" defer></script></head>'
        f'<body data-refresh="{refresh}"><header><nav aria-label="Pages"><b>Driftline</b> '
        '<a href="./">Findings</a> <a href="report">Report</a></nav></header>'
        '<p id="offline" role="alert" hidden>The daemon does not answer. What is shown may be out of date.</p>'
        f"<main>{body}</main></body></html>\n"
    )


def _link(page: str, label: str, **parameters: object) -> str:
    return f'<a href="{page}?{text(urlencode(parameters))}">{text(label)}</a>'


def _badge(word: str) -> str:
    return f'<span class="badge {text(word)}">{text(word)}</span>'


def _table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The cells are HTML already. On a phone each row stacks, with its headers as labels."""
    head = "".join(f'<th scope="col">{header}</th>' for header in headers)
    body = "".join(
        "<tr>" + "".join(f'<td data-label="{h}">{cell}</td>' for h, cell in zip(headers, row, strict=True)) + "</tr>"
        for row in rows
    )
    return f'<table class="stack"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'


def _short(value: str | None) -> str:
    if value is None:
        return "(absent)"
    limit = 15 if value.startswith("sha256:") else _LONGEST_IN_A_ROW
    return value[:limit] + "…" * (len(value) > limit) or '""'


def _flags(finding: Finding) -> str:
    flags = {"acknowledged": finding.acknowledged, "flapping": finding.flapping, "immutable": finding.immutable}
    flags["returned"] = finding.live_fix and not finding.flapping
    return "".join(f" {_badge(word)}" for word, is_set in flags.items() if is_set)


def overview(state: Overview, page: FindingsPage, query: Mapping[str, str]) -> str:
    def total(name: str) -> str:
        return f"{sum(target.counts[name] for target in state.targets):,}"

    names = {
        "blind_spots": "blind spots",
        "critical": "critical",
        "drift": "open drift",
        "in_scope": "in scope of an apply",
    }
    tiles = report_page.tiles([*((label, total(name)) for name, label in names.items()), ("pending", total("pending"))])
    rows = [
        [
            _link("./", target.name, target=target.name),
            _badge(target.status) + (" " + _badge("polling")) * (target.watching is False),
            f"{target.counts['drift']:,} of {target.counts['union']:,} items",
            f"{target.last_success_at:%Y-%m-%d %H:%M:%S} UTC" if target.last_success_at else "never",
        ]
        for target in state.targets
    ]
    body = (
        f'<div id="summary" data-live><h1>What needs attention {_badge(state.status)}</h1>'
        f"{tiles}{_unseen(state.targets)}</div>"
        f"<section><h2>Findings</h2>{_filters(state, query)}"
        f'<div id="findings" data-live>{_findings(page, query)}</div></section>'
        f'<section id="targets" data-live><h2>Targets</h2>{_table(("Target", "Status", "Drift", "Last look"), rows)}'
        f"{_caveats(state.targets)}</section>"
    )
    return _document(state.status, body, refresh=3)


def _unseen(targets: Sequence[TargetSummary]) -> str:
    rows = [[text(t.name), "everything", text(t.error)] for t in targets if t.error]
    rows += [
        [text(t.name), f"<code>{text(s.scope)}</code>", text(s.reason)] for t in targets for s in t.blind_spots[:10]
    ]
    lead = "<h2>Not seen</h2><p>These are neither clean nor missing. Drift in them goes unnoticed.</p>"
    return f'<section class="alarm">{lead}{_table(("Target", "Where", "Why"), rows)}</section>' if rows else ""


def _caveats(targets: Sequence[TargetSummary]) -> str:
    return "".join(
        f"<p>{text(target.name)}: {text(line)}</p>"
        for target in targets
        for line in (*target.warnings, *target.notes, *(f"not audited: {what}" for what in target.not_audited[:10]))
    )


def _filters(state: Overview, query: Mapping[str, str]) -> str:
    def choice(name: str, values: Iterable[str]) -> str:
        options = "".join(
            f"<option{' selected' * (value == query.get(name))}>{text(value)}</option>" for value in values
        )
        return (
            f'<label>{name.capitalize()}<select name="{name}"><option value="">any</option>{options}</select></label>'
        )

    return (
        f'<form action="./" role="search"><label>Key holds<input name="q" value="{text(query.get("q", ""))}"></label>'
        + choice("target", sorted(target.name for target in state.targets))
        + choice("severity", reversed(SEVERITIES))
        + choice("kind", (*DRIFT_KINDS, "pending"))
        + choice("acknowledged", ("false", "true"))
        + "<button>Filter</button></form>"
    )


def _findings(page: FindingsPage, query: Mapping[str, str]) -> str:
    if not page.findings:
        return f"<p>{'Nothing matches.' if query else 'No open findings.'}</p>"
    rows = [
        [
            _badge(finding.severity),
            text(target),
            f"<code>{_link('finding', finding.key, target=target, key=finding.key)}</code>{_flags(finding)}",
            f"<code>{text(_short(finding.record))} → {text(_short(finding.actual))}</code>",
            text(finding.kind.replace("_", " ")),
            duration(finding.age_seconds),
        ]
        for target, finding in page.findings
    ]
    end = page.offset + len(page.findings)
    steps = [("Previous", max(0, page.offset - page.limit))] * (page.offset > 0) + [("Next", end)] * (end < page.total)
    links = " ".join(_link("./", label, **{**query, "offset": offset}) for label, offset in steps)
    pager = f'<nav class="pager" aria-label="Paging">{page.offset + 1:,} to {end:,} of {page.total:,} {links}</nav>'
    return _table(("Severity", "Target", "Key", "Record → actual", "Kind", "Age"), rows) + pager


def _block(value: str | None, is_diff: bool = False) -> str:
    if value is None:
        return "<p>(absent)</p>"
    kinds = {"+": ' class="added"', "-": ' class="removed"'} if is_diff else {}
    lines = value[:_LONGEST_ALONE].expandtabs(4).split("\n")
    return "<pre>" + "\n".join(f"<span{kinds.get(line[:1], '')}>{text(line)}</span>" for line in lines) + "</pre>"


def _facts(finding: Finding) -> str:
    delay = "unknown" if finding.detection_delay_seconds is None else duration(finding.detection_delay_seconds)
    figures = [
        ("kind", finding.kind.replace("_", " ")),
        ("open for", duration(finding.age_seconds)),
        ("seen after", delay),
    ]
    remarks = [finding.note] if finding.note else []
    if finding.live_fix:
        remarks.append("It came back after a revert, so it may be a live fix that rolling back would break.")
    if finding.acknowledged_until:
        until = f"{finding.acknowledged_until:%Y-%m-%d %H:%M} UTC"
        remarks.append(f"Acknowledged by {finding.acknowledged_by} until {until}: {finding.acknowledged_reason}")
    values = f"<h3>Record</h3>{_block(finding.record)}<h3>Actual</h3>{_block(finding.actual)}"
    shown = _block(finding.diff, is_diff=True) if finding.diff else values
    said = "".join(f"<p>{text(remark)}</p>" for remark in remarks)
    return f"{report_page.tiles(figures)}<section><h2>What differs</h2>{said}{shown}</section>"


def detail(found: Detail) -> str:
    finding = found.finding
    body = f"<h1><code>{text(found.key)}</code> in {text(found.target)} "
    if finding is None:
        body += f"{_badge('closed')}</h1>"
    else:
        commands = "".join(
            f'<h3>{text(c.purpose)}</h3><pre class="command" tabindex="0">{text(c.command)}</pre>'
            for c in found.commands
        )
        body += f"{_badge(finding.severity)}{_flags(finding)}</h1>{_facts(finding)}"
        body += f"<section><h2>Suggested action: {text(finding.action)}</h2>{commands}</section>"
    rows = [[f"{e.time:%Y-%m-%d %H:%M:%S}", text(e.event), text(e.in_words(_short))] for e in reversed(found.timeline)]
    body += f"<section><h2>Timeline</h2>{_table(('Time (UTC)', 'Event', 'What'), rows)}</section>"
    return _document(found.key, f'<div id="detail" data-live>{body}</div>', refresh=5)


def report(figures: Report) -> str:
    periods = " ".join(_link("report", f"Last {days} days", since=f"{days}d") for days in (7, 30, 90, 365))
    body = f'<h1>{text(report_page.heading(figures))}</h1><nav class="pager" aria-label="Period">{periods}</nav>'
    return _document("Report", f'<div id="report" data-live>{body}{report_page.body(figures)}</div>', refresh=60)


def problem(message: str) -> str:
    return _document("Error", f"<h1>That did not work</h1><p>{text(message)}</p>", refresh=0)
