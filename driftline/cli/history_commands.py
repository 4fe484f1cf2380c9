"""The commands that read the history: status, activity, history, diff and sql."""

import sys
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from driftline.cli.options import (
    format_option,
    output_option,
    query_options,
    reading_options,
    status_options,
    stored_options,
)
from driftline.cli.output import as_csv, as_json, as_table, clip, diff_lines, emit, pair_text, value_text, warn
from driftline.cli.results import show_result
from driftline.cli.sources import is_fleet, opened_history, picked
from driftline.cli.target_options import TargetOptions
from driftline.schemas.actors import ChangeSet, HostName
from driftline.schemas.config import Severity
from driftline.schemas.errors import DriftlineError
from driftline.schemas.keys import printable
from driftline.schemas.results import Result, TargetResult
from driftline.schemas.times import from_datetime, iso, to_datetime
from driftline.service import client
from driftline.system.clock import now

if TYPE_CHECKING:
    from driftline.store.reader import Table

_TIMES = "A TIME is in UTC: 2h (ago), yesterday, 2026-03-01, 2026-03-01T09:30Z, or a snapshot's number."


@click.command(epilog=_TIMES)
@reading_options
@click.option("--at", metavar="TIME", help="Show the findings that were open at this time.")
@click.option("--match", metavar="PATTERN", help="With --exports: only the findings at these keys.")
@status_options
def status(
    given: TargetOptions,
    at: str | None,
    match: str | None,
    form: str,
    output: str | None,
    fail_on: Severity,
    unfolded: bool,
) -> None:
    """Show the stored findings, with their age.

    With --exports, `--format hosts` lists the hosts that have drift, for Ansible's --limit.
    """
    if not is_fleet(given) and (match or form == "hosts"):
        raise click.UsageError("--match and --format hosts are for a fleet: give --exports.")

    def produce() -> list[TargetResult] | Result:
        if is_fleet(given):
            from driftline.cli.fleet_status import fleet_status

            return fleet_status(given, at, match, fail_on)
        if at is None:
            return client.status(*given.stored())
        with client.fresh_history(given.state()) as stored:
            names = given.pick(list(stored.layouts))
            time = stored.known_moment(at, now(), names)
            return [client.status_of(stored, name, time, past=True) for name in stored.watched_at(names, time)]

    show_result(produce, form, output, fail_on, unfolded)


@click.command(epilog=_TIMES)
@reading_options
@click.option("--since", metavar="TIME", help="Only the change sets since this time.")
@click.option("--limit", type=click.IntRange(1), default=500, show_default=True, help="Show at most this many.")
@format_option("table", "json")
def activity(given: TargetOptions, since: str | None, limit: int, form: str) -> None:
    """List who changed what, newest first.

    Each row is a change set: all that one command changed in a target. SET is its number, for --change-set. OPEN counts
    its items that still differ from the record. It is EXPECTED if a `deploy` or a trusted program made it.
    """
    from driftline.store.merged import FOR_ACTIVITY
    from driftline.store.timeline import change_sets

    with opened_history(given, FOR_ACTIVITY) as stored:
        total, found = change_sets(stored, picked(given, stored), stored.moment(since, now()) if since else 0, limit)
        if total > limit:
            warn(f"only the last {limit} change sets are shown: raise --limit for more")
        if form == "json":
            emit(as_json({"change_sets": found}))
            return
        headers = ("SET", "TIME", *_location_headers(given), "WHO", "EXPECTED", "ITEMS", "OPEN", "REASON", "KEYS")
        emit(as_table(headers, list(map(_activity_row, found))) if found else "Nothing has changed.")


def _location_headers(given: TargetOptions) -> tuple[str, ...]:
    return ("HOST", "TARGET") if is_fleet(given) else ("TARGET",)


def _location(host: HostName, target: str) -> tuple[str, ...]:
    return (host, target) if host else (target,)


def _activity_row(change_set: ChangeSet) -> list[str]:
    return [
        str(change_set.id),
        _clock_time(change_set.started_at),
        *_location(change_set.host, change_set.target),
        change_set.changed_by.in_words() if change_set.changed_by else "unknown",
        "yes" if change_set.expected else "no",
        f"{len(change_set.keys):,}",
        f"{change_set.open:,}",
        change_set.reason or "",
        clip(", ".join(change_set.keys[:20]), 60),
    ]


