"""A baseline: the actual state as it once was, sealed, kept in the state directory as a target's record."""

import os

import msgspec

from driftline.schemas.errors import DriftlineError
from driftline.schemas.keys import (
    Key,
    parse_path,
    parse_resource,
    parse_suffix,
    show_path,
    show_resource,
    show_suffix,
)
from driftline.schemas.layouts import LAYOUTS, Layout, LayoutName
from driftline.schemas.observation import Reading
from driftline.statedir.writing import store_file
from driftline.system.files import read_bytes

FORMAT = 1
_MAX_BYTES = 4 << 30


class _Header(msgspec.Struct):
    format: int


class _Baseline(_Header):
    layout: LayoutName
    resources: dict[str, dict[str, str]]
    marked: list[tuple[str, str]]
    blind: dict[str, str]


def save(path: str, layout: Layout, reading: Reading) -> None:
    style = layout.style
    baseline = _Baseline(
        FORMAT,
        layout.name,
        {
            show_resource(style, resource): {show_suffix(style, name): value for name, value in items.items()}
            for resource, items in reading.resources.items()
        },
        sorted((show_resource(style, key.resource), show_suffix(style, key.attribute)) for key in reading.marked),
        {show_path(scope): cause for scope, cause in reading.blind.items()},
    )
    store_file(path, msgspec.json.encode(baseline))


def load(path: str, layout: Layout) -> Reading:
    if not os.path.lexists(path):
        raise DriftlineError("there is no record: name one with --record, or take a baseline with `driftline baseline`")
    data = read_bytes(path, _MAX_BYTES)
    try:
        if msgspec.json.decode(data, type=_Header).format > FORMAT:
            raise DriftlineError(f"{path} was written by a newer release of Driftline: upgrade to read it")
        baseline = msgspec.json.decode(data, type=_Baseline)
    except msgspec.DecodeError:
        raise DriftlineError(f"{path} is damaged: restore it from a backup, or take a new baseline") from None
    if LAYOUTS[baseline.layout] != layout:
        raise DriftlineError(f"the baseline was taken in the {baseline.layout} layout, not in {layout.name}")
    style = layout.style
    return Reading(
        scopes=[()],
        resources={
            parse_resource(style, resource): dict(zip(map(parse_suffix, items), items.values(), strict=True))
            for resource, items in baseline.resources.items()
        },
        marked={Key(parse_resource(style, resource), parse_suffix(suffix)) for resource, suffix in baseline.marked},
        blind={parse_path(scope): cause for scope, cause in baseline.blind.items()},
    )
