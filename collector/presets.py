"""Load the presets that ship with the package."""

import tomllib
from functools import cache
from importlib.resources import files

import msgspec

from driftline.schemas.config import Preset


@cache
def load_preset(name: str) -> Preset:
    text = files("driftline.schemas").joinpath("presets", f"{name}.toml").read_text(encoding="utf-8")
    return msgspec.convert(tomllib.loads(text), Preset)
