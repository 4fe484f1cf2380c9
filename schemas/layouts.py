"""What each layout means for keys and for the comparison."""

from typing import Literal

from msgspec import Struct

from driftline.schemas.keys import Key, KeyPath, Style, attribute_key

LayoutName = Literal["attributes", "files", "terraform", "kubernetes", "ansible", "rows"]


class Layout(Struct, frozen=True):
    name: LayoutName
    style: Style
    #: A resource that appears or vanishes is one finding, and a scope never cuts one in two.
    whole_resources: bool
    #: The actual state is a directory tree, rather than a document that some tool wrote.
    is_tree: bool = False
    #: An apply merges the record in, so it does not remove a member or a keyed element that was added.
    merges: bool = False
    #: Whether an edit of the record can be told from a change of the actual state.
    sees_record_move: bool = True

    def place(self, key: Key) -> KeyPath:
        """Where in the source a key is read: what scopes and blind spots are prefixes of."""
        return key.resource if self.whole_resources else key.resource + key.attribute

    def key_at(self, place: KeyPath) -> Key:
        return Key(place) if self.whole_resources else attribute_key(place)


ATTRIBUTES = Layout("attributes", Style.DOTTED, whole_resources=False, is_tree=True)
FILES = Layout("files", Style.SLASHED, whole_resources=True, is_tree=True)
TERRAFORM = Layout("terraform", Style.DOTTED, whole_resources=True)
KUBERNETES = Layout("kubernetes", Style.SLASHED, whole_resources=True, merges=True)
ANSIBLE = Layout("ansible", Style.SLASHED, whole_resources=True, sees_record_move=False)
ROWS = Layout("rows", Style.DOTTED, whole_resources=True, merges=True)

LAYOUTS: dict[str, Layout] = {each.name: each for each in (ATTRIBUTES, FILES, TERRAFORM, KUBERNETES, ANSIBLE, ROWS)}
