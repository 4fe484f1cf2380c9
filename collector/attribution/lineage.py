"""Read a writer's ancestry: who the writer is, which command it is part of, and whether that command is trusted."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import groupby

from driftline.collector.attribution.images import inode_name
from driftline.collector.attribution.invocations import SHELLS
from driftline.collector.attribution.messages import Process
from driftline.schemas.actors import Actor
from driftline.system.accounts import Accounts

#: These programs only run another command, which is the one that a person would name.
_WRAPPERS = ("sudo", "su", "doas", "runuser", "pkexec", "timeout", "time", "flock", "unshare", "nsenter")

#: A process, and then its ancestors.
Lineage = Sequence[Process]


def actor_of(lineage: Lineage, accounts: Accounts) -> Actor:
    process = lineage[0]
    return Actor(
        login=None if process.login_uid is None else accounts.user(process.login_uid),
        user=None if process.uid is None else accounts.user(process.uid),
        program=process.program,
        via=tuple(name for name, _ in groupby(each.name for each in lineage[1:] if each.name and each.pid != 1)),
        unit=process.unit,
    )


def command_of(lineage: Lineage, trusted: Process | None) -> Lineage:
    """The lineage of the command that a writer is part of: its highest ancestor below a shell's prompt or a service."""
    top = 0
    while top + 1 < len(lineage) and not lineage[top + 1].is_launcher and not lineage[top + 1].has_exited:
        top += 1
    # A trusted run has a change set of its own, so it is not named after a shell that ran other things too.
    passed_over = (*_WRAPPERS, *SHELLS) if trusted else _WRAPPERS
    while top > 0 and lineage[top].name in passed_over and lineage[top] != trusted:
        top -= 1
    return lineage[top:]


def trusted_ancestor(lineage: Lineage, trusted: Collection[str]) -> Process | None:
    """The highest trusted process that a writer works for.

    A process that has exited does not count, and nor does one above a service or an interactive shell.
    """
    highest = None
    for process in _of_one_login(lineage):
        if not process.has_exited and _is_trusted(process, trusted):
            highest = process
        if process.is_service or process.is_prompt:
            break
    return highest


def _is_trusted(process: Process, trusted: Collection[str]) -> bool:
    if any(path in trusted for path in process.root_programs):
        return True
    inodes = [name for name in process.root_programs if not name.startswith("/")]
    if inodes:  # Its script has hard links.
        for path in trusted:
            with suppress(OSError):
                if inode_name(os.stat(path)) in inodes:
                    return True
    return False


def deploy_depth(lineage: Lineage, deploys: Collection[int]) -> int | None:
    """The index in a lineage of the deploy that its writer is part of. `deploys` holds the deploys' pids.

    A service that a deploy starts is no part of it. Nor is an interactive shell, unless it is the deploy's command,
    as in `driftline deploy -- sudo -i`.
    """
    has_passed_prompt = False
    for depth, process in enumerate(_of_one_login(lineage)):
        if process.pid in deploys and not process.has_exited:
            # A deploy becomes the parent of the daemons that its command leaves behind.
            return None if depth > 0 and lineage[depth - 1].may_be_detached else depth
        if process.is_service:
            return None
        if process.is_prompt:
            has_passed_prompt = True
        elif has_passed_prompt and process.name not in _WRAPPERS:
            return None
    return None


def _of_one_login(lineage: Lineage) -> Iterator[Process]:
    """The part of a lineage within the writer's login. The program that logged the user in is left out."""
    login_uid = None
    for process in lineage:
        if login_uid is not None and process.login_uid != login_uid:
            return
        login_uid = process.login_uid
        yield process
