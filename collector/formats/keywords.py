"""Files of `keyword value` lines, such as sshd_config with its Match blocks."""

import re

from driftline.collector.formats.fields import Fields, from_entries, statements
from driftline.schemas.errors import ParseError
from driftline.schemas.keys import KeyPath
from driftline.schemas.values import Node

_LINE = re.compile(r"\s*([\w.-]+)(?:\s*=\s*|\s+|$)(.*)", re.DOTALL)
_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|\S)+""")
# sshd reads keywords in any case. These are shown in their usual one, so that respelling one is no change.
_USUAL = {
    keyword.lower(): keyword
    for keyword in """
    AcceptEnv AddressFamily AllowAgentForwarding AllowGroups AllowTcpForwarding AllowUsers AuthenticationMethods
    AuthorizedKeysCommand AuthorizedKeysFile Banner ChallengeResponseAuthentication ChrootDirectory Ciphers
    ClientAliveCountMax ClientAliveInterval Compression DenyGroups DenyUsers ForceCommand GatewayPorts
    GSSAPIAuthentication Host HostbasedAuthentication HostKey HostKeyAlgorithms IgnoreRhosts Include
    KbdInteractiveAuthentication KexAlgorithms ListenAddress LoginGraceTime LogLevel MACs Match MaxAuthTries
    MaxSessions MaxStartups PasswordAuthentication PermitEmptyPasswords PermitOpen PermitRootLogin PermitTTY
    PermitTunnel PermitUserEnvironment Port PrintLastLog PrintMotd PubkeyAuthentication StrictModes Subsystem
    SyslogFacility TCPKeepAlive TrustedUserCAKeys UseDNS UsePAM X11Forwarding
    """.split()  # noqa: SIM905
}


def parse_keywords(text: str) -> Fields:
    lines = []
    for number, line in statements(text, "#"):
        if (match := _LINE.fullmatch(line)) is None:
            raise ParseError("expected `keyword value`", number)
        words = _WORD.findall(match[2])
        comment = next((index for index, word in enumerate(words) if index and word.startswith("#")), None)
        lines.append((match[1], " ".join(words[:comment])))
    # Redis has a `port` and an `include` too. Only OpenSSH's own keywords show that this is its file.
    openssh = any(keyword.lower() in _USUAL and len(keyword) > len("loglevel") for keyword, _ in lines)
    spelling = dict(_USUAL) if openssh else {}
    entries: list[tuple[KeyPath, Node]] = []
    block: KeyPath = ()
    for keyword, value in lines:
        keyword = spelling.setdefault(keyword.lower(), keyword)
        if keyword in ("Match", "Host"):
            block = (keyword, value)
            entries.append((block, {}))
        else:
            entries.append(((*block, keyword), value))
    # The first value wins, so the order of blocks and the place of an include matter.
    fields = from_entries(entries, lambda path, value: value == {} or path[-1].lower() == "include")
    filled = {path[:-1] for path, _ in entries}
    return fields._replace(fields=tuple(field for field in fields.fields if field[0] not in filled))
