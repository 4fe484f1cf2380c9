"""Find the lines that set a declared field under another spelling, such as in another case or a repeated section."""

from collections.abc import Callable, Collection, Iterator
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


#: Takes the name and the value of a line. It gives several spellings if the line holds several settings.
Spellings = Callable[[KeyPath, Node], list[Spelling]]


def under_declared_names(
    entries: list[LineEntry], declared: Collection[KeyPath], spellings: Spellings
) -> Iterator[LineEntry]:
    """The entries, of which each that sets a declared field has that field's name, like a repeated line."""
    wanted = {each.setting: (field, each.variant) for field in sorted(declared) for each in spellings(field, None)}
    for entry in entries:
        found = [] if entry.value == {} or entry.name in declared else spellings(entry.name, entry.value)
        if len(found) > 1:
            yield entry
            for setting, variant in found:
                if setting in wanted and variant != wanted[setting][1]:
                    yield entry._replace(name=wanted[setting][0], is_shared=True)
        elif found and found[0].setting in wanted:
            field, variant = wanted[found[0].setting]
            yield entry._replace(name=field, value=entry.value if variant == found[0].variant else _with_name(entry))
        else:
            yield entry


def without_positions(name: KeyPath) -> KeyPath:
    """A name that is the same in the first section with some heading, and in each later one."""
    return tuple(segment for segment in name if not (segment.startswith(BRACKET) and segment[1:].isdecimal()))


def _with_name(entry: LineEntry) -> str:
    """The value of a line such as `nocompress`, which must not pass for that of `compress`."""
    return entry.name[-1] if entry.value == SET else f"{entry.name[-1]} {encode(entry.value)}"
