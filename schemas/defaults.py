"""The list of items that the provider creates by itself."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from driftline.schemas.keys import Key, KeyPath, bare_name, prefixes
from driftline.schemas.patterns import Pattern


class Default(NamedTuple):
    pattern: Pattern
    #: None accepts any value.
    value: str | None
    line: int
    #: It comes from a preset, so evidence that a person set the value overrules it.
    is_preset: bool = False


class Defaults:
    def __init__(self, entries: Iterable[Default] = ()) -> None:
        self._by_stem: dict[KeyPath, list[Default]] = {}
        for entry in entries:
            self._by_stem.setdefault(entry.pattern.stem, []).append(entry)
        self._longest = max(map(len, self._by_stem), default=0)

    def matching(self, key: Key) -> Iterator[Default]:
        for stem in prefixes(tuple(map(bare_name, (key.resource + key.attribute)[: self._longest]))):
            for entry in self._by_stem.get(stem, ()):
                stem_is_proof = entry.pattern.is_literal and not entry.pattern.covers_fields
                if stem_is_proof or entry.pattern.matches(key):
                    yield entry
