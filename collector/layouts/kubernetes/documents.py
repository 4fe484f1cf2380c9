"""Read the objects of a text as kubectl does."""

import re
from collections.abc import Iterator
from contextlib import suppress

from driftline.collector.formats import json, yaml
from driftline.schemas.errors import ParseError
from driftline.schemas.nodes import Bare, as_map, as_maps, as_text, dig
from driftline.schemas.values import Node

Object = dict[str, Node]

_BOOLEANS = {word: "true" for plain in ("y", "yes", "on", "true") for word in (plain, plain.title(), plain.upper())}
_BOOLEANS |= {word: "false" for plain in ("n", "no", "off", "false") for word in (plain, plain.title(), plain.upper())}


def objects_in(text: str) -> Iterator[Object]:
    stack = [resolved(node) for node in reversed(_documents(text))]
    while stack:
        node = stack.pop()
        found = as_map(node)
        if isinstance(node, list):
            stack += reversed(node)
        elif as_text(found.get("kind")).endswith("List") and "items" in found:
            # The API leaves the kind out of the items of a typed list.
            implied = {"apiVersion": found.get("apiVersion"), "kind": as_text(found["kind"]).removesuffix("List")}
            stack += (implied | item for item in reversed(as_maps(found["items"])))
            if dig(found, "metadata", "continue"):
                raise ParseError("this is only one page of a list")
        elif "items" in found and "kind" not in found:
            raise ParseError("the list is cut short: it has no `kind` after its items")
        elif found.get("kind") == "Status":
            raise ParseError(f"the API server answered with an error ({as_text(found.get('reason'))[:40]})")
        elif (
            as_text(found.get("apiVersion")) and as_text(found.get("kind")) and as_text(dig(found, "metadata", "name"))
        ):
            yield found
        elif found.get("kind") != "Kustomization" and not dig(found, "metadata", "generateName"):
            raise ParseError("not recognised as a Kubernetes object: it needs apiVersion, kind and metadata.name")


def _documents(text: str) -> list[Node]:
    return [json.load(text, bare=Bare)] if text.lstrip().startswith(("{", "[")) else yaml.load_all(text, Bare)


def resolved(node: Node) -> Node:
    """A node whose numbers and booleans are spelled as the server spells them: 0400 is 256, and `no` is false."""
    if isinstance(node, dict):
        return {
            name if type(name) is str else _scalar(name): member if type(member) is str else resolved(member)
            for name, member in node.items()
        }
    if isinstance(node, list):
        return [resolved(element) for element in node]
    return node and _scalar(node)


def _scalar(text: str) -> str:
    if not isinstance(text, Bare):
        return text
    digits = text.replace("_", "")
    with suppress(ValueError):
        return str(int(digits, 8 if re.fullmatch(r"[-+]?0[0-7]+", digits) else 0))
    with suppress(ValueError, OverflowError):
        number = float(digits)
        return str(int(number)) if number.is_integer() else repr(number)
    return _BOOLEANS.get(text, str(text))
