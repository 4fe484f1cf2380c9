"""/etc/group. A field is `sudo.members`, whose order does not count."""

from driftline.collector.formats.accounts import AccountFormat
from driftline.schemas.values import Node


class GroupFile(AccountFormat):
    name = "group"
    paths = r"(?:|.*/?etc/)group-?"
    columns = ("password", "gid", "members")

    def read_column(self, column: str, text: str) -> Node:
        if column == "members":
            return [*sorted(filter(None, text.split(",")))]
        return text


FORMAT = GroupFile()
