"""/etc/gshadow. A field is `sudo.members`, whose order does not count."""

from driftline.collector.formats.shadow import Shadow


class GroupShadow(Shadow):
    name = "gshadow"
    paths = r"(?:|.*/?etc/)gshadow-?"
    columns = ("password", "admins", "members")


FORMAT = GroupShadow()
