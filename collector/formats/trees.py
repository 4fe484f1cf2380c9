"""What the formats that are one tree of maps and lists share. A record may be written in these too."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import suppress

from driftline.collector.formats.base import Fields, Format, Wanted, from_tree
from driftline.schemas.errors import ParseError
from driftline.schemas.keys import KeyPath, attribute_key
from driftline.schemas.nodes import ABSENT, Quoted
from driftline.schemas.observation import Resources
from driftline.schemas.values import Node, declared_value, leaves


class TreeFormat(Format):
    @abstractmethod
    def load(self, text: str) -> Node:
        """The whole text as one value."""

    @abstractmethod
    def rewrite(self, text: str, new: Node) -> str:
        """A text that holds another tree, changed only where that differs. Anchors and odd layouts can defeat it."""

    def parse(self, text: str) -> Fields:
        return from_tree(self.load(text))

    def resources(self, text: str) -> Resources:
        """A text as a record of attributes, in which the first two levels name a resource."""
        tree = self.load(text)
        if not tree:
            return {}
        if not isinstance(tree, dict):
            raise ParseError("the top of a record must be a map, such as `machine: {collector: {count: 3}}`", 1)
        resources: Resources = {}
        for path, value in leaves(tree):
            resource, attribute = attribute_key(path)
            resources.setdefault(resource, {})[attribute] = declared_value(value)
        return resources

    def tree(self, text: str) -> Node:
        spots = self.locate(text)

        def marked(node: Node, path: KeyPath) -> Node:
            if isinstance(node, dict):
                return {name: marked(member, (*path, name)) for name, member in node.items()}
            if isinstance(node, list):
                return [marked(element, (*path, str(index))) for index, element in enumerate(node)]
            in_quotes = path in spots and text.startswith(('"', "'"), spots[path].value_start)
            return Quoted(node) if node is not None and in_quotes else node

        return marked(self.load(text), ())

    def edits(self, text: str, wanted: Wanted) -> Iterator[str]:
        with suppress(ParseError):
            tree = wanted.merge((), self.tree(text))
            if tree is not ABSENT:
                yield self.rewrite(text, tree)


def same_kind(one: Node, other: Node) -> bool:
    """Whether both are maps, or both are lists."""
    return isinstance(one, dict | list) and type(one) is type(other)
