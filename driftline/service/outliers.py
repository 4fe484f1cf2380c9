"""Compare the current fields of the hosts that have the same labels."""

from collections.abc import Sequence

from driftline.differ.outliers import FEWEST_PEERS, Peer, outliers_among
from driftline.differ.shared import hosts_in_words
from driftline.exporter.fleet.destination import Destination, StoredFile
from driftline.exporter.fleet.fields import FIELDS, fields_path, read_fields
from driftline.exporter.fleet.hosts import Host
from driftline.schemas.errors import DriftlineError
from driftline.schemas.fleet import Fields, Outlier, Outliers
from driftline.schemas.times import SECOND
from driftline.system.clock import now

_Labels = tuple[tuple[str, str], ...]
#: An object store dates a file to the second, so a newer one may change and look the same.
_SETTLED = 2 * SECOND


class OutlierFinder:
    """Fetches only the fields that have changed since it last looked, and compares only if any have."""

    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._fields: dict[StoredFile, Fields | str] = {}
        self._groups: dict[tuple[_Labels, str], tuple[list[Peer], list[Outlier]]] = {}

    def find(self, hosts: Sequence[Host]) -> Outliers:
        fields, blind = self._current(hosts), {}
        peers: dict[tuple[_Labels, str], list[Peer]] = {}
        for host in hosts:
            if isinstance(own := host.result.blind or fields.get(host.name, "it has exported no fields"), str):
                blind[host.name] = own
                continue
            for target in (each.result for each in host.targets):
                scopes = [spot.scope for spot in target.blind_spots]
                if "." in scopes or (
                    target.name not in own and (target.counts["actual"] or not target.last_snapshot_at)
                ):
                    blind[host.name] = f"its target {target.name} cannot be seen"
                else:
                    group = (tuple(sorted(host.result.labels.items())), target.name)
                    peers.setdefault(group, []).append(Peer(host.name, own.get(target.name, {}), scopes))
        self._groups = {group: self._compared(group, members) for group, members in peers.items()}
        found = [outlier for _, outliers in self._groups.values() for outlier in outliers]
        found.sort(key=lambda outlier: (len(outlier.hosts) / outlier.of, outlier.target, outlier.key))
        return Outliers(found, blind, _too_few(peers))

    def _current(self, hosts: Sequence[Host]) -> dict[str, Fields | str]:
        paths = {fields_path(host.name) for host in hosts if not host.result.blind}
        entries = [entry for entry in self._destination.files(FIELDS) if entry.path in paths]
        due = [entry for entry in entries if not isinstance(self._fields.get(entry), dict)]
        began = now()
        known = self._fields | dict(zip(due, self._destination.each(self._load, due), strict=True))
        self._fields = {entry: known[entry] for entry in entries if abs(began - entry.modified) > _SETTLED}
        return {entry.partition("host"): known[entry] for entry in entries}

    def _load(self, entry: StoredFile) -> Fields | str:
        try:
            return read_fields(self._destination, entry)
        except DriftlineError as error:
            return str(error)

    def _compared(self, group: tuple[_Labels, str], peers: list[Peer]) -> tuple[list[Peer], list[Outlier]]:
        if (earlier := self._groups.get(group)) and earlier[0] == peers:
            return peers, earlier[1]
        return peers, list(outliers_among(peers, group[1], dict(group[0])))


def _too_few(peers: dict[tuple[_Labels, str], list[Peer]]) -> list[str]:
    targets: dict[tuple[str, ...], list[str]] = {}
    for (_, target), members in peers.items():
        if len(members) < FEWEST_PEERS:
            targets.setdefault(tuple(peer.host for peer in members), []).append(target)
    return [
        f"too few hosts with the same labels to compare: {hosts_in_words(names)} on {', '.join(hosts)}"
        for hosts, names in targets.items()
    ]
