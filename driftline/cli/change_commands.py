"""The commands that say what changed, and who changed it: activity, history and diff."""

from collections.abc import Iterable
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING

import click

from driftline.cli.options import TIMES, format_option, period_options, reading_options
from driftline.cli.output import (
    as_csv,
    as_json,
    as_table,
    clip,
    clock_time,
    diff_lines,
    emit,
    pair_text,
    value_text,
    warn,
    who_and_why,
)
from driftline.cli.sources import is_fleet, opened_history, picked, warn_of_pruned
from driftline.cli.target_options import TargetOptions
from driftline.differ.shared import hosts_in_words
from driftline.schemas.actors import ChangeSet, Decision, HostName
from driftline.schemas.errors import DriftlineError
from driftline.schemas.keys import printable
from driftline.schemas.times import Period, iso, period_of_times, to_datetime
from driftline.store.needs import for_activity, for_timeline
from driftline.system.clock import now
from driftline.system.excerpts import sides_of_change

if TYPE_CHECKING:
    from driftline.service.state_diff import NetChange
    from driftline.store.reader import History
    from driftline.store.timeline import Event

#: Longer values are cut in a table. JSON and CSV have them whole.
_VALUE_WIDTH = 120

_limit = click.option("--limit", type=click.IntRange(1), default=500, show_default=True, help="Show at most this many.")
_change_set = click.option(
    "--change-set", type=click.IntRange(1, 2**63 - 1), metavar="N", help="Only this change set; see `activity`."
)


@click.command(epilog=TIMES)
@reading_options
@period_options
@click.option("--by", metavar="NAME", default="", help="Only what this user or program did.")
@click.option("--reason", metavar="TEXT", default="", help="Only what has this text in its reason.")
@_limit
@format_option("table", "json")
def activity(
    given: TargetOptions, since: str | None, until: str | None, by: str, reason: str, limit: int, form: str
) -> None:
    """List who changed or decided what, newest first.

    Most rows are change sets: all that one command changed in a target. SET is its number, for --change-set. OPEN
    counts its items that still differ from the record. It is EXPECTED if a `deploy` or a trusted program made it.
    An ack, an adopt or a baseline changes no item, and has its name in place of a number.
    """
    from driftline.store import activity

    time = now()
    with opened_history(given, for_activity(period_of_times(since, until, time), since, until)) as stored:
        search = activity.Search(stored.period(since, until, time), printable(by), printable(reason))
        total, change_sets, decisions = activity.activity(stored, picked(given, stored), search, limit)
        if total > limit or len(decisions) >= max(limit, activity.MAX_DECISIONS):
            warn(f"only the last {limit} change sets or decisions are shown: raise --limit for more")
        if form == "json":
            emit(as_json({"change_sets": change_sets, "decisions": decisions}))
            return
        dated = [(each.started_at, _change_set_row(each)) for each in change_sets]
        dated += [(each.time, _decision_row(each)) for each in decisions if each.change_set is None]
        rows = [row for _, row in sorted(dated, key=lambda pair: pair[0], reverse=True)]
        headers = ("SET", "TIME", *_location_headers(given), "WHO", "EXPECTED", "ITEMS", "OPEN", "REASON", "KEYS")
        emit(as_table(headers, rows) if rows else "Nothing has changed.")


def _location_headers(given: TargetOptions) -> tuple[str, ...]:
    return ("HOST", "TARGET") if is_fleet(given) else ("TARGET",)


def _location(host: HostName, target: str) -> tuple[str, ...]:
    return (host, target) if host else (target,)


def _change_set_row(change_set: ChangeSet) -> list[str]:
    expected = "yes" if change_set.expected else "no"
    return [
        str(change_set.id),
        clock_time(change_set.started_at),
        *_location(change_set.host, change_set.target),
        change_set.changed_by.in_words() if change_set.changed_by else "unknown",
        "failed" if change_set.failed else expected,
        f"{len(change_set.keys):,}",
        f"{change_set.open:,}",
        change_set.reason or "",
        clip(", ".join(change_set.keys[:20]), 60),
    ]


def _decision_row(decision: Decision) -> list[str]:
    return [
        decision.decision,
        clock_time(decision.time),
        *_location(decision.host, decision.target),
        f"by {decision.by}" if decision.by else "unknown",
        "",
        f"{len(decision.keys):,}",
        "",
        decision.reason or "",
        clip(", ".join(decision.keys[:20]), 60),
    ]


@click.command(epilog=TIMES)
@click.argument("pattern", required=False)
@reading_options
@period_options
@_change_set
@_limit
@format_option("table", "json", "csv")
def history(
    given: TargetOptions,
    pattern: str | None,
    since: str | None,
    until: str | None,
    change_set: int | None,
    limit: int,
    form: str,
) -> None:
    """Show each change with its values, who made it and why, and when its drift opened and closed.

    With a PATTERN or a path, the timeline also shows when each key was first seen.
    """
    from driftline.store.timeline import timeline

    time = now()
    with opened_history(given, for_timeline(period_of_times(since, until, time), pattern)) as stored:
        names = picked(given, stored)
        stored.start(names)
        names = _with_change_set(stored, names, change_set)
        events = timeline(stored, names, pattern, stored.period(since, until, time), limit + 1, change_set)
        if len(events) > limit:
            warn(f"only the last {limit} events are shown: raise --limit for more")
            del events[0]
        if form == "json":
            emit(as_json(events))
            return
        headers = ("TIME", "SNAPSHOT", *_location_headers(given), "KEY", "EVENT", "WHAT")
        rows = list(map(_event_row, events))
        if form == "csv":
            whole = [[*row, event.before or "", event.after or ""] for row, event in zip(rows, events, strict=True)]
            emit(as_csv((*headers, "BEFORE", "AFTER"), whole))
            return
        table = as_table(headers, rows) if rows else "Nothing has changed."
        texts = (event for event in events if event.event in ("added", "changed", "removed") and _has_more_lines(event))
        emit("\n\n".join([table, *(_diff_block(e.time, e.host, e.key, e.diff) for e in texts)]))


