"""apt.conf. `A::B "c";` and `A { B "c"; };` set the same option, in any case."""

from driftline.collector.formats.described import DescribedFormat
from driftline.collector.formats.spellings import Spelling, without_positions
from driftline.schemas.keys import KeyPath
from driftline.schemas.values import Node


class Apt(DescribedFormat):
    def spelling(self, name: KeyPath, value: Node) -> Spelling:
        return Spelling("::".join(without_positions(name)).lower())

    def is_single_valued(self, field: KeyPath) -> bool:
        return field[-1] != "item" and not field[-1].endswith("::") and not field[-1].startswith("#")


FORMAT = Apt("apt")
