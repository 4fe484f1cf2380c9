"""anacron's table of jobs, in which a variable applies only to the jobs below it."""

from driftline.collector.formats.described import DescribedFormat
from driftline.collector.formats.statements import LineEntry
from driftline.schemas.keys import KeyPath
from driftline.schemas.values import Node, decode


class JobTable(DescribedFormat):
    """A job is a line of columns. Any other line is a variable."""

    def first_affected(self, field: KeyPath, value: Node, entries: list[LineEntry]) -> LineEntry | None:
        if len(field) > 1 or not isinstance(value, str) or isinstance(decode(value), dict):
            return None
        return next((entry for entry in entries if isinstance(entry.value, dict)), None)


FORMAT = JobTable("anacrontab")
