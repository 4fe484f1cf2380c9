"""The files in /etc/default and /etc/sysconfig. A shell may read one, or systemd, or the service itself."""

from driftline.collector.formats.env import Env


class Sysconfig(Env):
    paths = r"(?:.*/)?(?:default|sysconfig)/[^/.]*"
    is_reader_known = False


FORMAT = Sysconfig()
