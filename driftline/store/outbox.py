"""The audit trail as the webhooks' outbox. Events are committed with their snapshot, and each webhook has a cursor."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from driftline.schemas.actors import Actor
from driftline.schemas.config import Severity
from driftline.store.rows import actor_from
from driftline.store.writer import Store


class Outgoing(NamedTuple):
    id: int
    happened_at: int
    target: str
    event: str
    keys: list[str]
    detail: str | None
    severity: Severity
    #: Who ran the command that the event is about.
    actor: str | None
    change_set: int | None
    changed_by: Actor | None
    #: Who made the change set as a whole, such as the command that started the writer.
    change_set_by: Actor | None


class Outbox(NamedTuple):
    store: Store

    def subscribe(self, webhooks: Collection[str]) -> tuple[str, dict[str, int]]:
        """The store's id and each webhook's cursor. A new webhook starts now, and those not listed are forgotten."""
        self.store.layouts()  # This loads `last_event_id`.
        with self.store.database.reading() as connection:
            known = dict(connection.execute("SELECT webhook, delivered FROM store.cursors").fetchall())
            cursors = {name: known.get(name, self.store.last_event_id) for name in webhooks}
            if cursors != known:
                with self.store.database.transaction():
                    connection.execute("DELETE FROM store.cursors")
                    for row in cursors.items():
                        connection.execute("INSERT INTO store.cursors VALUES (?, ?)", row)
            return connection.execute("SELECT store_id FROM store.meta").fetchall()[0][0], cursors

    def after(
        self, cursor: int, events: Sequence[str], severities: Sequence[str], limit: int
    ) -> tuple[list[Outgoing], int]:
        """The next events of these kinds, and the cursor that follows them."""
        with self.store.database.reading() as connection:
            last = connection.execute("SELECT max(id) FROM store.audit").fetchall()[0][0] or 0
            found = connection.execute(
                f"SELECT {', '.join(Outgoing._fields)} FROM store.audit "
                "LEFT JOIN (SELECT id AS change_set, max(changed_by) AS change_set_by "
                "FROM store.change_sets GROUP BY id) "
                "USING (change_set) "
                "WHERE id > ? AND list_contains(?, event) AND list_contains(?, severity) ORDER BY id LIMIT ?",
                [cursor, list(events), list(severities), limit],
            ).fetchall()
        outgoing = [Outgoing._make((*row, actor_from(writer), actor_from(author))) for *row, writer, author in found]
        return outgoing, found[-1][0] if len(found) == limit else last

    def advance(self, webhook: str, cursor: int) -> None:
        with self.store.database.transaction() as connection:
            connection.execute("UPDATE store.cursors SET delivered = ? WHERE webhook = ?", [cursor, webhook])