@click.command(epilog=_TIMES)
@click.argument("pattern", required=False)
@reading_options
@click.option("--since", metavar="TIME", help="Only the events since this time.")
@click.option("--limit", type=click.IntRange(1), default=500, show_default=True, help="Show at most this many.")
@format_option("table", "json", "csv")
def history(given: TargetOptions, pattern: str | None, since: str | None, limit: int, form: str) -> None:
    """Show when each value changed, and when its drift opened and closed.

    With a PATTERN, the timeline also holds the value that each key had at first.
    """
    from driftline.store.merged import FOR_TIMELINE
    from driftline.store.timeline import timeline

    with opened_history(given, FOR_TIMELINE) as stored:
        names = picked(given, stored)
        stored.start(names)
        events = timeline(stored, names, pattern, stored.moment(since, now()) if since else 0, limit + 1)
        if len(events) > limit:
            warn(f"only the last {limit} events are shown: raise --limit for more")
            del events[0]
        if form == "json":
            emit(as_json(events))
            return
        headers = ("TIME", "SNAPSHOT", *_location_headers(given), "KEY", "EVENT", "WHAT")
        rows = [
            [
                _clock_time(e.time),
                str(e.snapshot_id),
                *_location(e.host, e.target),
                e.key,
                e.event,
                e.in_words(value_text),
            ]
            for e in events
        ]
        if form == "csv":
            emit(as_csv(headers, rows))
        else:
            emit(as_table(headers, rows) if rows else "Nothing has changed.")


@click.command(epilog=_TIMES)
@click.argument("pattern", required=False)
@stored_options
@click.option("--from", "start", metavar="TIME", required=True, help="The earlier time.")
@click.option("--to", "end", metavar="TIME", default="now", show_default=True, help="The later time.")
@format_option("table", "json")
def diff(given: TargetOptions, pattern: str | None, start: str, end: str, form: str) -> None:
    """Show how the actual state changed between two times."""
    from driftline.service.state_diff import changes_between

    state, time = given.state(), now()
    with client.fresh_history(state) as stored:
        names = given.pick(list(stored.layouts))
        earlier, later = (stored.known_moment(text, time, names) for text in (start, end))
        if earlier > later:
            raise DriftlineError(f"--from ({iso(earlier)}) is later than --to ({iso(later)})")
        changes = changes_between(state, stored, names, pattern, earlier, later)
    if form == "json":
        emit(as_json({"from": to_datetime(earlier), "to": to_datetime(later), "changes": changes}))
        return
    rows = [[c.target, c.key, c.change, pair_text(c.before, c.after)] for c in changes]
    blocks = [as_table(("TARGET", "KEY", "CHANGE", "BEFORE -> AFTER"), rows) if rows else "Nothing changed."]
    blocks += ["\n    ".join([printable(change.key), *diff_lines(change.diff)]) for change in changes if change.diff]
    emit("\n\n".join(blocks))


@click.command()
@click.argument("query")
@query_options
@format_option("table", "json", "csv")
@output_option
def sql(given: TargetOptions, query: str, form: str, output: str | None) -> None:
    """Query the history with SQL.

    QUERY runs on a fresh, read-only copy; `-` reads it from stdin. `SHOW TABLES` lists the views.
    """
    from driftline.store.merged import needs_of

    text = sys.stdin.read() if query == "-" else query
    with opened_history(given, needs_of(text), for_queries=True) as stored:
        _show_query_result(
            stored.query(text.encode("utf-8", "backslashreplace").decode().removeprefix("\ufeff")), form, output
        )


def _show_query_result(table: "Table", form: str, output: str | None) -> None:
    if form == "json":
        emit(as_json(table.records()), output)
    elif form == "csv":
        emit(as_csv(table.columns, [[_cell(value, "") for value in row] for row in table.rows]), output)
    else:
        rows = [[clip(_cell(value, "NULL"), 200) for value in row] for row in table.rows]
        emit(as_table(table.columns, rows, False if output else None), output)


def _clock_time(time: datetime) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S")


def _cell(value: Any, null: str) -> str:
    if isinstance(value, datetime) and value.tzinfo:
        return iso(from_datetime(value))
    if isinstance(value, bool):
        return str(value).lower()
    return null if value is None else str(value)
