"""Unwrap the values in a Terraform baseline of an earlier release, which kept raw state's `{value, type}` pairs."""

from collections.abc import Callable

from driftline.schemas.values import Items, Node, decode


def unwrapped(items: Items, is_type: Callable[[Node], bool]) -> Items:
    """One resource's items, with `NAME.value` as `NAME` and without `NAME.type`, wherever NAME is such a pair."""
    wrappers = {name[0] for name, value in items.items() if name[1:] == ("type",) and is_type(decode(value))}
    wrappers -= {name[0] for name in items if name[1:2] not in (("type",), ("value",))}
    kept = {name: value for name, value in items.items() if name[0] not in wrappers or name[1] == "value"}
    return {(name[0], *name[2:]) if name[0] in wrappers else name: value for name, value in kept.items()}
