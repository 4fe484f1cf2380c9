"""The commands that close drift: ack, plan, apply and adopt."""

import sys

import click
import msgspec
from msgspec.structs import replace

from driftline.cli import outcomes
from driftline.cli.options import DURATION, format_option, target_options
from driftline.cli.output import actor, as_json, as_table, emit, progress_bar
from driftline.cli.sending import send
from driftline.cli.target_options import TargetOptions
from driftline.schemas.keys import printable
from driftline.schemas.plans import ActionOptions
from driftline.service import client
from driftline.service.rehearsal import rehearse
from driftline.service.requests import Ack, Adopt, Apply

_patterns = click.argument("patterns", nargs=-1, metavar="[PATTERN]...")
_change_set = click.option(
    "--change-set", type=click.IntRange(1), metavar="N", help="Only what this change set changed; see `activity`."
)
_force = click.option(
    "--force",
    is_flag=True,
    help="Also write what is otherwise left for safety, such as acknowledged items and live fixes.",
)
_prune = click.option("--prune", is_flag=True, help="Also delete what the record does not declare.")
_reason = click.option("--reason", help="Why, for the audit trail.")


def _options(
    patterns: tuple[str, ...],
    change_set: int | None,
    reason: str | None = None,
    force: bool = False,
    prune: bool = False,
) -> ActionOptions:
    return ActionOptions(
        patterns=patterns,
        change_set=change_set,
        force=force,
        prune=prune,
        actor=actor(),
        reason=reason and printable(reason),
    )


@click.command()
@_patterns
@_change_set
@target_options
@click.option("--for", "duration", type=DURATION, default="7d", show_default=True, help="How long it holds.")
@_reason
@click.option("--list", "listing", is_flag=True, help="Show the acknowledgements in force.")
@click.option("--clear", is_flag=True, help="End these acknowledgements; without a PATTERN, all of them.")
@format_option("table", "json")
def ack(
    given: TargetOptions,
    patterns: tuple[str, ...],
    change_set: int | None,
    duration: str,
    reason: str | None,
    listing: bool,
    clear: bool,
    form: str,
) -> None:
    """Keep findings from failing and alerting for a while.

    They stay visible and go on ageing. An acknowledgement lapses early if the value changes again.
    """
    if listing and (clear or patterns or change_set):
        raise click.UsageError("--list takes no PATTERN and no --clear.")
    if listing:
        _list_acknowledged(given, form)
        return
    if not clear and (patterns or change_set) and reason is None and sys.stdin.isatty():
        reason = click.prompt("Reason", err=True)
    if not clear and not ((patterns or change_set) and reason and reason.strip()):
        raise click.UsageError("Give a PATTERN and a --reason, such as `ack machine.web.count --reason 'load test'`.")
    chosen = given.to_compare()
    message = Ack(chosen.names, _options(patterns, change_set, reason), None if clear else duration)
    done = send(chosen, message).outcomes
    outcomes.finish(done, form, "cleared" if clear else f"acknowledged for {duration}")


def _list_acknowledged(given: TargetOptions, form: str) -> None:
    state, names = given.stored()
    found = [(t.name, f) for t in client.status(state, names) for f in t.findings if f.acknowledged]
    if form == "json":
        emit(as_json([{"target": name, **msgspec.to_builtins(finding)} for name, finding in found]))
        return
    rows = [
        [name, f.key, f"{f.acknowledged_until:%Y-%m-%d %H:%M}", f.acknowledged_by or "", f.acknowledged_reason or ""]
        for name, f in found
    ]
    emit(as_table(("TARGET", "KEY", "UNTIL (UTC)", "BY", "REASON"), rows) if rows else "Nothing is acknowledged.")


@click.command()
@_patterns
@_change_set
@target_options
@_force
@_prune
@format_option("table", "json")
def plan(
    given: TargetOptions, patterns: tuple[str, ...], change_set: int | None, force: bool, prune: bool, form: str
) -> None:
    """Show what an apply would write and what it would leave alone.

    It changes nothing, and exits 1 if there is something to do.
    """
    chosen = given.to_compare()
    with progress_bar() as progress:
        planned, _ = rehearse(
            chosen.state,
            chosen.targets,
            Apply(chosen.names, _options(patterns, change_set, None, force, prune)),
            progress,
        )
    outcomes.finish(planned, form)


@click.command()
@_patterns
@_change_set
@target_options
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@_force
@_prune
@click.option("--undo", is_flag=True, help="Restore what the last apply overwrote.")
@_reason
@format_option("table", "json")
def apply(
    given: TargetOptions,
    patterns: tuple[str, ...],
    change_set: int | None,
    yes: bool,
    force: bool,
    prune: bool,
    undo: bool,
    reason: str | None,
    form: str,
) -> None:
    """Bring the actual state back to the record.

    For the attributes and files layouts. It shows the plan and asks first.
    """
    if undo and (patterns or change_set or prune):
        raise click.UsageError("--undo restores the whole of the last apply, so it takes no PATTERN and no --prune.")
    chosen = given.to_compare()
    if undo and len(chosen.targets) > 1 and not given.names:
        raise click.UsageError("Each target has its own last apply: name one with --target.")
    message = Apply(chosen.names, _options(patterns, change_set, reason, force, prune), undo)
    if not yes:
        with progress_bar() as progress:
            planned, tokens = rehearse(chosen.state, chosen.targets, message, progress)
        if any(outcome.operations or outcome.triggers for outcome in planned):
            click.echo(f"{outcomes.outcome_tables(planned)}\n", err=True)
            if not _agrees():
                click.echo("Nothing was written. --yes applies without asking.", err=True)
                outcomes.finish(planned, form if form == "json" else None)
        message = replace(message, approved=tokens)
    outcomes.finish(send(chosen, message).outcomes, form)


def _agrees() -> bool:
    click.echo("Apply this? [y/N] ", nl=False, err=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


@click.command()
@_patterns
@_change_set
@target_options
@click.option("--dry-run", is_flag=True, help="Change nothing, and print a patch for a pull request.")
@click.option("--as-default", is_flag=True, help="Add the items and their values to the defaults instead.")
@click.option("--force", is_flag=True, help="Also adopt pending changes, which takes back the record's edit.")
@_reason
@format_option("table", "json")
def adopt(
    given: TargetOptions,
    patterns: tuple[str, ...],
    change_set: int | None,
    dry_run: bool,
    as_default: bool,
    force: bool,
    reason: str | None,
    form: str,
) -> None:
    """Bring the record forward to the actual state.

    Comments and layout are kept, and no secret is written. Exits 1 if a finding had to be left.
    """
    if not (patterns or change_set):
        raise click.UsageError("Give a PATTERN, or --change-set.")
    chosen = given.to_compare()
    message = Adopt(chosen.names, _options(patterns, change_set, reason, force), as_default)
    done = rehearse(chosen.state, chosen.targets, message)[0] if dry_run else send(chosen, message).outcomes
    outcomes.finish(done, form, "would be adopted" if dry_run else "adopted")
