"""sshd_config with all that it includes. The first value wins, but one under `Match all` wins over the global ones."""

import os
import re
from collections.abc import Iterator, Sequence

from driftline.collector.dropins.base import Setting
from driftline.collector.dropins.host_files import HostFiles
from driftline.collector.formats.ssh import FORMAT
from driftline.collector.formats.statements import words
from driftline.schemas.errors import Unreadable
from driftline.schemas.keys import KeyPath
from driftline.schemas.nodes import as_text

_MAIN = "/etc/ssh/sshd_config"
_DEEPEST_INCLUDE = 16
_ALL = "Match all"
#: Each line adds to these.
_LISTS = words(
    "acceptenv allowgroups allowusers denygroups denyusers hostcertificate hostkey listenaddress port subsystem"
)
_OLD_NAMES = {
    "challengeresponseauthentication": "kbdinteractiveauthentication",
    "skeyauthentication": "kbdinteractiveauthentication",
    "dsaauthentication": "pubkeyauthentication",
    "keepalive": "tcpkeepalive",
    "pubkeyacceptedkeytypes": "pubkeyacceptedalgorithms",
    "hostbasedacceptedkeytypes": "hostbasedacceptedalgorithms",
}


class SshdFamily:
    format = FORMAT

    def place(self, path: str) -> str | None:
        match = re.search(r"/sshd_config(?:\.d/[^/]+)?\Z", path)
        return match and "/etc/ssh" + match[0]

    def settings(self, files: HostFiles, file: str) -> list[Setting]:
        return list(_read(files, _MAIN if files.exists(_MAIN) else file, (), 0))

    def in_force(self, settings: Sequence[Setting], field: KeyPath, file: str) -> list[Setting]:
        keyword, block = _keyword(field), field[:-1]
        named = [setting for setting in settings if _keyword(setting.field) == keyword]
        if block and not _is_for_all(block):
            own = [setting for setting in named if setting.field[:-1] == block]
            found = own and [setting for setting in named if setting in own or setting.block]
        else:
            found = [setting for setting in named if setting.block] or [s for s in named if len(s.field) == 1]
        return found if keyword in _LISTS else found[:1]


def _read(files: HostFiles, file: str, outer: KeyPath, depth: int) -> Iterator[Setting]:
    """`outer` is the block in which the file is included."""
    if depth > _DEEPEST_INCLUDE:
        raise Unreadable("its files include each other")
    for entry in files.entries(file, FORMAT):
        *block, keyword = entry.name
        if entry.value == {}:
            continue
        is_inner = block and (not outer or _is_for_all(outer))
        inside = tuple(block) if is_inner else outer if not block or _is_for_all(block) else (*outer, *block)
        if keyword == "Include":
            for pattern in re.findall(r'"[^"]*"|\S+', as_text(entry.value)):
                for included in files.matching(os.path.join("/etc/ssh", pattern.strip('"'))):
                    yield from _read(files, included, inside, depth + 1)
        else:
            yield Setting((*inside, keyword), as_text(entry.value), file, _ALL if _is_for_all(inside) else "")


def _is_for_all(block: Sequence[str]) -> bool:
    return " ".join(block).lower() == _ALL.lower()


def _keyword(field: KeyPath) -> str:
    return _OLD_NAMES.get(field[-1].lower(), field[-1].lower())
