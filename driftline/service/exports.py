"""Export a history, and read many hosts' exports as one."""

import fcntl
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import Struct

from driftline.collector.layouts.registry import TRAITS
from driftline.exporter.parquet import Destination
from driftline.schemas.errors import DriftlineError
from driftline.statedir.names import StateDir
from driftline.statedir.ownership import give_to_owner_of
from driftline.store import exchange
from driftline.store.reader import History
from driftline.system.files import closing


class Exported(Struct):
    host: str
    files: int
    rows: dict[str, int]


def export_history(state: StateDir, history: History, place: str, host: str | None) -> Exported:
    """Export what the destination lacks. It says how far the last export got, so a failed one is finished."""
    history.start(list(history.layouts))
    done = Exported(host or socket.gethostname(), 0, dict.fromkeys(exchange.TABLES, 0))
    destination, store_id = Destination(place), exchange.store_id(history)
    with closing(os.open(state.export_lock, os.O_RDWR | os.O_CREAT, 0o600)) as lock:
        give_to_owner_of(state.path, lock)
        fcntl.flock(lock, fcntl.LOCK_EX)  # Two at once would write the same rows under two names.
        for target in history.layouts:
            for table in exchange.TABLES:
                folder = destination.folder(table, done.host, target)
                after = destination.last_snapshot(folder, store_id)
                for day, first, last, rows in exchange.new_days(history, table, target, after):
                    destination.write(folder, day, store_id, (first, last), rows)
                    done.files += 1
                    done.rows[table] += rows.num_rows
    return done


@contextmanager
def fleet_history(place: str) -> Iterator[History]:
    destination = Destination(place)
    datasets = {table: dataset for table in exchange.TABLES if (dataset := destination.dataset(table)) is not None}
    if "snapshots" not in datasets:
        raise DriftlineError(f"there is no export in {destination.name}: write one with `driftline export`")
    with exchange.merged_history(datasets, TRAITS) as history:
        yield history
