"""Open the history that a command reads: this host's or, with --exports, a fleet's."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from driftline.cli.output import warn
from driftline.cli.target_options import TargetOptions
from driftline.differ.shared import hosts_in_words
from driftline.schemas.errors import DriftlineError
from driftline.schemas.results import HostResult
from driftline.service import client
from driftline.store.needs import Needs

if TYPE_CHECKING:
    from driftline.service.fleet import Fleet
    from driftline.store.reader import History

_MAX_WARNINGS = 20


def is_fleet(given: TargetOptions) -> bool:
    if given.hosts and given.exports is None:
        raise DriftlineError("--host picks among the hosts of a fleet: give --exports too")
    return given.exports is not None


def open_fleet(given: TargetOptions) -> "Fleet":
    """The fleet that --exports names, or else the one to which this host exports."""
    from driftline.service.fleet import Fleet

    if (place := given.exports) is None:
        if (export := given.settings().export) is None:
            raise DriftlineError("name the fleet with --exports: a folder, or s3://BUCKET/PREFIX")
        place = export.to
    fleet = Fleet(place)
    fleet.refresh()
    return fleet


@contextmanager
def opened_history(given: TargetOptions, needs: Needs) -> Iterator["History"]:
    """Open the history. If a host of a fleet cannot be read, the command shows the rest and then exits with 2."""
    if not is_fleet(given):
        with client.fresh_history(given.state(), with_fields="fields" in needs.tables) as history:
            yield history
        return
    fleet = open_fleet(given)
    hosts, retired = fleet.with_history(given.hosts)
    with fleet.history(hosts, needs, retired) as history:
        warn_of_blind({host.name: host.result.blind for host in hosts if host.result.blind} | history.unread)
        if history.outdated and "fields" in needs.tables:
            warn(f"{hosts_in_words(sorted(history.outdated))}: the export has no history of the fields of files")
        yield history
    if history.unread:
        click.get_current_context().exit(2)


def picked(given: TargetOptions, history: "History") -> list[str]:
    """The targets that --target selects, under the names that they have in a history."""
    targets = given.pick(list(dict.fromkeys(history.place(name)[1] for name in history.layouts)))
    return history.names_of(set(targets)) if history.is_fleet else targets


def warn_of_pruned(history: "History", targets: list[str], since: int) -> None:
    """Name the hosts of a fleet that no longer have all that happened since a time."""
    pruned = {history.place(name)[0] or "" for name, horizon in history.horizons(targets).items() if horizon > since}
    if history.is_fleet and pruned:
        warn(f"{hosts_in_words(sorted(pruned))}: the start of this period has been pruned")


def warn_of_blind(causes: dict[str, str]) -> None:
    for name, cause in list(causes.items())[:_MAX_WARNINGS]:
        warn(f"{name}: blind: {cause}")
    if rest := list(causes)[_MAX_WARNINGS:]:
        warn(f"also blind: {hosts_in_words(rest)}")


def warn_of_hosts(hosts: Sequence[HostResult]) -> None:
    warn_of_blind({host.name: host.blind for host in hosts if host.blind})
    by_warning: dict[str, list[str]] = {}
    for host in hosts:
        for warning in host.warnings:
            by_warning.setdefault(warning, []).append(host.name)
    for warning, names in by_warning.items():
        warn(f"{hosts_in_words(names)}: warning: {warning}")
