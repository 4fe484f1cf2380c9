"""Find the lines that set a declared field under another spelling, such as in another case or a repeated section."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

from driftline.collector.formats.statements import SET, LineEntry
from driftline.schemas.keys import BRACKET, KeyPath
from driftline.schemas.values import Node, encode


class Spelling(NamedTuple):
    """What a line sets."""

    #: One name for all the ways to write the setting.
    setting: str
    #: The part of the line's name that says how it is set, such as the `no` of `nocompress`.
    variant: str = ""


#: Starts the value of a line such as `nocompress`, which must not pass for that of `compress`.
UNDONE_BY = "(undone by "


def under_declared_names(
    entries: Iterable[LineEntry], declared: Collection[KeyPath], spelling: Callable[[KeyPath, Node], Spelling]
) -> Iterator[LineEntry]:
    """The entries, of which each that sets a declared field has that field's name, like a repeated line."""
    variants = {field: spelling(field, None) for field in sorted(declared)}
    fields = {each.setting: field for field, each in variants.items()}
    for entry in entries:
        setting, variant = spelling(entry.name, entry.value)
        if entry.value == {} or entry.name in declared or setting not in fields:
            yield entry
            continue
        field, value = fields[setting], entry.value
        if variant != variants[field].variant:
            value = f"{UNDONE_BY}{entry.name[-1]})" if value == SET else f"{UNDONE_BY}{entry.name[-1]} {encode(value)})"
        yield entry._replace(name=field, value=value, is_respelled=True)


def without_positions(name: KeyPath) -> KeyPath:
    """A name that is the same in the first section with some heading, and in each later one."""
    return tuple(segment for segment in name if not (segment.startswith(BRACKET) and segment[1:].isdecimal()))
