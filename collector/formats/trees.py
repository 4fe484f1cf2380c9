"""What the formats that are one tree of maps and lists share. A record may be written in these too."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import suppress

from driftline.collector.formats.base import Fields, Format, Wanted, field_path
from driftline.schemas.documents import Meaning
from driftline.schemas.errors import ParseError
from driftline.schemas.keys import KeyPath, attribute_key, quote
from driftline.schemas.nodes import ABSENT, Bare, Quoted
from driftline.schemas.observation import Resources
from driftline.schemas.values import Node, declared_value, leaves


class TreeFormat(Format):
    skips_cr = True

    @abstractmethod
    def load(self, text: str) -> Node:
        """The whole text as one value."""

    @abstractmethod
    def rewrite(self, text: str, new: Node) -> str:
        """A text that holds another tree, changed only where that differs. Anchors and odd layouts can defeat it."""

    def typed(self, text: str) -> Node:
        """The whole text as one value, in which each scalar that is no text is `Bare`."""
        return self.load(text)

    def parse(self, text: str) -> Fields:
        return fields_of_tree(self.typed(text))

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

        return marked(self.typed(text), ())

    def edits(self, text: str, wanted: Wanted) -> Iterator[str]:
        with suppress(ParseError):
            tree = wanted.merge((), self.tree(text))
            if tree is not ABSENT:
                yield self.rewrite(text, tree)


def same_kind(one: Node, other: Node) -> bool:
    """Whether both are maps, or both are lists."""
    return isinstance(one, dict | list) and type(one) is type(other)


def fields_of_tree(tree: Node) -> Fields:
    """The order of a map's members has no meaning, and the type of each scalar has."""
    fields = {field_path(path): value for path, value in leaves(tree)} if tree != {} else {}
    exact = {field: (repr(field), value) for field, value in zip(fields, _exact_leaves(tree, ""), strict=False)}
    return Fields(fields, Meaning(exact))


def _exact_leaves(node: Node, remark: str) -> Iterator[str]:
    if not (isinstance(node, dict) and node):
        yield _exact(node) + remark
        return
    for name, member in node.items():
        yield from _exact_leaves(member, f"{remark} (its key {name} is no text)" if isinstance(name, Bare) else remark)


def _exact(node: Node) -> str:
    if isinstance(node, dict):
        return "{" + ", ".join(sorted(f"{_exact(name)}: {_exact(member)}" for name, member in node.items())) + "}"
    if isinstance(node, list):
        return "[" + ", ".join(map(_exact, node)) + "]"
    if isinstance(node, Bare):
        return node.lower() if node in ("True", "TRUE", "False", "FALSE") else str(node)
    return "null" if node is None else quote(node)
