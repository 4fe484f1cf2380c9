"""The commands that close drift: ack, plan, apply and adopt."""

import sys

import click
import msgspec

from driftline.cli import outcomes
from driftline.cli.approval import approve_and_send
from driftline.cli.options import DURATION, format_option, target_options
from driftline.cli.output import actor, as_json, as_table, emit, progress_bar
from driftline.cli.sending import send
from driftline.cli.target_options import TargetOptions
from driftline.schemas.keys import printable
from driftline.schemas.plans import ActionOptions
from driftline.service import client
from driftline.service.preview import preview
from driftline.service.requests import Ack, Adopt, Apply

_patterns = click.argument("patterns", nargs=-1, metavar="[PATTERN]...")
_change_set = click.option(
    "--change-set", type=click.IntRange(1), metavar="N", help="Only the findings of this change set; see `activity`."
)
_force = click.option(
    "--force",
    is_flag=True,
    help="Also overwrite items that are acknowledged, or that came back after a revert.",
)
_prune = click.option("--prune", is_flag=True, help="Also delete what the record does not declare.")
_reason = click.option("--reason", help="The reason to keep in the audit trail.")


def _action_options(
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
@click.option("--for", "duration", type=DURATION, default="7d", show_default=True, help="How long it lasts.")
@_reason
@click.option("--list", "listing", is_flag=True, help="List the current acknowledgements.")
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
    """Acknowledge findings, so that for a while they neither fail nor alert.

    They stay visible, and keep their age. An acknowledgement ends early if the value changes again.
    """
    if listing and (clear or patterns or change_set):
        raise click.UsageError("--list takes no PATTERN and no --clear.")
    if listing:
        _list_acknowledged(given, form)
        return
    names_findings = bool(patterns or change_set)
    if not clear and names_findings and reason is None and sys.stdin.isatty():
        reason = click.prompt("Reason", err=True)
    if not clear and not (names_findings and reason and reason.strip()):
        raise click.UsageError("Give a PATTERN and a --reason, such as `ack machine.web.count --reason 'load test'`.")
    chosen = given.to_compare()
    message = Ack(chosen.names, _action_options(patterns, change_set, reason), None if clear else duration)
    done = send(chosen, message).outcomes
    outcomes.finish(done, form, "cleared" if clear else f"acknowledged for {duration}")


def _list_acknowledged(given: TargetOptions, form: str) -> None:
    state, names = given.stored()
    targets = client.status(state, names)
    found = [(target.name, finding) for target in targets for finding in target.findings if finding.acknowledged]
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
    message = Apply(chosen.names, _action_options(patterns, change_set, force=force, prune=prune))
    with progress_bar() as progress:
        planned, _ = preview(chosen.state, chosen.targets, message, progress)
    outcomes.finish(planned, form)


@click.command()
@_patterns
@_change_set
@target_options
@click.option("--yes", "-y", is_flag=True, help="Apply without asking first.")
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
    """Change the actual state to match the record.

    It shows the plan and asks first. It writes only to targets in the files and attributes layouts.
    """
    if undo and (patterns or change_set or prune):
        raise click.UsageError("--undo restores the whole of the last apply, so it takes no PATTERN and no --prune.")
    chosen = given.to_compare()
    if undo and len(chosen.targets) > 1 and not given.names:
        raise click.UsageError("Each target has its own last apply: name one with --target.")
    message = Apply(chosen.names, _action_options(patterns, change_set, reason, force, prune), undo)
    approve_and_send(chosen, message, yes, form)


@click.command()
@_patterns
@_change_set
@target_options
@click.option("--dry-run", is_flag=True, help="Change nothing, and print a patch for a pull request.")
@click.option("--as-default", is_flag=True, help="Add the items and their values to the defaults instead.")
@click.option("--force", is_flag=True, help="Also adopt pending changes, which undoes the edit of the record.")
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
    """Change the record to match the actual state.

    Comments and formatting are kept, and no secret is written. It exits 1 if a finding could not be adopted.
    """
    if not (patterns or change_set):
        raise click.UsageError("Give a PATTERN, or --change-set.")
    chosen = given.to_compare()
    message = Adopt(chosen.names, _action_options(patterns, change_set, reason, force), as_default)
    done = preview(chosen.state, chosen.targets, message)[0] if dry_run else send(chosen, message).outcomes
    outcomes.finish(done, form, "would be adopted" if dry_run else "adopted")
