"""What the parsers give back, and the parts that they share."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from driftline.schemas.keys import KeyPath, bracketed, position
from driftline.schemas.values import Node, encode, leaves


class Fields(NamedTuple):
    fields: tuple[tuple[KeyPath, str], ...]
    #: The fields in the order that has a meaning.
    order: tuple[KeyPath, ...] = ()


class Spot(NamedTuple):
    """Where a key stands in a text. The offsets count characters."""

    line: int
    start: int = 0
    value_start: int = 0
    end: int = 0


Spots = dict[KeyPath, Spot]


def field_path(path: KeyPath) -> KeyPath:
    """A top-level field such as JSON-LD's @type must not pass for the file's own attribute."""
    if not path:
        return (position("root"),)
    return (bracketed(path[0]), *path[1:]) if path[0].startswith("@") else path


def from_tree(tree: Node, order: Iterable[KeyPath] = ()) -> Fields:
    items = () if tree == {} else leaves(tree)
    return Fields(tuple((field_path(path), value) for path, value in items), tuple(order))


def from_entries(entries: Iterable[tuple[KeyPath, Node]], is_barrier: Callable[[KeyPath, Node], bool]) -> Fields:
    """Fields from a file of lines. A repeated name becomes a list, so its order is kept.

    Different names may stand in any order, but none may cross a barrier such as an include.
    """
    values: dict[KeyPath, list[Node]] = {}
    order: list[KeyPath] = []
    run: list[KeyPath] = []
    for name, value in entries:
        path = field_path(name)
        values.setdefault(path, []).append(value)
        if is_barrier(name, value):
            order += [*sorted(run), path]
            run = []
        else:
            run.append(path)
    fields = tuple((path, encode(found[0] if len(found) == 1 else found)) for path, found in values.items())
    return Fields(fields, tuple(order + sorted(run)) if order else ())


def statements(text: str, comments: str, joiner: str | None = None) -> Iterator[tuple[int, str]]:
    """Numbered lines without blanks and comments. With `joiner`, a final backslash continues a line."""
    pending, first = "", 0
    for number, line in enumerate(text.split("\n"), 1):
        stripped = line.strip()
        if not pending and (not stripped or stripped[0] in comments):
            continue
        if pending and joiner == " " and stripped[:1] in tuple(comments):
            continue
        line, first = (pending + line.lstrip(), first) if pending else (line, number)
        continued = joiner is not None and (len(line) - len(line.rstrip("\\"))) % 2 == 1
        pending = line[:-1].rstrip(joiner) + (joiner or "") if continued else ""
        if not continued:
            yield first, line
    if pending.strip():
        yield first, pending
