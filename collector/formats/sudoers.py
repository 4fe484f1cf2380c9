"""sudoers. `Defaults !name` undoes `Defaults name`, and one line may hold a list of such options."""

import re

from driftline.collector.formats.described import DescribedFormat
from driftline.collector.formats.spellings import Spelling
from driftline.schemas.keys import KeyPath
from driftline.schemas.values import Node

_LISTED_OPTION = re.compile(r'(!*)\s*(\w+)\s*((?:"[^"]*"|\\.|[^,])*)')


class Sudoers(DescribedFormat):
    def spellings(self, name: KeyPath, value: Node) -> list[Spelling]:
        if name[0].startswith("Defaults") and len(name) == 1 and isinstance(value, str):
            options = _LISTED_OPTION.findall(value)
            return [Spelling(repr((*name, option)), negation + rest) for negation, option, rest in options]
        if name[0].startswith("Defaults") and len(name) == 2:
            option = name[1].lstrip("!")
            return [Spelling(repr((name[0], option)), name[1].removesuffix(option))]
        return super().spellings(name, value)


FORMAT = Sudoers("sudoers")
