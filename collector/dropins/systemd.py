"""A unit, or one of systemd's own settings files, with its drop-ins. The last value wins, and some keys make lists."""

import os
import re
from collections.abc import Sequence

from driftline.collector.dropins.base import SEARCHED, Setting, drop_ins, place_below
from driftline.collector.dropins.host_files import HostFiles
from driftline.collector.formats.statements import words
from driftline.collector.formats.systemd import FORMAT
from driftline.schemas.keys import KeyPath
from driftline.schemas.nodes import as_text

_UNIT = r"[^/]+\.(?:service|socket|timer|mount|automount|swap|target|path|slice)"
_FILE = re.compile(rf"(?P<folder>/systemd(?:/system|/user)?)?/(?P<name>{_UNIT}|[^/]+\.conf)(?:\.d/[^/]+\.conf)?\Z")
#: Each line adds to these, and an empty one clears them.
_LISTS = re.compile(r"""(?x)
    Exec(?:Start|Stop)(?:Pre|Post)?|ExecReload|ExecCondition|(?:Pass|Unset|Default)?Environment|EnvironmentFile
    |Listen\w+|On\w+Sec|OnCalendar|Condition\w+|Assert\w+|\w+Paths|\w+Directory(?<!WorkingDirectory)(?<!RootDirectory)
    |AmbientCapabilities|CapabilityBoundingSet|SystemCall(?:Filter|Architectures)|Restrict(?:AddressFamilies|Namespaces)
    |IPAddress(?:Allow|Deny)|DeviceAllow|SupplementaryGroups|(?:Load|Set)Credential\w*|Documentation|\w+ExitStatus
    |(?:Fallback)?(?:DNS|NTP)|Domains|Alias|Also|WantedBy|RequiredBy|Path(?:Exists|Changed|Modified)\w*
""")
#: Each line adds to these, and none clears them.
_DEPENDENCIES = words("After Before BindsTo Conflicts OnFailure PartOf Requires RequiresMountsFor Requisite Wants")


class SystemdFamily:
    format = FORMAT

    def place(self, path: str) -> str | None:
        match = _FILE.search(path)
        if match is None or not (match["folder"] or re.fullmatch(_UNIT, match["name"])):
            return None
        return place_below(path, match[0]) if match["folder"] else "/etc/systemd/system" + match[0]

    def settings(self, files: HostFiles, file: str) -> list[Setting]:
        match = _FILE.search(file)
        assert match is not None
        name, folders = match["name"], [top + match["folder"] for top in SEARCHED]
        if match["folder"] == "/systemd/system":  # What `systemctl set-property` writes comes first.
            folders = ["/etc/systemd/system.control", "/run/systemd/system.control", *folders]
        template = re.sub(r"@.+\.", "@.", name)
        candidates = (f"{folder}/{each}" for each in (name, template) for folder in folders)
        main = next((each for each in candidates if files.can_see(each) and files.exists(each)), None)
        groups = _drop_in_names(name, template)
        read = drop_ins(files, (f"{folder}/{each}.d" for group in groups for folder in folders for each in group))
        if main and (files.can_see(target := files.resolved(main)) or target == os.devnull):
            read.insert(0, main)
        return [
            Setting((entry.name[0], entry.name[-1]), as_text(entry.value), each)
            for each in read
            for entry in files.entries(each, FORMAT)
            if entry.value != {}
        ]

    def in_force(self, settings: Sequence[Setting], field: KeyPath, file: str) -> list[Setting]:
        named = [setting for setting in settings if setting.field == field]
        if not (field[-1] in _DEPENDENCIES or _LISTS.fullmatch(field[-1])):
            return named[-1:]
        # A drop-in adds to a list on purpose, so what stands before its own lines is not its business.
        first = next((index for index, setting in enumerate(named) if setting.file == file), 0)
        if field[-1] not in _DEPENDENCIES:
            first = max([first, *(index for index, setting in enumerate(named) if not setting.value)])
        return [setting for setting in named[first:] if setting.value] or named[-1:]


def _drop_in_names(name: str, template: str) -> list[list[str]]:
    """A unit also gets the drop-ins of its template and of each start of its name; and, below those, of its type."""
    if not re.fullmatch(_UNIT, name):
        return [[name]]
    stem, _, kind = template.rpartition(".")
    starts = [f"{stem[: dash.end()]}.{kind}" for dash in re.finditer("-", stem)]
    return [[name, template, *reversed(starts)], [kind]]
