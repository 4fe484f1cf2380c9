"""apt.conf. `A::B "c";` and `A { B "c"; };` set the same option, in any case."""

from driftline.collector.formats.described import DescribedFormat
from driftline.collector.formats.spellings import Spelling, without_positions
from driftline.schemas.keys import KeyPath
from driftline.schemas.values import Node


class Apt(DescribedFormat):
    def spellings(self, name: KeyPath, value: Node) -> list[Spelling]:
        return [Spelling("::".join(without_positions(name)).lower())]


FORMAT = Apt("apt")
