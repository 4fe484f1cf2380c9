"""What a layout means for keys and for the comparison. The layers that compare and store know no more of it."""

from collections.abc import Mapping
from enum import Enum, auto

from msgspec import Struct

from driftline.schemas.config import LayoutName
from driftline.schemas.keys import Key, KeyPath, Style, attribute_key


class Unit(Enum):
    """What is read, and what appears or vanishes, as one."""

    ATTRIBUTE = auto()
    #: An entry of a directory, with its metadata and its content.
    FILE = auto()
    #: A resource of another tool, or a row.
    OBJECT = auto()


class LayoutTraits(Struct, frozen=True):
    name: LayoutName
    style: Style
    unit: Unit
    #: The actual state is a directory tree, rather than a document that some tool wrote.
    is_tree: bool = False
    #: An apply merges the record in, so it does not remove a member or a keyed element that was added.
    merges: bool = False
    #: Whether an edit of the record can be told from a change of the actual state.
    sees_record_move: bool = True
    #: An input may hold its own record.
    brings_record: bool = False
    #: The actual state is asked of the running host. It may be empty, no apply reaches it, and a list is of lines.
    is_fact: bool = False
    #: Its source spells each value in one way, so `True` is another text than `true`. A value may be a whole file.
    is_typed: bool = False

    @property
    def whole_resources(self) -> bool:
        """Whether a resource that appears or vanishes is one finding, which no scope cuts in two."""
        return self.unit is not Unit.ATTRIBUTE

    def place(self, key: Key) -> KeyPath:
        """Where in the source a key is read: what scopes and blind spots are prefixes of."""
        return key.resource if self.whole_resources else key.resource + key.attribute

    def key_at(self, place: KeyPath) -> Key:
        return Key(place) if self.whole_resources else attribute_key(place)


#: The traits of every layout, by the name that a history stores.
TraitsByName = Mapping[str, LayoutTraits]
