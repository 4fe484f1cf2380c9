"""How the actual state changed between two times, with line diffs where the texts are kept."""

from collections.abc import Sequence

from msgspec import Struct

from driftline.differ.compare.line_diff import line_diff
from driftline.schemas.keys import CONTENT, show_key
from driftline.schemas.values import holds_secret, show
from driftline.service.texts import documents_of
from driftline.statedir.names import StateDir
from driftline.store.reader import History
from driftline.store.timeline import net_changes


class NetChange(Struct, frozen=True):
    """One key's net change, in the shape of `diff`'s JSON."""

    target: str
    key: str
    change: str
    before: str | None
    after: str | None
    sensitive: bool
    diff: str | None


def changes_between(
    state: StateDir, history: History, names: Sequence[str], pattern: str | None, start: int, end: int
) -> list[NetChange]:
    documents = {name: documents_of(state, name, history.layouts[name]) for name in names}
    changes = []
    for name, key, before, after in net_changes(history, names, pattern, start, end):
        diff = None
        if key.attribute == CONTENT and before and after:
            old, new = (documents[name].get(key.resource, content) for content in (before, after))
            diff = line_diff(old.text, new.text) if old and new else None
        change = "changed"
        if before is None:
            change = "added"
        elif after is None:
            change = "removed"
        shown = show_key(history.layouts[name].style, key)
        sensitive = holds_secret(before) or holds_secret(after)
        changes.append(NetChange(name, shown, change, show(before), show(after), sensitive, diff))
    return changes
