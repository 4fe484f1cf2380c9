"""logrotate's config. `nocompress` undoes `compress`, and a global option applies only to the logs below it."""

import re

from driftline.collector.formats.described import DescribedFormat
from driftline.collector.formats.spellings import Spelling
from driftline.collector.formats.statements import LineEntry
from driftline.schemas.keys import KeyPath
from driftline.schemas.values import Node

#: A negation, or one of the intervals, of which the last holds.
_VARIANT = re.compile(r"(not(?=ifempty)|no|(?:hourly|daily|weekly|monthly|yearly)\Z|)(.*)", re.DOTALL)


class Logrotate(DescribedFormat):
    def spelling(self, name: KeyPath, value: Node) -> Spelling:
        variant, option = _VARIANT.findall(name[-1])[0]
        return Spelling(repr((*name[:-1], option)), variant)

    def is_single_valued(self, field: KeyPath) -> bool:
        """Each global line may be meant for the logs that follow it."""
        return len(field) > 1

    def first_affected(self, field: KeyPath, value: Node, entries: list[LineEntry]) -> LineEntry | None:
        if len(field) > 1 or field == ("include",):
            return None
        return next((entry for entry in entries if entry.value == {} or entry.name == ("include",)), None)


FORMAT = Logrotate("logrotate")
