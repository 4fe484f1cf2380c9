"""sysctl.conf and sysctl.d, as they are applied at boot: by the names of the files, and the last value wins."""

import fnmatch
import re
from collections.abc import Sequence

from driftline.collector.dropins.base import SEARCHED, Setting, drop_ins, place_below
from driftline.collector.dropins.host_files import HostFiles
from driftline.collector.formats.sysctl import FORMAT
from driftline.schemas.keys import KeyPath
from driftline.schemas.nodes import as_text

_MAIN = "/etc/sysctl.conf"


class SysctlFamily:
    format = FORMAT

    def place(self, path: str) -> str | None:
        match = re.search(r"/(?:sysctl\.conf|sysctl\.d/[^/]+\.conf)\Z", path)
        return match and place_below(path, match[0])

    def settings(self, files: HostFiles, file: str) -> list[Setting]:
        """systemd reads sysctl.conf where a link names it, and procps reads it last."""
        read = drop_ins(files, (f"{top}/sysctl.d" for top in SEARCHED))
        read = [_MAIN if files.resolved(each) == _MAIN else each for each in read]
        if _MAIN not in read and files.can_see(_MAIN):
            read.append(_MAIN)
        return [
            Setting((entry.name[0].removeprefix("-"), *entry.name[1:]), as_text(entry.value), each)
            for each in read
            for entry in files.entries(each, FORMAT)
            if entry.value
        ]

    def in_force(self, settings: Sequence[Setting], field: KeyPath, file: str) -> list[Setting]:
        """A glob holds only for the keys that no line names."""
        name = FORMAT.identity(field)
        named = [setting for setting in settings if FORMAT.identity(setting.field) == name]
        return (named or [each for each in settings if fnmatch.fnmatchcase(name, FORMAT.identity(each.field))])[-1:]
