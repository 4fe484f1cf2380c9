"""HAProxy's config. `no option NAME` undoes `option NAME`."""

from driftline.collector.formats.described import DescribedFormat
from driftline.collector.formats.spellings import Spelling
from driftline.schemas.keys import KeyPath
from driftline.schemas.values import Node


class Haproxy(DescribedFormat):
    def spelling(self, name: KeyPath, value: Node) -> Spelling:
        if name[-1] == "no" and isinstance(value, str):
            return Spelling(self.identity((*name[:-1], *value.split()[:2])), "no")
        return super().spelling(name, value)

    def is_single_valued(self, field: KeyPath) -> bool:
        return field[-2:-1] == ("option",)


FORMAT = Haproxy("haproxy")
