"""sshd_config with all that it includes. The first value wins, but one in a `Match` block wins over the global ones."""

import os
import re
from collections.abc import Iterator, Sequence

from driftline.collector.dropins.base import Setting
from driftline.collector.dropins.host_files import HostFiles
from driftline.collector.dropins.sshd_match import Connections, Reach, arguments, criteria_of, named_connections, reach
from driftline.collector.formats.ssh import FORMAT
from driftline.collector.formats.statements import words
from driftline.schemas.errors import Unreadable
from driftline.schemas.keys import KeyPath, bare_name
from driftline.schemas.nodes import as_text

_MAIN = "/etc/ssh/sshd_config"
_DEEPEST_INCLUDE = 16
#: Each line adds to these.
_LISTS = words(
    "acceptenv allowgroups allowusers denygroups denyusers hostcertificate hostkey listenaddress port subsystem"
)
#: Of these the last line wins in some releases of OpenSSH, and the first in others.
_FIRST_OR_LAST = words("ipqos maxstartups persourcemaxstartups persourcenetblocksize streamlocalbindmask")
#: These hold for the whole server. Only `Match all` may hold one, and gives it no precedence.
_GLOBAL = words("""
    addressfamily ciphers compression debianbanner fingerprinthash gssapicleanupcredentials gssapikexalgorithms
    gssapikeyexchange gssapistorecredentialsonrekey gssapistrictacceptorcheck hostcertificate hostkey hostkeyagent
    hostkeyalgorithms ignoreuserknownhosts kerberosorlocalpasswd kerberosticketcleanup kexalgorithms listenaddress
    logingracetime macs maxstartups modulifile permituserenvironment persourcemaxstartups persourcenetblocksize pidfile
    port printlastlog printmotd securitykeyprovider strictmodes syslogfacility tcpkeepalive usedns usepam
    versionaddendum xauthlocation
""")
#: These take several words, so that quotes around a space change their meaning.
_OF_WORDS = _LISTS - {"hostkey", "hostcertificate"} | words(
    "authenticationmethods authorizedkeysfile channeltimeout ipqos logverbose permitlisten permitopen rekeylimit setenv"
)
#: These take the rest of their line as it is.
_OF_A_LINE = words("authorizedkeyscommand authorizedprincipalscommand forcecommand versionaddendum")
_OLD_NAMES = {
    "challengeresponseauthentication": "kbdinteractiveauthentication",
    "skeyauthentication": "kbdinteractiveauthentication",
    "dsaauthentication": "pubkeyauthentication",
    "gssapicleanupcreds": "gssapicleanupcredentials",
    "hostdsakey": "hostkey",
    "keepalive": "tcpkeepalive",
    "pubkeyacceptedkeytypes": "pubkeyacceptedalgorithms",
    "hostbasedacceptedkeytypes": "hostbasedacceptedalgorithms",
}
#: The values that are read in any case, each with its usual spelling.
_CHOICES = {"yes": "yes", "no": "no", "prohibit-password": "prohibit-password", "without-password": "prohibit-password"}


class SshdFamily:
    format = FORMAT

    def place(self, path: str) -> str | None:
        match = re.search(r"/sshd_config(?:\.d/[^/]+)?\Z", path)
        return match and "/etc/ssh" + match[0]

    def settings(self, files: HostFiles, file: str) -> list[Setting]:
        return list(_read(files, _MAIN if files.exists(_MAIN) else file, (), 0))

    def in_force(self, settings: Sequence[Setting], field: KeyPath, file: str) -> list[Setting]:
        keyword = _keyword(field)
        named = [_described(setting, field) for setting in settings if _keyword(setting.field) == keyword]
        if asked := criteria_of(_blocks(field)):
            own = [setting for setting in named if criteria_of(_blocks(setting.field)) == asked]
            connections = named_connections(asked)
            rivals = [each for each in named if each in own or _reach(each, connections) is Reach.ALL]
            return self._chosen(keyword, rivals) if own else []
        if keyword in _GLOBAL:
            return self._chosen(keyword, [setting for setting in named if not criteria_of(_blocks(setting.field))])
        connections = _all_connections(settings, keyword)
        for_all = [setting for setting in named if _reach(setting, connections) is Reach.ALL]
        winners = self._chosen(keyword, for_all or [setting for setting in named if len(setting.field) == 1])
        if not winners:
            return []
        if for_all and keyword not in _LISTS:
            named = named[: named.index(for_all[0])]
        meant = [self.meaning(field, [setting.value]) for setting in winners]
        for_most = [
            setting._replace(is_partial=True)
            for setting in named
            if _reach(setting, connections) is Reach.MOST and self.meaning(field, [setting.value]) not in meant
        ]
        return for_most + winners

    def _chosen(self, keyword: str, rivals: list[Setting]) -> list[Setting]:
        if keyword in _LISTS:
            return rivals
        if keyword in _FIRST_OR_LAST and rivals and rivals[0].value != rivals[-1].value:
            return [rivals[0], rivals[-1]]
        return rivals[:1]

    def meaning(self, field: KeyPath, values: Sequence[str]) -> list[str]:
        keyword = _keyword(field)
        if keyword in _OF_A_LINE:
            return list(values)
        if keyword in _OF_WORDS:
            return [word for value in values for word in arguments(value)]
        unquoted = (" ".join(arguments(value)) for value in values)
        return [_CHOICES.get(value.lower(), value) for value in unquoted]


def _read(files: HostFiles, file: str, outer: KeyPath, depth: int) -> Iterator[Setting]:
    """`outer` holds the blocks in which the file is included."""
    if depth > _DEEPEST_INCLUDE:
        raise Unreadable("its files include each other")
    for entry in files.entries(file, FORMAT):
        if entry.value == {}:
            continue
        field = (*outer, *entry.name)
        if field[-1] == "Include":
            for pattern in arguments(as_text(entry.value)):
                for included in files.matching(os.path.join("/etc/ssh", pattern)):
                    yield from _read(files, included, field[:-1], depth + 1)
        else:
            yield Setting(field, as_text(entry.value), file)


def _described(setting: Setting, asked: KeyPath) -> Setting:
    """A setting with what tells it from a line of the field that is asked for: another block, or another name."""
    blocks = _blocks(setting.field)
    if blocks and blocks != _blocks(asked):
        return setting._replace(through=" ".join(blocks))
    if setting.field[-1].lower() != asked[-1].lower():
        return setting._replace(through=setting.field[-1])
    return setting


def _reach(setting: Setting, connections: Connections) -> Reach | None:
    """How far a setting's block reaches. None if it stands in no block."""
    blocks = _blocks(setting.field)
    return reach(criteria_of(blocks), connections) if blocks else None


def _all_connections(settings: Sequence[Setting], keyword: str) -> Connections:
    """What is known of all the connections that a keyword applies to."""
    ports = [word for each in settings if _keyword(each.field) == "port" for word in arguments(each.value)] or ["22"]
    for setting in settings:
        if _keyword(setting.field) == "listenaddress":
            ports += re.findall(r"^(?:\[.*\]|[^:]*):([0-9]+)(?: |$)", " ".join(arguments(setting.value)))
    if keyword == "permitrootlogin":
        return {"localport": ports, "user": ["root"], "group": ["root"]}
    return {"localport": ports}


def _blocks(field: KeyPath) -> KeyPath:
    return tuple(map(bare_name, field[:-1]))


def _keyword(field: KeyPath) -> str:
    return _OLD_NAMES.get(field[-1].lower(), field[-1].lower())
