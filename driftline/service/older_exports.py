"""The status of a host whose release exports only its history, worked out from that."""

from collections.abc import Mapping, Sequence
from contextlib import closing

from msgspec.structs import replace

from driftline.collector.layouts.registry import TRAITS
from driftline.differ.findings import describe
from driftline.exporter.fleet.destination import Destination, folder_of
from driftline.schemas.fleet import EARLIER_SUFFIX, ExportedTarget, HostStatus
from driftline.schemas.results import BlindSpot
from driftline.service.fleet_history import Merger
from driftline.store.merged import FOR_STATUS
from driftline.store.reader import History
from driftline.system.clock import now

#: Three of the hourly exports that were the default.
_SILENT_AFTER = 3 * 3600
_WARNING = "its export is from an earlier release, and lacks acknowledgements, actors and fields: upgrade it"


def older_statuses(
    destination: Destination, names: Sequence[str], retired_at: Mapping[str, int]
) -> dict[str, tuple[HostStatus | str, int]]:
    """For each host that is not retired: its status, or why it has none, and when it last wrote."""
    written = {
        name: max((entry.modified for entry in destination.files(folder_of("snapshots", host=name))), default=0)
        for name in names
    }
    hosts = [name for name in names if written[name] > retired_at.get(name, -1)]
    merger = Merger(destination, FOR_STATUS)
    with closing(merger.store) as store:
        merger.add(dict.fromkeys(hosts))
        history = store.history(TRAITS)
        return {name: (merger.unread.get(name) or _status(history, name), written[name]) for name in hosts}


def _status(history: History, host: str) -> HostStatus | str:
    targets, times = [], []
    for name, layout in history.layouts.items():
        if history.place(name)[0] != host or EARLIER_SUFFIX.search(name):
            continue
        if (last := (status := history.of(name).status()).last) is None:
            continue
        times.append(last.taken_at)
        result = describe(history.place(name)[1], layout.style, status, now())
        if last.blind_spots:
            cause = f"{last.blind_spots:,} place(s) could not be read, which this export does not name"
            result = replace(result, blind_spots=(BlindSpot("." if last.failed else "(unnamed)", cause),))
        if last.trigger != "retire":
            targets.append(ExportedTarget(result, layout.name, layout.style))
    if not times:
        return "its export holds no snapshot"
    return HostStatus(
        format=1,
        host=host,
        written_at=max(times),
        silent_after=_SILENT_AFTER,
        warnings=(_WARNING,),
        targets=tuple(targets),
    )
