"""Show the result of `check`, `scan` and `status` in any output format. The exit status is the same in all."""

from collections.abc import Callable, Iterable

import click

from driftline.cli.findings import table, targets_of_reporting_hosts
from driftline.cli.junit import as_junit
from driftline.cli.markdown import as_comment, as_review
from driftline.cli.output import as_json, as_limit, emit, warn
from driftline.cli.sources import warn_of_hosts
from driftline.differ.counts import gauges_of
from driftline.differ.findings import conclude
from driftline.schemas.config import Severity
from driftline.schemas.errors import DriftlineError
from driftline.schemas.results import Result, TargetResult
from driftline.system.clock import now


def show_result(
    produce: Callable[[], Iterable[TargetResult] | Result],
    form: str,
    output: str | None,
    fail_on: Severity,
    unfolded: bool,
) -> None:
    """Print a result and exit with its status. An error is written as a result, to replace any old report."""
    try:
        produced = produce()
        result = produced if isinstance(produced, Result) else conclude(produced, fail_on)
    except DriftlineError as error:
        result = Result("error", (), fail_on, str(error))
    on_screen = form == "table" and output is None
    if result.error or not result.targets:
        warn(result.error or "there is no target, so nothing was compared")
    warn_of_hosts(result.hosts or ())
    for target in targets_of_reporting_hosts(result):
        for message in (*(f"warning: {warning}" for warning in target.warnings), *filter(None, [target.error])):
            warn(f"{target.full_name}: {message}" if len(result.targets) > 1 else message)
        for spot in target.blind_spots:
            if not on_screen or spot.scope == ".":
                warn(f"{target.full_name}: blind at {spot.scope}: {spot.reason}")
    if form == "table":
        emit(table(result, styled=None if on_screen else False, unfolded=unfolded), output)
    else:
        emit(_FORMATS[form](result), output)
    click.get_current_context().exit(result.exit_status)


def _prometheus(result: Result) -> str:
    from driftline.differ.findings import failed
    from driftline.exporter import metrics

    if result.hosts:
        return metrics.render_fleet(list(map(gauges_of, result.targets)), result.hosts, now()).decode()
    targets = result.targets or (failed("default", DriftlineError(result.error)),)
    return metrics.render([gauges_of(target) for target in targets], now()).decode()


def _hosts(result: Result) -> str:
    drifting = (t.host for t in result.targets if any(finding.fails(result.fail_on) for finding in t.findings))
    return as_limit(host for host in drifting if host)


_FORMATS: dict[str, Callable[[Result], str]] = {
    "json": as_json,
    "hosts": _hosts,
    "markdown": as_comment,
    "review": as_review,
    "junit": as_junit,
    "prometheus": _prometheus,
}
