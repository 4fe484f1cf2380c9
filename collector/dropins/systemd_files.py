"""The files that systemd reads for a unit, or for one of its own settings files, in the order in which it does."""

import os
import re
from collections.abc import Iterator

from driftline.collector.dropins.base import SEARCHED, drop_ins
from driftline.collector.dropins.host_files import MOST_LINKS, HostFiles

UNIT = r"[^/]+\.(?:service|socket|timer|mount|automount|swap|target|path|slice)"

#: Where the system's units are looked for. What `systemctl set-property` writes comes first.
_SYSTEM_FOLDERS = (
    "/etc/systemd/system.control",
    "/run/systemd/system.control",
    "/run/systemd/transient",
    "/run/systemd/generator.early",
    "/etc/systemd/system",
    "/etc/systemd/system.attached",
    "/run/systemd/system",
    "/run/systemd/system.attached",
    "/run/systemd/generator",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
    "/run/systemd/generator.late",
)


def files_read(files: HostFiles, folder: str, name: str) -> list[str]:
    """The main file and the drop-ins of a name. `folder` is the end of the path at which it is looked for."""
    searched = _SYSTEM_FOLDERS if folder == "/systemd/system" else tuple(top + folder for top in SEARCHED)
    folders = [place for place in searched if files.can_see(f"{place}/")]
    if re.fullmatch(UNIT, name):
        name, *aliases = _names(_aliases(files, folders, searched), name)
        groups = [*(list(_wider_names(each)) for each in (name, *aliases)), [name.rpartition(".")[2]]]
    else:
        groups = [[name]]
    read = drop_ins(files, (f"{place}/{each}.d" for group in groups for place in folders for each in group))
    main = next(
        filter(files.exists, (f"{place}/{each}" for each in (name, _template(name)) for place in folders)), None
    )
    if main and (files.can_see(target := files.resolved(main)) or target == os.devnull):
        read.insert(0, main)
    return read


def _aliases(files: HostFiles, folders: list[str], searched: tuple[str, ...]) -> dict[str, str]:
    """For each name that is a link to another unit, that unit's name. Of two entries of a name, the first counts."""
    entries: dict[str, str | None] = {}
    for folder in reversed(folders):
        entries |= files.link_targets(folder)
    return {
        name: os.path.basename(target)
        for name, target in entries.items()
        if target and os.path.dirname(target) in searched and os.path.basename(target) != name
    }


def _names(aliases: dict[str, str], name: str) -> list[str]:
    """All the names of a unit, with its own first. An alias of a template is an alias of each instance."""
    own, instance = _own_name(aliases, name), _instance(name)
    candidates = {_with_instance(alias, instance) for alias in aliases}
    return [own, *sorted(each for each in candidates - {own} if _own_name(aliases, each) == own)]


def _own_name(aliases: dict[str, str], name: str) -> str:
    for _ in range(MOST_LINKS):
        if target := aliases.get(name) or aliases.get(_template(name)):
            name = _with_instance(target, _instance(name))
    return name


def _wider_names(name: str) -> Iterator[str]:
    """A unit also gets the drop-ins of its template, and of each start of its name that ends in a dash."""
    yield name
    if _instance(name):
        yield from _wider_names(_template(name))
    stem, _, kind = name.rpartition(".")
    start, dash, _ = stem.partition("@")[0].removesuffix("-").rpartition("-")
    if start and dash:
        yield from _wider_names(f"{start}-@{_instance(name)}.{kind}" if _instance(name) else f"{start}-.{kind}")


def _instance(name: str) -> str:
    return name.rpartition(".")[0].partition("@")[2]


def _template(name: str) -> str:
    return re.sub(r"@.+\.", "@.", name)


def _with_instance(name: str, instance: str) -> str:
    return name.replace("@.", f"@{instance}.")
