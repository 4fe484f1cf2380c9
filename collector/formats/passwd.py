"""/etc/passwd. A field is `alice.shell`."""

from driftline.collector.formats.accounts import AccountFormat


class Passwd(AccountFormat):
    name = "passwd"
    paths = r"(?:|.*/?etc/)passwd-?"
    columns = ("password", "uid", "gid", "gecos", "home", "shell")


FORMAT = Passwd()