def _with_change_set(stored: "History", names: list[str], number: int | None) -> list[str]:
    """The target that has a change set. If several histories of a host have that number, the latest counts."""
    if number is None:
        return names
    stored.require_one_host(f"each host has a change set {number} of its own: pick one with --host")
    query = "SELECT target, min(started_at) FROM store.change_sets WHERE id = $id GROUP BY target"
    if found := {target: time for target, time in stored.query(query, {"id": number}).rows if target in names}:
        latest = max(found, key=found.__getitem__)
        if found[latest] < stored.horizons([latest])[latest]:
            raise DriftlineError(f"change set {number} began at {iso(found[latest])}, which has been pruned")
        return [latest]
    if not stored.is_partial:
        raise DriftlineError(f"there is no change set {number}: `driftline activity` lists them")
    return names


def _event_row(event: "Event") -> list[str]:
    what = event.in_words(partial(value_text, width=_VALUE_WIDTH), _VALUE_WIDTH)
    place = _location(event.host, event.target)
    return [clock_time(event.time), str(event.snapshot_id or ""), *place, event.key, event.event, what]


def _has_more_lines(event: "Event") -> bool:
    """Whether a diff says more than the one line of each side that its row shows."""
    signs = [line[:1] for line in diff_lines(event.diff)]
    return max(signs.count("-"), signs.count("+")) > 1


def _diff_block(time: datetime | None, host: HostName, key: str, diff: str | None) -> str:
    title = " ".join(filter(None, (clock_time(time) if time else None, host or None, key)))
    return "\n    ".join([printable(title), *diff_lines(diff)])


@click.command(epilog=TIMES)
@click.argument("pattern", required=False)
@reading_options
@click.option("--from", "--since", "start", metavar="TIME", help="The earlier time.")
@click.option("--to", "--until", "end", metavar="TIME", help="The later time.  [default: now]")
@_change_set
@format_option("table", "json")
def diff(
    given: TargetOptions, pattern: str | None, start: str | None, end: str | None, change_set: int | None, form: str
) -> None:
    """Show how the actual state changed between two times, or what one change set changed."""
    from driftline.service.state_diff import net_changes

    if start is None and change_set is None:
        raise click.UsageError("Give --from, or --change-set.")
    time = now()
    with opened_history(given, for_timeline(period_of_times(start, end, time), pattern)) as stored:
        names = picked(given, stored)
        names = _with_change_set(stored, names, change_set)
        earlier = stored.known_moment(start, time, names) if start else stored.start(names)
        later = stored.known_moment(end, time, names) if end else time
        if earlier > later:
            raise DriftlineError(f"--from ({iso(earlier)}) is later than --to ({iso(later)})")
        warn_of_pruned(stored, names, earlier)
        names, is_whole = _of_one_history(stored, names, Period(earlier, later))
        # The kept texts give one diff for the whole period, which may hold the edits of other change sets.
        state = None if is_fleet(given) or change_set else given.state()
        changes = net_changes(stored, names, pattern, Period(earlier, later), change_set, state)
        if form == "json":
            emit(as_json({"from": to_datetime(earlier), "to": to_datetime(later), "changes": changes}))
        else:
            emit("\n\n".join(_diff_blocks(given, changes)))
    if not is_whole:
        click.get_current_context().exit(2)


def _of_one_history(stored: "History", names: list[str], period: Period) -> tuple[list[str], bool]:
    """Each host's targets in the history that it had at the end of a period, and whether that covers the period."""
    if not any(map(stored.has_ended, names)):
        return names, True
    at_start, at_end = (stored.in_force_at(names, time) for time in period)
    if replaced := sorted({stored.place(name)[0] or "" for name in set(at_end) - set(at_start)}):
        warn(
            f"{hosts_in_words(replaced)}: the history was replaced in this period, and only the new one's changes are "
            "listed: compare `state_at` at both times for the rest"
        )
    return at_end, not replaced


def _diff_blocks(given: TargetOptions, changes: "list[NetChange]") -> Iterable[str]:
    rows = [
        [
            *_location(each.host, each.target),
            each.key,
            each.change,
            pair_text(*sides_of_change(each.key, each.before, each.after, each.diff), _VALUE_WIDTH),
            who_and_why(each.changed_by, "; ".join(each.reasons)),
        ]
        for each in changes
        if not each.by_field
    ]
    headers = (*_location_headers(given), "KEY", "CHANGE", "BEFORE -> AFTER", "WHO AND WHY")
    if rows:
        yield as_table(headers, rows)
    yield from (_diff_block(None, each.host, each.key, each.diff) for each in changes if each.diff)
    if not rows and not any(each.diff for each in changes):
        yield "Nothing changed."
