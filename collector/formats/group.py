"""/etc/group. A field is `sudo.members`, whose order does not count."""

from driftline.collector.formats.accounts import AccountFormat


class GroupFile(AccountFormat):
    name = "group"
    paths = r"(?:|.*/?etc/)group-?"
    columns = ("password", "gid", "members")


FORMAT = GroupFile()
