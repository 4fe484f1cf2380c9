"""Find the journal that a history continues.

A restored backup and a cloned machine have the database's id, and number their snapshots as the original did. So a
journal is continued only if its snapshots are the history's own. Otherwise the history has forked, and gets a new one.
"""

import secrets
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from typing import Any

from driftline.exporter.fleet.destination import Destination
from driftline.exporter.fleet.journal import Files, Journal, Wanted, read_columns
from driftline.exporter.fleet.parquet import Damaged
from driftline.schemas.fleet import store_id_of
from driftline.store import exchange
from driftline.store.reader import History

OpenHistory = Callable[[], AbstractContextManager[History]]


def journal_to_continue(
    destination: Destination, host: str, found: Mapping[str, Files], open_history: OpenHistory
) -> Journal:
    with open_history() as history:
        extent = exchange.extent_of(history)
    related = [
        Journal(destination, host, history_id, files)
        for history_id, files in found.items()
        if store_id_of(history_id) == extent.store_id
    ]
    if not related:
        return Journal(destination, host, extent.store_id, {})
    related.sort(key=lambda journal: journal.notes.cursor, reverse=True)
    for journal in related:
        if journal.notes.rows_digest:
            is_own = _first_foreign(open_history, journal.last.tables) is None
        else:  # An older release wrote it, and may have continued it past a fork.
            is_own = _shared_until(destination, journal, open_history) == journal.notes.snapshot
        if is_own and journal.notes.snapshot <= extent.cursor.snapshot and journal.notes.event <= extent.cursor.event:
            return journal
    fork = Journal(destination, host, f"{extent.store_id}_{secrets.token_hex(4)}", {})
    fork.note(forked_after=max(_shared_until(destination, journal, open_history) for journal in related))
    return fork


def _shared_until(destination: Destination, journal: Journal, open_history: OpenHistory) -> int:
    """The number of the last snapshot up to which a journal and the history agree."""
    for number in range(1, journal.files + 1):
        with suppress(Damaged):
            part = read_columns(destination, journal.path(number), {"snapshots": Wanted(exchange.IDENTITY)})
            if (foreign := _first_foreign(open_history, part.tables)) is not None:
                return foreign - 1
    return journal.notes.snapshot


def _first_foreign(open_history: OpenHistory, tables: Mapping[str, Any]) -> int | None:
    if not tables.get("snapshots"):
        return None
    with open_history() as history:
        return exchange.first_foreign(history, tables["snapshots"])
