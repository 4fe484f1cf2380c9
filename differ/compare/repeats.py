"""Compare the statements of a file that share a name, so that a line inserted among them moves no other key."""

from collections.abc import Iterator
from difflib import SequenceMatcher

from driftline.schemas.keys import position, selector
from driftline.schemas.values import label
from driftline.system.alignment import hunks

#: Beyond this many pairs, lines are not searched for their likes.
_MOST_PAIRS = 400
_COMPARED_LENGTH = 200


def paired(record: list[str], actual: list[str]) -> Iterator[tuple[str, str | None, str | None]]:
    """The statements that differ. One of the record is known by its place there, and an added one by its text."""
    for a, b, c, d in hunks(record, actual):
        partners = _partners(record[a:b], actual[c:d])
        for index in range(a, b):
            partner = partners.get(index - a)
            yield position(index), record[index], None if partner is None else actual[c + partner]
        for index in sorted(set(range(d - c)) - set(partners.values())):
            yield selector("", label(actual[c + index])), None, actual[c + index]


def _partners(gone: list[str], new: list[str]) -> dict[int, int]:
    """For statements that are gone, the new ones that they have most likely become."""
    if len(gone) == len(new) or len(gone) * len(new) > _MOST_PAIRS:
        return {index: index for index in range(min(len(gone), len(new)))}
    likeness = {
        (i, j): SequenceMatcher(None, old[:_COMPARED_LENGTH], text[:_COMPARED_LENGTH]).ratio()
        for i, old in enumerate(gone)
        for j, text in enumerate(new)
    }
    partners: dict[int, int] = {}
    for i, j in sorted(likeness, key=likeness.__getitem__, reverse=True):
        if i not in partners and j not in partners.values():
            partners[i] = j
    return partners
