"""Read the `configuration` section of a plan."""

from collections.abc import Iterator

from driftline.collector.layouts.terraform.documents import Values
from driftline.schemas.keys import KeyPath
from driftline.schemas.nodes import as_map, as_maps, as_text, dig
from driftline.schemas.values import Node


def configured(plan: Values) -> Iterator[tuple[KeyPath, Values]]:
    """The attributes that the configuration sets to a constant, or straight to a variable of the root module."""
    stack: list[tuple[KeyPath, Values]] = [((), as_map(dig(plan, "configuration", "root_module")))]
    while stack:
        prefix, module = stack.pop()
        stack += (
            ((*prefix, "module", name), as_map(dig(call, "module")))
            for name, call in as_map(module.get("module_calls")).items()
        )
        for resource in as_maps(module.get("resources")):
            values = _constants(as_map(resource.get("expressions")), {} if prefix else as_map(plan.get("variables")))
            if resource.get("mode") == "managed":
                yield (*prefix, as_text(resource.get("type")), as_text(resource.get("name"))), values


def single_resources(plan: Values) -> Iterator[KeyPath]:
    """The resources that no count and no for_each can configure away, so that a whole plan must list them."""

    def is_single(block: Node) -> bool:
        return not as_map(block).keys() & {"count_expression", "for_each_expression"}

    def inside(module: Node, prefix: KeyPath) -> Iterator[KeyPath]:
        for resource in filter(is_single, as_maps(dig(module, "resources"))):
            if resource.get("mode") == "managed":
                yield *prefix, as_text(resource.get("type")), as_text(resource.get("name"))
        for name, call in as_map(dig(module, "module_calls")).items():
            yield from inside(dig(call, "module"), (*prefix, "module", name)) if is_single(call) else ()

    return inside(dig(plan, "configuration", "root_module"), ())


def _constants(expressions: Values, variables: Values) -> Values:
    values: Values = {}
    for name, expression in expressions.items():
        references = dig(expression, "references")
        variable = as_text(references[0]) if isinstance(references, list) and len(references) == 1 else ""
        if isinstance(expression, list):  # Nested blocks.
            values[name] = [_constants(block, variables) for block in as_maps(expression)]
        elif variable.startswith("var."):
            values[name] = dig(variables, variable.removeprefix("var."), "value")
        else:
            values[name] = dig(expression, "constant_value")
    return values
