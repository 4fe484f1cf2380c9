"""Load the presets that ship with the package."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any

import msgspec

from driftline.schemas.config import Preset, Target
from driftline.schemas.layouts import KUBERNETES, TERRAFORM, Layout


@cache
def preset_data(name: str) -> dict[str, Any]:
    return tomllib.loads(files("driftline.schemas").joinpath("presets", f"{name}.toml").read_text(encoding="utf-8"))


def presets_of(layout: Layout, target: Target) -> dict[str, Preset]:
    names = [layout.name if layout in (TERRAFORM, KUBERNETES) else None, target.preset]
    return {name: msgspec.convert(preset_data(name), Preset) for name in names if name}
