"""Show the plan of an apply, an undo or a restore, ask whether to carry it out, and do so."""

import sys
from typing import NoReturn

import click
from msgspec.structs import replace

from driftline.cli import outcomes
from driftline.cli.output import progress_bar
from driftline.cli.sending import send
from driftline.cli.target_options import Chosen
from driftline.service.requests import Apply


def approve_and_send(chosen: Chosen, message: Apply, yes: bool, form: str) -> NoReturn:
    if not yes:
        from driftline.service.preview import preview

        with progress_bar() as progress:
            planned, tokens = preview(chosen.state, chosen.targets, message, progress)
        if any(outcome.operations or outcome.triggers for outcome in planned):
            click.echo(f"{outcomes.outcome_tables(planned)}\n", err=True)
            if not _is_confirmed():
                click.echo("Nothing was written. --yes applies without asking.", err=True)
                outcomes.finish(planned, form if form == "json" else None)
        message = replace(message, approved=tokens)
    outcomes.finish(send(chosen, message).outcomes, form)


def _is_confirmed() -> bool:
    click.echo("Apply this? [y/N] ", nl=False, err=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
