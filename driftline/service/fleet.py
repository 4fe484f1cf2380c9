"""Read a destination as a fleet: its hosts as they stand now, their history and their outliers."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from driftline.collector.layouts.registry import TRAITS
from driftline.exporter.fleet.destination import StoredFile, folder_of, open_destination
from driftline.exporter.fleet.hosts import Host, host_from_files
from driftline.exporter.fleet.statuses import Listing, StatusFile, StatusReader, retire
from driftline.schemas.errors import DriftlineError, nearest
from driftline.schemas.times import SECOND, from_datetime
from driftline.service.fleet_freshness import unless_too_old
from driftline.store.needs import Needs
from driftline.system.clock import now

if TYPE_CHECKING:
    from driftline.store.reader import History

#: Finding the hosts that have a history but no status takes a listing for each, so that is done only this often.
_SEARCH_EVERY = 60 * SECOND
_NO_STATUS = "it exports a history but no status: if it runs an earlier release, upgrade it"


class Fleet:
    def __init__(self, place: str) -> None:
        self.destination = open_destination(place)
        self._reader = StatusReader(self.destination)
        self._listing = Listing({}, {})
        self._without_status: dict[str, list[StatusFile]] = {}
        self._searched_at = 0

    def refresh(self) -> None:
        """List the hosts again. Raises DriftlineError, and then what was known stays."""
        listing, time = self._reader.read(now()), now()
        if time - self._searched_at > _SEARCH_EVERY or self._listing.files.keys() - listing.files.keys():
            names = [name for name in self.destination.hosts_in("snapshots") if name not in listing.files]
            self._without_status, self._searched_at = self._placeholders(names, listing.retired_at), time
        if not (listing.files or self._without_status or listing.retired_at):
            self._searched_at = 0
            raise DriftlineError(f"there is no export in {self.destination.name}: write one with `driftline export`")
        self._listing = listing

    def _placeholders(self, names: Sequence[str], retired_at: Mapping[str, int]) -> dict[str, list[StatusFile]]:
        """Stand in for the missing status files of hosts, unless they were retired after their last export."""
        placeholders = {}
        for name in names:
            files = self.destination.files(folder_of("snapshots", host=name))
            written_at = max((file.modified for file in files), default=0)
            if written_at > retired_at.get(name, -1):
                placeholders[name] = [StatusFile(StoredFile("", 0, written_at), _NO_STATUS, now())]
        return placeholders

    def hosts(self, names: Sequence[str] = (), unreachable: str | None = None) -> list[Host]:
        """The hosts as they stand now: those that are named, or all."""
        files, time = self._without_status | self._listing.files, now()
        for name in names:
            if name not in files:
                hint = ": it was retired" if name in self._listing.retired_at else nearest(name, files)
                raise DriftlineError(f"no host is named {name!r} in {self.destination.name}{hint}")
        hosts = (host_from_files(name, files[name], time, unreachable) for name in sorted(set(names) or files))
        return [_with_fresh_targets(host, time) for host in hosts]

    def retired(self) -> list[str]:
        """The hosts that have only a history."""
        return sorted(self._listing.retired_at.keys() - self._listing.files.keys() - self._without_status.keys())

    def with_history(self, names: Sequence[str]) -> tuple[list[Host], list[str]]:
        """The hosts that are named, or all: those in service, and the names of the retired."""
        retired = [name for name in self.retired() if name in names or not names]
        in_service = [name for name in names if name not in retired]
        return self.hosts(in_service) if in_service or not names else [], retired

    def retire(self, names: Sequence[str]) -> None:
        for host in self.hosts(names):
            retire(self.destination, host.name, self._listing.files.get(host.name, ()))

    @contextmanager
    def history(self, hosts: Sequence[Host], needs: Needs, retired: Sequence[str] = ()) -> Iterator["History"]:
        from driftline.service.fleet_history import Merger

        merger = Merger(self.destination, needs)
        with closing(merger.store) as store:
            statuses = {host.name: host.status for host in hosts if host.status or host.name in self._without_status}
            merger.add(statuses, retired)
            store.resolve_earlier_histories({name: self._listing.retired_at[name] for name in retired})
            unread = {host.name: host.result.blind or "" for host in hosts if host.name not in statuses}
            unread |= merger.unread
            if needs.is_query:
                store.add_blind_spots([spot for host in hosts for spot in _blind_spots(host, unread.get(host.name))])
                store.add_public_views()
            history = store.history(TRAITS, [status for status in statuses.values() if status])
            merger.attach_large_tables()
            history.unread, history.outdated, history.pruned_before = unread, merger.not_upgraded, merger.horizons
            history.silences = {each.result.full_name: host.silences for host in hosts for each in host.targets}
            if "episodes" not in needs.tables:
                results = (each.result for host in hosts for each in host.targets)
                history.open_counts = Counter((t.full_name, each.change_set) for t in results for each in t.findings)
            yield history


def _with_fresh_targets(host: Host, time: int) -> Host:
    return host._replace(targets=[unless_too_old(target, time) for target in host.targets])


def _blind_spots(host: Host, unread: str | None) -> Iterator[tuple[str, str, str, int]]:
    if cause := unread or host.result.blind:
        since = from_datetime(host.result.heard_at) if host.result.heard_at else now()
        yield from ((host.name, target.result.name, cause, since) for target in host.targets)
