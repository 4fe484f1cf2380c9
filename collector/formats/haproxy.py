"""HAProxy's config. `no option NAME` undoes `option NAME`."""

from driftline.collector.formats.described import DescribedFormat
from driftline.collector.formats.spellings import Spelling
from driftline.schemas.keys import KeyPath
from driftline.schemas.values import Node


class Haproxy(DescribedFormat):
    def spellings(self, name: KeyPath, value: Node) -> list[Spelling]:
        if name[-1] == "no" and isinstance(value, str):
            return [Spelling(self.identity((*name[:-1], *value.split()[:2])), "no")]
        return super().spellings(name, value)


FORMAT = Haproxy("haproxy")
