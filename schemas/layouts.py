"""What each layout means for keys and for the comparison."""

from typing import Literal

from msgspec import Struct

from driftline.schemas.keys import Key, Path, Style, attribute_key

LayoutName = Literal["attributes", "files"]


class Layout(Struct, frozen=True):
    name: LayoutName
    style: Style
    #: A resource that appears or vanishes is one finding, and a scope never cuts one in two.
    whole_resources: bool

    def place(self, key: Key) -> Path:
        """Where in the source a key is read: what scopes and blind spots are prefixes of."""
        return key.resource if self.whole_resources else key.resource + key.attribute

    def key_at(self, place: Path) -> Key:
        return Key(place) if self.whole_resources else attribute_key(place)


ATTRIBUTES = Layout("attributes", Style.DOTTED, whole_resources=False)
FILES = Layout("files", Style.SLASHED, whole_resources=True)

LAYOUTS: dict[str, Layout] = {layout.name: layout for layout in (ATTRIBUTES, FILES)}
