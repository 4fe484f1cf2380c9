"""The commands about drift over time: report, export and simulate."""

import os
from functools import partial

import click
from msgspec.structs import replace

from driftline.cli.options import (
    DURATION,
    LOCAL_FOLDER,
    format_option,
    output_option,
    reading_options,
    state_options,
    until_option,
)
from driftline.cli.output import as_json, as_markdown, as_table, emit, markdown_text
from driftline.cli.sources import opened_history, picked, warn_of_pruned
from driftline.cli.target_options import TargetOptions
from driftline.exporter.report import charts
from driftline.exporter.report.page import heading, report_page
from driftline.exporter.report.sections import Section, sections
from driftline.schemas.config import Export
from driftline.schemas.report import Report
from driftline.schemas.times import seconds
from driftline.schemas.wording import counted
from driftline.service import client
from driftline.statedir.names import StateDir
from driftline.store.needs import FOR_REPORT
from driftline.system.clock import now


@click.command()
@reading_options
@click.option("--since", metavar="TIME", default="30d", show_default=True, help="The start of the period.")
@until_option
@format_option("table", "markdown", "json", "html")
@output_option
def report(given: TargetOptions, since: str, until: str | None, form: str, output: str | None) -> None:
    """Report how much drift there was, for how long, and how late it was seen."""
    from driftline.store.report import build_report

    source = click.get_current_context().get_parameter_source("form")
    if output and source is click.core.ParameterSource.DEFAULT:
        form = {".html": "html", ".md": "markdown", ".json": "json"}.get(os.path.splitext(output)[1], form)
    renderers = {"json": as_json, "html": report_page, "markdown": _markdown, "table": _terminal}
    with opened_history(given, FOR_REPORT) as history:
        # A fleet's targets may be named with their hosts.
        if any("/" in name for name in given.names):
            places = {name: "{}/{}".format(*history.place(name)) for name in history.layouts}
            chosen = given.pick(list(dict.fromkeys(places.values())))
            names = [name for name, place in places.items() if place in chosen]
        else:
            names = picked(given, history)
        time = now()
        period = history.period(since, until, time)
        warn_of_pruned(history, names, period.since)
        emit(renderers[form](build_report(history, names, period, time)), output)


def _terminal(figures: Report) -> str:
    def block(section: Section) -> str:
        table = [as_table(section.headers, section.rows, styled=False)] if section.rows else []
        chart = [charts.terminal_days(figures.daily)] if section.chart == "days" else []
        return "\n".join((section.title, "-" * len(section.title), section.lead, *chart, *table))

    return "\n\n".join((heading(figures), *map(block, sections(figures))))


def _markdown(figures: Report) -> str:
    blocks = [f"# {markdown_text(heading(figures))}"]
    for section in sections(figures):
        blocks += [f"## {section.title}", markdown_text(section.lead)]
        if section.chart == "days":
            blocks.append(f"```\n{charts.terminal_days(figures.daily)}\n```")
        if section.rows:
            blocks.append(as_markdown(section.headers, section.rows))
    return "\n\n".join(blocks)


@click.command()
@click.argument("dest")
@state_options
@click.option("--host", help="The name of this host in the export.  [default: the config's, or its hostname]")
@click.option(
    "--every",
    type=DURATION,
    help="How often you run this. After three missed runs the host counts as blind.  [default: 1h]",
)
@format_option("table", "json")
def export(given: TargetOptions, dest: str, host: str | None, every: str | None, form: str) -> None:
    """Export this host's status and history to a folder or to S3.

    DEST is a folder or s3://BUCKET/PREFIX. Only the history that DEST lacks is written, so it is safe to repeat.
    """
    from driftline.service.exports import Exporter, HostState

    state = given.state()
    with client.fresh_history(state) as history:
        history.start(list(history.layouts))
    config = given.settings()
    settings = replace(config.export or Export(dest), to=dest)
    settings = replace(settings, host=host or settings.host, every=every or settings.every)

    def present() -> HostState:
        results = client.status(*given.stored())
        targets = [(result, None) for result in results]
        return HostState(targets, config.labels, seconds(settings.every), has_daemon=False)

    done = Exporter(state, settings, partial(client.fresh_history, state, with_fields=True), present).export()
    counts = ", ".join(f"{table} {count:,}" for table, count in done.rows.items())
    files = counted(done.files, "file")
    emit(as_json(done) if form == "json" else f"Wrote {files} for host {done.host}. Rows: {counts}.")


def _days(context: click.Context, parameter: click.Parameter, text: str) -> tuple[int, ...]:
    """Parse a list of days, such as 1,12,25."""
    parts = [part.strip() for part in text.split(",") if part.strip()]
    if not all(part.isascii() and part.isdigit() and int(part) > 0 for part in parts):
        raise click.BadParameter(f"{text!r} is not a schedule: write days from 1 up, with commas, such as 1,12,25")
    return tuple(dict.fromkeys(map(int, parts)))


@click.command()
@click.option("--seed", type=click.IntRange(0, 2**31 - 1), default=4471903, show_default=True, help="The random seed.")
@click.option("--days", type=click.IntRange(1, 3650), default=30, show_default=True, help="The length of the period.")
@click.option("--apply-days", default="1,12,25", show_default=True, callback=_days, help="The days of an apply.")
@click.option("--scan-every", default="1,3,7,30", show_default=True, callback=_days, help="Days between scans.")
@click.option("--state-dir", type=LOCAL_FOLDER, help="Keep the run with --apply-days here, to explore its history.")
@format_option("table", "json")
def simulate(
    seed: int, days: int, apply_days: tuple[int, ...], scan_every: tuple[int, ...], state_dir: str | None, form: str
) -> None:
    """Simulate a month of drift, to compare schedules for scans and applies."""
    from driftline.simulate import Schedule, run_model

    source = click.get_current_context().get_parameter_source("apply_days")
    if source is not click.core.ParameterSource.DEFAULT and max(apply_days, default=0) > days:
        raise click.BadParameter(f"day {max(apply_days)} is after the last day, {days}", param_hint="--apply-days")
    keep = StateDir(os.path.abspath(state_dir)) if state_dir else None
    outcome = run_model(Schedule(seed, days, apply_days, scan_every), keep)
    if form == "json":
        emit(as_json(outcome))
        return
    runs = {f"on days {', '.join(map(str, apply_days))}": outcome.triggered, "every day": outcome.continuous}
    areas = [
        [name, str(r.area_in_scope), str(r.area_total), charts.sparkline(r.open_total)] for name, r in runs.items()
    ]
    delays = [
        [f"{d.scan_every_days}d", *("-" if v is None else str(v) for v in (d.mean_days, d.worst_days, d.detected))]
        for d in outcome.detection_delay
    ]
    back = outcome.rollback
    blocks = [
        f"{len(outcome.events)} drift events in {days} days.",
        as_table(("APPLY", "ITEM-DAYS THAT APPLY FIXES", "ALL ITEM-DAYS", "OPEN DRIFT BY DAY"), areas),
        as_table(("SCAN EVERY", "MEAN DELAY (DAYS)", "WORST", "DETECTED"), delays),
        f"Drift came back after {back.came_back} of {counted(back.rolled_back, 'rollback')}. "
        f"{counted(back.never_closed, 'finding')} stayed open that no apply can fix.",
    ]
    if state_dir:
        blocks.append(f"Explore it: driftline report --state-dir {state_dir}")
    emit("\n\n".join(blocks))
