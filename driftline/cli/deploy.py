"""`driftline deploy`: run a command whose changes are expected."""

import ctypes
import os
import shlex
import signal
from collections.abc import Iterator
from contextlib import suppress

import click
from msgspec.structs import replace

from driftline.cli.options import stored_options
from driftline.cli.output import actor, warn
from driftline.cli.sending import send
from driftline.cli.target_options import TargetOptions
from driftline.schemas.errors import DriftlineError
from driftline.schemas.keys import printable
from driftline.schemas.wording import counted
from driftline.service import client
from driftline.service.requests import Deploy, Deployed

_FORWARDED = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
#: The si_code of a signal from the terminal, which the command gets by itself.
_FROM_THE_KERNEL = 0x80
_SET_CHILD_SUBREAPER = 36
_CANNOT_RUN, _NOT_FOUND = 126, 127
_MAX_NAMED = 5


@click.command(context_settings={"allow_interspersed_args": False})
@stored_options
@click.option("--reason", required=True, help="The reason for the deploy, such as a ticket's number.")
@click.argument("command", nargs=-1, required=True, metavar="-- COMMAND...")
def deploy(given: TargetOptions, reason: str, command: tuple[str, ...]) -> None:
    """Run a command whose changes are intended, so that they raise no alert.

    A baseline adopts what the command and its child processes write. The exit status is the command's.
    """
    try:
        chosen = given.to_compare()
    except DriftlineError as error:
        if (last_run := given.as_last_run()) is None:
            raise
        warn(f"the config is broken, so the deploy is announced to the targets as they were last run: {error}")
        chosen = last_run
    message = Deploy(chosen.names, actor(), printable(reason))
    for deployed in send(chosen, message).deployed:
        warn(f"{deployed.name}: the deploy's changes will count as drift: {deployed.error}")
    status = _run(command)
    try:
        # The command may have changed the config, so the definitions read before it must not retire any target.
        definitions = replace(chosen.definitions, all_of=None, has_settings=False)
        for deployed in client.call(chosen.state, replace(message, succeeded=status == 0), definitions).deployed:
            for line in _report(deployed, given):
                warn(f"{deployed.name}: {line}")
    except DriftlineError as error:
        warn(f"the end of the deploy was not recorded, so its changes may be drift: {error}")
    if status < 0:
        with suppress(OSError):  # SIGKILL has no handler to reset.
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    click.get_current_context().exit(status)


def _run(command: tuple[str, ...]) -> int:
    """Run a command on this terminal, passing signals on. Returns its exit status, or minus its fatal signal."""
    awaited = {*_FORWARDED, signal.SIGCHLD}
    before = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    # Adopt the command's orphans, so that a server that it starts still counts as part of the deploy.
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        pid = os.posix_spawnp(
            command[0], command, os.environ, setsigmask=before, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ)
        )
        while (ended := os.waitpid(-1, os.WNOHANG))[0] != pid:
            received = None if ended[0] else signal.sigtimedwait(awaited, 0.2)
            if received and received.si_signo != signal.SIGCHLD and received.si_code != _FROM_THE_KERNEL:
                os.kill(pid, received.si_signo)
        return os.waitstatus_to_exitcode(ended[1])
    except OSError as error:
        warn(f"cannot run {printable(command[0])}: {error.strerror}")
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_RUN
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _findings(number: int) -> str:
    return counted(number, "finding")


def _report(deployed: Deployed, given: TargetOptions) -> Iterator[str]:
    """The lines that say how the deploy went in one target."""

    def adopt(change_set: int) -> str:
        options = {"--config": given.config, "--state-dir": given.state_dir, "--target": deployed.name}
        words = [word for option, value in options.items() if value for word in (option, value)]
        return shlex.join(["driftline", "adopt", *words, "--change-set", str(change_set)])

    if deployed.error:
        yield f"the end of the deploy was not recorded, so its changes may be drift: {deployed.error}"
    if deployed.is_blind:
        yield "part of this target cannot be read, so changes may have been missed: see `driftline status`"
    if deployed.unattributed:
        yield f"attribution is off ({deployed.unattributed}), so nothing is adopted automatically in this target"
    if deployed.unexplained:
        yield f"{_findings(deployed.unexplained)} with no known writer appeared meanwhile: see `driftline activity`"
    if deployed.mixed:
        named = ", ".join(deployed.mixed[:_MAX_NAMED]) + (", …" if len(deployed.mixed) > _MAX_NAMED else "")
        yield f"did not adopt {_findings(len(deployed.mixed))} that may include someone else's edit: {named}"
    for earlier in deployed.earlier_runs:
        yield f"an earlier run with this reason left findings. To adopt: {adopt(earlier)}"
    if (number := deployed.change_set) is None:
        return
    if deployed.open:
        check = "Check that the deploy made the changes, then adopt" if deployed.unattributed else "To adopt"
        yield f"change set {number} left {_findings(deployed.open)}. {check}: {adopt(number)}"
    elif deployed.findings:
        yield f"change set {number} is recorded. This target has {_findings(deployed.findings)} from other changes"
    elif deployed.is_blind:
        yield f"change set {number} is recorded"
    else:
        yield f"change set {number} is recorded, and left no drift in this target"
