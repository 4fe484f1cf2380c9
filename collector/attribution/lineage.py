"""What a writer's line of ancestors says: who it is, which command it is part of, and whether that is trusted."""

from collections.abc import Collection, Sequence
from itertools import groupby

from driftline.collector.attribution.messages import Process
from driftline.collector.attribution.procfs import SHELLS
from driftline.schemas.actors import Actor
from driftline.system.accounts import Accounts

#: These run one command, and it is that command which people name.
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
    # A trusted run is an act of its own, so it need not be named after a shell that has run other things too.
    passed_over = (*_WRAPPERS, *SHELLS) if trusted else _WRAPPERS
    while top > 0 and lineage[top].name in passed_over and lineage[top] != trusted:
        top -= 1
    return lineage[top:]


def trusted_ancestor(lineage: Lineage, trusted: Collection[str]) -> Process | None:
    """The highest trusted process. One that has exited does not count: a service that it started is on its own."""
    running = (process for process in reversed(lineage) if not process.has_exited)
    return next((process for process in running if any(path in trusted for path in process.root_programs)), None)


def deploy_depth(lineage: Lineage, deploys: Collection[int]) -> int | None:
    """Where in a lineage the deploy stands that its writer is part of. `deploys` are the ids of their processes."""
    for depth, process in enumerate(lineage):
        if process.pid in deploys and not process.has_exited:
            return depth
        if depth and process.is_launcher:
            break
    return None
