"""Take out of the history the values that have turned out to be secret."""

from collections.abc import Collection

from driftline.schemas.history import Scrub
from driftline.schemas.keys import Style, quote, show_resource
from driftline.schemas.values import HIDDEN
from driftline.store import rows, unparsed
from driftline.store.schema import Connection

_OF_RESOURCES = "WHERE target = ? AND resource IN (SELECT unnest(?))"


def seal_history(connection: Connection, target: str, style: Style, scrub: Scrub) -> None:
    """Seal the stored values of some resources, and hide what their episodes show of them."""
    resources = [show_resource(style, resource) for resource in scrub.resources]
    chosen = [target, resources]
    _seal_changes(connection, target, style, scrub, chosen)
    unparsed.enqueue_again(connection, target, resources)  # Their kept texts are sealed by now.
    _hide_episodes(connection, style, scrub, chosen)
    for resource, words in scrub.words.items():
        _hide_in_keys(connection, target, show_resource(style, resource), words)


def _seal_changes(connection: Connection, target: str, style: Style, scrub: Scrub, chosen: Collection[object]) -> None:
    stored = f"SELECT DISTINCT resource, suffix, unnest([previous, value]) FROM store.changes {_OF_RESOURCES}"
    sealed = [
        (resource, suffix, value, hidden)
        for resource, suffix, value in connection.execute(stored, chosen).fetchall()
        if value is not None and (hidden := scrub.seal(rows.key_of(style, resource, suffix), value)) != value
    ]
    if sealed:
        swaps = "(SELECT unnest(?) AS resource, unnest(?) AS suffix, unnest(?) AS clear, unnest(?) AS hidden) s"
        for column in ("previous", "value"):
            connection.execute(
                f"UPDATE store.changes c SET {column} = s.hidden FROM {swaps} "
                f"WHERE c.target = ? AND (c.resource, c.suffix, c.{column}) = (s.resource, s.suffix, s.clear)",
                [*map(list, zip(*sealed, strict=True)), target],
            )


def _hide_episodes(connection: Connection, style: Style, scrub: Scrub, chosen: Collection[object]) -> None:
    # The diff of a file that was added or removed holds its whole text.
    connection.execute(
        f"UPDATE store.episodes SET diff = NULL {_OF_RESOURCES} AND suffix = '' AND diff IS NOT NULL", chosen
    )
    shown = f"SELECT rowid, resource, suffix, concat_ws(' ', record, actual, diff) FROM store.episodes {_OF_RESOURCES}"
    exposed = []
    for rowid, resource, suffix, text in connection.execute(shown, chosen).fetchall():
        key = rows.key_of(style, resource, suffix)
        # A secret inside a statement, such as a cron job, does not make the statement's key sensitive.
        if scrub.is_marked(key) or any(word in text for word in scrub.words.get(key.resource, ())):
            exposed.append(rowid)
    connection.execute(
        "UPDATE store.episodes SET sensitive = true, diff = NULL, record = if(record IS NULL, NULL, $hidden), "
        "actual = if(actual IS NULL, NULL, $hidden) WHERE rowid IN (SELECT unnest($exposed::BIGINT[]))",
        {"hidden": HIDDEN, "exposed": exposed},
    )


def _hide_in_keys(connection: Connection, target: str, resource: str, words: Collection[str]) -> None:
    """An added line that has no name of its own has its text in its key, as in `rule[="-j DROP"]`."""
    query = """SELECT DISTINCT suffix FROM store.episodes WHERE target = ? AND resource = ? AND suffix LIKE '%[=%'"""
    for (suffix,) in connection.execute(query, [target, resource]).fetchall():
        name, _, line = suffix.partition("[=")
        if not any(word in line for word in words):
            continue
        hidden = f"{name}[={quote(HIDDEN)}]"
        connection.execute(
            "UPDATE store.episodes SET suffix = ? WHERE target = ? AND resource = ? AND suffix = ?",
            [hidden, target, resource, suffix],
        )
        for table in ("audit", "change_sets"):
            connection.execute(
                f"UPDATE store.{table} SET keys = [if(key = $old, $new, key) FOR key IN keys] "
                "WHERE target = $target AND list_contains(keys, $old)",
                {"target": target, "old": resource + suffix, "new": resource + hidden},
            )
