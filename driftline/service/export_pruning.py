"""Prune a host's exported files by `[export] keep`. What was still true at the horizon stays, as it does on the host.

The journal's notes, which say that it is done, are written last. So an interrupted pruning is repeated.
"""

from collections.abc import Mapping
from contextlib import closing, suppress

from pyarrow import compute

from driftline.exporter.fleet.destination import Destination
from driftline.exporter.fleet.journal import Files, Journal, Part, has_same_tables, read_part, remove_part, write_part
from driftline.exporter.fleet.parquet import Damaged, has_same_rows, joined, read_whole, write_groups
from driftline.exporter.fleet.tables import TableFile, table_files
from driftline.schemas.times import iso, to_datetime
from driftline.store import exchange
from driftline.store.pruned_journal import PrunedJournal


def prune_export(
    destination: Destination, host: str, journal: Journal, found: Mapping[str, Files], horizon: int
) -> None:
    """`found` are all of the host's journals. An earlier history goes whole, once its last export is too old."""
    in_tables = {table: table_files(destination, table, host=host) for table in exchange.TABLES}
    _remove_earlier_histories(destination, journal, found, [f for files in in_tables.values() for f in files], horizon)
    with closing(PrunedJournal()) as pruned:
        for number in range(1, journal.files):
            pruned.add(number, read_part(destination, journal.path(number)).tables)
        pruned.add(journal.files, journal.last.tables)
        intact_after = pruned.prune(horizon)
        for table, files in in_tables.items():
            for file in files:
                if file.history_id == journal.history_id and file.entry.partition("day") <= iso(horizon)[:10]:
                    with suppress(Damaged):
                        _prune_table_file(destination, table, file, pruned, horizon)
        for number in range(1, journal.files):
            part = read_part(destination, journal.path(number))
            if not has_same_tables(part.tables, left := pruned.rows_of(number)):
                write_part(destination, journal.path(number), Part(left, part.notes))
        journal.last = journal.last._replace(tables=pruned.rows_of(journal.files))
    pruned_until = map(max, intact_after, journal.notes.pruned_until)
    journal.note(horizon=horizon, **dict(zip(("pruned_snapshot", "pruned_event"), pruned_until, strict=True)))
    journal.add({})


def _remove_earlier_histories(
    destination: Destination, journal: Journal, found: Mapping[str, Files], in_tables: list[TableFile], horizon: int
) -> None:
    for history_id in {*found, *(file.history_id for file in in_tables)} - {journal.history_id}:
        tables = [file.entry for file in in_tables if file.history_id == history_id]
        # From the last file of the journal to the first, so that no reader finds one missing in between.
        parts = [entry for _, entry in sorted(found.get(history_id, {}).items(), reverse=True)]
        if max(entry.modified for entry in (*tables, *parts)) < horizon:
            for entry in tables:
                destination.remove(entry.path)
            for entry in parts:
                remove_part(destination, entry.path)


def _prune_table_file(
    destination: Destination, table: str, file: TableFile, pruned: PrunedJournal, horizon: int
) -> None:
    rows, notes = read_whole(destination, file.entry.path)
    last, is_old = compute.max(rows["snapshot_id"]).as_py() or 0, compute.field("taken_at") <= to_datetime(horizon)
    target = file.entry.partition("target")
    still_true = exchange.table_rows(pruned.history, file.history_id, table, target, file.first - 1, last)
    left = joined([still_true.filter(is_old), rows.filter(~is_old)])
    if not left.num_rows:
        destination.remove(file.entry.path)
    elif not has_same_rows(rows, left):
        write_groups(destination, file.entry.path, [left], notes)
