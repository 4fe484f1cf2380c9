"""XML. Attributes are `@name`, repeated elements are a list, and no entity is ever expanded or fetched."""

from xml.parsers import expat

from driftline.collector.formats.fields import Fields, from_tree
from driftline.schemas.errors import ParseError
from driftline.schemas.keys import KeyPath
from driftline.schemas.values import MAX_DEPTH, Node


class _Element:
    def __init__(self, path: KeyPath, attributes: dict[str, str]) -> None:
        self.path = path
        self.members: dict[str, list[Node]] = {f"@{name}": [value] for name, value in attributes.items()}
        #: The text before each child, and after the last.
        self.texts: list[list[str]] = [[]]

    def add(self, name: str, child: Node) -> None:
        self.members.setdefault(name, []).append(child)
        self.texts.append([])

    def node(self) -> Node:
        texts = ["".join(pieces).strip() for pieces in self.texts]
        if not self.members:
            return texts[0]
        node: dict[str, Node] = {name: found[0] if len(found) == 1 else found for name, found in self.members.items()}
        if any(texts):
            node["#text"] = texts[0] if len(texts) == 1 else [*texts]
        return node


def parse_xml(text: str) -> Fields:
    parser = expat.ParserCreate("utf-8")
    stack = [_Element((), {})]
    order: list[KeyPath] = []

    def start(name: str, attributes: dict[str, str]) -> None:
        if 2 * len(stack) > MAX_DEPTH:
            raise ParseError(f"nested more than {MAX_DEPTH // 2} levels deep", parser.CurrentLineNumber)
        stack.append(_Element((*stack[-1].path, name), attributes))
        order.append(stack[-1].path)

    def end(name: str) -> None:
        element = stack.pop()
        stack[-1].add(name, element.node())

    def doctype(name: str, system: str | None, public: str | None, has_subset: bool) -> None:
        if has_subset:
            raise ParseError("it declares entities or defaults, which are never expanded", parser.CurrentLineNumber)
        stack[0].add("!DOCTYPE", " ".join(filter(None, (name, public, system))))

    parser.StartElementHandler = start
    parser.EndElementHandler = end
    parser.StartDoctypeDeclHandler = doctype
    parser.CharacterDataHandler = lambda data: stack[-1].texts[-1].append(data)
    parser.SkippedEntityHandler = lambda name, _: stack[-1].texts[-1].append(f"&{name};")
    parser.ProcessingInstructionHandler = lambda target, data: stack[-1].add(f"?{target}", data)
    try:
        parser.Parse(text.encode("utf-8", "replace"), True)
    except expat.ExpatError as error:
        raise ParseError(f"not valid XML: {expat.ErrorString(error.code)}", error.lineno) from None
    return from_tree(stack[0].node(), order)
