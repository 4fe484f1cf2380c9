"""sudoers. `Defaults !name` undoes `Defaults name`, and one line may hold a list of such options."""

import re
from itertools import chain

from driftline.collector.formats.described import DescribedFormat
from driftline.collector.formats.spellings import Spelling
from driftline.collector.formats.statements import SET, LineEntry
from driftline.schemas.keys import KeyPath
from driftline.schemas.values import Node, encode

_ELEMENT = re.compile(r'(?:"[^"]*"|\\.|[^,])+', re.DOTALL)
_OPTION = re.compile(r"\s*(!*)\s*(\w*)\s*([-+]?=|)\s*(.*)", re.DOTALL)


class Sudoers(DescribedFormat):
    def spelling(self, name: KeyPath, value: Node) -> Spelling:
        if not self.is_single_valued(name):
            return super().spelling(name, value)
        option = name[1].lstrip("!")
        return Spelling(repr((name[0], option)), name[1].removesuffix(option))

    def is_single_valued(self, field: KeyPath) -> bool:
        return field[0].startswith("Defaults") and len(field) == 2

    def entries_by_field(self, entries: list[LineEntry]) -> dict[KeyPath, list[LineEntry]]:
        """If single options are declared, each option of a list is a field."""
        declared = {field[0] for field in self._declared if len(field) > 1 and field[0].startswith("Defaults")}
        options = (_options_of(entry) if entry.name[0] in declared else [entry] for entry in entries)
        return super().entries_by_field(list(chain.from_iterable(options)))


def _options_of(line: LineEntry) -> list[LineEntry]:
    """The grammar reads `Defaults a=1, b` as `a` with the value `1, b`, and `Defaults a, b` as one value."""
    elements = _ELEMENT.findall(encode(line.value))
    if len(elements) < 2:
        return [line]
    options = []
    if len(line.name) > 1:
        options.append((line.name, elements.pop(0).strip()))
    for element in elements:
        negation, option, operator, value = _OPTION.findall(element)[0]
        name = (line.name[0], negation + option, *([operator] if operator in ("+=", "-=") else []))
        options.append((name, value.strip() if operator else SET))
    return [line._replace(name=name, value=value, is_shared=True) for name, value in options]


FORMAT = Sudoers("sudoers")
