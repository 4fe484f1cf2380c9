"""A unit, or one of systemd's own settings files, with its drop-ins. The last value wins, and some keys make lists."""

import re
from collections.abc import Sequence

from driftline.collector.dropins.base import Setting, place_below
from driftline.collector.dropins.host_files import HostFiles
from driftline.collector.dropins.systemd_files import UNIT, files_read
from driftline.collector.formats.statements import words
from driftline.collector.formats.systemd import FORMAT
from driftline.schemas.keys import KeyPath
from driftline.schemas.nodes import as_text

_FILE = re.compile(rf"(?P<folder>/systemd(?:/system|/user)?)?/(?P<name>{UNIT}|[^/]+\.conf)(?:\.d/[^/]+\.conf)?\Z")
#: Each line adds to these, and an empty one clears them.
_LISTS = re.compile(r"""(?x)
    Exec(?:Start|Stop)(?:Pre|Post)?|ExecReload|ExecCondition|(?:Pass|Unset|Default|Manager)?Environment|EnvironmentFile
    |\w+Paths|(?:Runtime|State|Cache|Logs|Configuration)Directory|ExecSearchPath|TemporaryFileSystem
    |MountImages|Extension(?:Images|Directories)|AmbientCapabilities|CapabilityBoundingSet|SecureBits|CoredumpFilter
    |SystemCall(?:Filter|Architectures|Log)|Restrict(?:AddressFamilies|Namespaces|FileSystems|NetworkInterfaces)
    |(?:IPAddress|SocketBind)(?:Allow|Deny)|IP(?:In|E)gressFilterPath|BPFProgram|DeviceAllow|DisableControllers
    |IO(?:Read|Write)(?:Bandwidth|IOPS)Max|(?:Block)?IODevice\w+|BlockIO(?:Read|Write)Bandwidth|CPUAffinity
    |(?:Startup)?Allowed(?:CPUs|MemoryNodes)|SupplementaryGroups|ImportCredential|OpenFile|Log(?:ExtraFields|FilterPatterns)
    |Delegate|NUMAMask|RootImageOptions
    |Documentation|\w+ExitStatus|Symlinks|(?:Fallback)?(?:DNS|NTP)|Domains|Alias|Also|WantedBy|RequiredBy|UpheldBy
""")
#: Keys that add to one list together, so that an empty line of any of them clears them all.
_KIN = [
    re.compile(kin)
    for kin in (
        r"On\w+Sec|OnCalendar",
        r"Listen\w+",
        r"Path(?:Exists|ExistsGlob|Changed|Modified)|DirectoryNotEmpty",
        r"Condition\w+",
        r"Assert\w+",
        r"Bind(?:ReadOnly)?Paths",
        r"StandardInput(?:Text|Data)",
        r"SetCredential(?:Encrypted)?",
        r"LoadCredential(?:Encrypted)?",
    )
]
#: Each line adds to these, and none clears them.
_DEPENDENCIES = words("""
    After Before BindsTo Conflicts JoinsNamespaceOf OnFailure OnSuccess PartOf PropagatesReloadTo PropagatesStopTo
    ReloadPropagatedFrom Requires RequiresMountsFor Requisite Sockets StopPropagatedFrom Upholds Wants WantsMountsFor
""")
_OLD_NAMES = {
    "BindTo": "BindsTo",
    "DefaultStartLimitInterval": "DefaultStartLimitIntervalSec",
    "InaccessibleDirectories": "InaccessiblePaths",
    "PropagateReloadFrom": "ReloadPropagatedFrom",
    "PropagateReloadTo": "PropagatesReloadTo",
    "RateLimitInterval": "RateLimitIntervalSec",
    "ReadOnlyDirectories": "ReadOnlyPaths",
    "ReadWriteDirectories": "ReadWritePaths",
    "RequiresOverridable": "Requires",
    "RequisiteOverridable": "Requisite",
    "StartLimitInterval": "StartLimitIntervalSec",
}
#: These belong in [Unit], and are still read in [Service].
_MOVED = words("FailureAction RebootArgument StartLimitAction StartLimitBurst StartLimitInterval")
#: Of these the first line wins.
_TRIGGERED_UNITS = (("Timer", "Unit"), ("Path", "Unit"))
_BOTH_TIMEOUTS = ("Service", "TimeoutSec")
_TIMEOUTS = (("Service", "TimeoutStartSec"), ("Service", "TimeoutStopSec"))


class SystemdFamily:
    format = FORMAT

    def place(self, path: str) -> str | None:
        match = _FILE.search(path)
        if match is None or not (match["folder"] or re.fullmatch(UNIT, match["name"])):
            return None
        return place_below(path, match[0]) if match["folder"] else "/etc/systemd/system" + match[0]

    def settings(self, files: HostFiles, file: str) -> list[Setting]:
        match = _FILE.search(file)
        assert match is not None
        return [
            Setting((entry.name[0], entry.name[-1]), as_text(entry.value), each)
            for each in files_read(files, match["folder"], match["name"])
            for entry in files.entries(each, FORMAT)
            if entry.value != {}
        ]

    def in_force(self, settings: Sequence[Setting], field: KeyPath, file: str) -> list[Setting]:
        usual = _usual(field)
        if usual == _BOTH_TIMEOUTS:
            return _of_both_timeouts(settings)
        kin = next((each for each in _KIN if each.fullmatch(usual[-1])), None)
        named = [_described(setting, field) for setting in settings if _changes(setting, usual, kin)]
        if usual in _TRIGGERED_UNITS:
            return named[:1]
        if not (kin or usual[-1] in _DEPENDENCIES or _LISTS.fullmatch(usual[-1])):
            return named[-1:]
        # A drop-in adds to a list on purpose, so what stands before its own lines is not its business.
        first = next((at for at, each in enumerate(named) if each.file == file and not each.through), 0)
        if usual[-1] not in _DEPENDENCIES:
            first = max([first, *(at for at, setting in enumerate(named) if not setting.value)])
        if added := [setting for setting in named[first:] if setting.value]:
            return added
        # Its own list may be empty already, or may never have been set, when a line of its kin clears it.
        cleared = [setting for setting in named if _usual(setting.field) == usual][-1:]
        return named[-1:] if any(setting.value for setting in cleared) else cleared

    def meaning(self, field: KeyPath, values: Sequence[str]) -> list[str]:
        return list(values)


def _usual(field: KeyPath) -> KeyPath:
    """The field that systemd takes another name for."""
    section = "Unit" if field[0] == "Service" and field[-1] in _MOVED else field[0]
    return section, _OLD_NAMES.get(field[-1], field[-1])


def _changes(setting: Setting, field: KeyPath, kin: re.Pattern[str] | None) -> bool:
    usual = _usual(setting.field)
    if usual == field or (usual == _BOTH_TIMEOUTS and field in _TIMEOUTS):
        return True
    return kin is not None and not setting.value and usual[0] == field[0] and kin.fullmatch(usual[-1]) is not None


def _described(setting: Setting, asked: KeyPath) -> Setting:
    return setting if setting.field == asked else setting._replace(through=f"{setting.field[-1]}=")


def _of_both_timeouts(settings: Sequence[Setting]) -> list[Setting]:
    """`TimeoutSec` sets two values, and a later line may change either."""
    if all(setting.field != _BOTH_TIMEOUTS for setting in settings):
        return []
    winners = ([each for each in settings if each.field in (_BOTH_TIMEOUTS, timeout)][-1] for timeout in _TIMEOUTS)
    return list({winner.value: _described(winner, _BOTH_TIMEOUTS) for winner in winners}.values())
