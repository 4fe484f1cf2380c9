"""Prune a host's exported files by `[export] keep`. What was still true at the horizon stays, as it does on the host.

The journal's notes, which say that it is done, are written last. So an interrupted pruning is repeated.
"""

from collections.abc import Mapping
from contextlib import closing, suppress

from pyarrow import compute

from driftline.exporter.fleet.destination import Destination, folder_of
from driftline.exporter.fleet.journal import Files, Journal, Part, has_same_tables, read_part, remove_part, write_part
from driftline.exporter.fleet.parquet import Damaged, has_same_rows, joined, read_whole, write_groups
from driftline.exporter.fleet.tables import TableFile, file_path, table_files
from driftline.schemas.fleet import store_id_of
from driftline.schemas.times import FOREVER, iso, to_datetime
from driftline.store import exchange
from driftline.store.pruned_journal import PrunedJournal


def prune_export(
    destination: Destination, host: str, journal: Journal, found: Mapping[str, Files], horizon: int
) -> None:
    """`found` are all of the host's journals. An earlier history goes whole, once its last export is too old."""
    in_tables = {table: table_files(destination, table, host=host) for table in exchange.TABLES}
    all_files = [file for files in in_tables.values() for file in files]
    expired = _expired_histories(journal.history_id, found, all_files, horizon)
    with closing(PrunedJournal()) as pruned:
        for number in range(1, journal.files):
            pruned.add(number, read_part(destination, journal.path(number)).tables)
        pruned.add(journal.files, journal.last.tables)
        intact_after = pruned.prune(horizon)
        for table, files in in_tables.items():
            if any(store_id_of(each) == store_id_of(journal.history_id) for each in expired):
                _take_over_shared_rows(destination, host, table, files, journal.history_id, pruned)
            for file in files:
                if file.history_id == journal.history_id and file.entry.partition("day") <= iso(horizon)[:10]:
                    with suppress(Damaged):
                        _prune_table_file(destination, table, file, pruned, horizon)
        for file in all_files:
            if file.history_id in expired:
                destination.remove(file.entry.path)
        # From the last file of a journal to the first, so that no reader finds one missing in between.
        for history_id in expired & found.keys():
            for _, entry in sorted(found[history_id].items(), reverse=True):
                remove_part(destination, entry.path)
        for number in range(1, journal.files):
            part = read_part(destination, journal.path(number))
            if not has_same_tables(part.tables, left := pruned.rows_of(number)):
                write_part(destination, journal.path(number), Part(left, part.notes))
        journal.last = journal.last._replace(tables=pruned.rows_of(journal.files))
    pruned_until = map(max, intact_after, journal.notes.pruned_until)
    journal.note(horizon=horizon, **dict(zip(("pruned_snapshot", "pruned_event"), pruned_until, strict=True)))
    journal.add({})


def _expired_histories(present: str, found: Mapping[str, Files], in_tables: list[TableFile], horizon: int) -> set[str]:
    """The earlier histories that are too old. Forks of one history share rows in the tables, so they go together."""
    files = [(file.history_id, file.entry) for file in in_tables]
    files += [(history_id, entry) for history_id, parts in found.items() for entry in parts.values()]
    earlier = [(history_id, entry) for history_id, entry in files if history_id != present]
    recent = {store_id_of(history_id) for history_id, entry in earlier if entry.modified >= horizon}
    return {history_id for history_id, _ in earlier if store_id_of(history_id) not in recent}


def _take_over_shared_rows(
    destination: Destination, host: str, table: str, files: list[TableFile], history_id: str, pruned: PrunedJournal
) -> None:
    """Give a fork files of its own for what is still true of the time before it forked."""
    for target in {file.entry.partition("target") for file in files}:
        own = [f.first for f in files if f.history_id == history_id and f.entry.partition("target") == target]
        days = exchange.new_days(pruned.history, history_id, table, target, 0, min(own, default=FOREVER) - 1)
        for day, first, rows in reversed(list(days)):  # So that an interrupted run leaves no gap.
            path = file_path(folder_of(table, host=host, target=target), day, history_id, first)
            write_groups(destination, path, [rows], {})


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
