"""A block is known by a label, such as its `server_name`. One whose label was edited is still the same block."""

from collections import defaultdict
from collections.abc import Collection

from driftline.schemas.keys import BRACKET, KeyPath, within


def relabelled(record: Collection[KeyPath], actual: Collection[KeyPath]) -> dict[KeyPath, KeyPath]:
    """For the actual fields of such blocks: their names under the record's label."""
    before, after = _blocks(record), _blocks(actual)
    names: dict[KeyPath, KeyPath] = {}
    for kind, blocks in after.items():
        gone = [block for block in before.get(kind, ()) if block not in blocks]
        new = [block for block in blocks if block not in before.get(kind, ())]
        if len(gone) == len(new) == 1:
            names |= {field: gone[0] + field[len(new[0]) :] for field in actual if within(field, new[0])}
    return names


def _blocks(fields: Collection[KeyPath]) -> dict[KeyPath, dict[KeyPath, None]]:
    """The outermost labelled blocks, by what precedes their labels."""
    blocks: dict[KeyPath, dict[KeyPath, None]] = defaultdict(dict)
    for field in fields:
        at = next((at for at in range(1, len(field) - 1) if field[at].startswith(BRACKET)), None)
        if at is not None:
            blocks[field[:at]][field[: at + 1]] = None
    return blocks
