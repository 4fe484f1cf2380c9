"""Files of `keyword value` lines, such as sshd_config with its Match blocks."""

import re

from driftline.collector.formats.base import Spot
from driftline.collector.formats.lines import LineFormat
from driftline.collector.formats.statements import LineEntry, Statement, statements
from driftline.schemas.errors import ParseError
from driftline.schemas.keys import KeyPath, bare_name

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


class Keywords(LineFormat):
    name = "keywords"
    paths = r"(?:.*/)?(?:sshd?_config|sshd?_config\.d/[^/]*|\.ssh/config|login\.defs|redis\.conf|chrony\.conf)"
    separator = " "
    reads_bare_words = True

    def entries(self, text: str) -> list[LineEntry]:
        lines = [_keyword_line(statement) for statement in statements(text, "#")]
        # Redis has a `port` and an `include` too. Only OpenSSH's own keywords show that this is its file.
        openssh = any(keyword.lower() in _USUAL and len(keyword) > len("loglevel") for keyword, _, _ in lines)
        spelling = dict(_USUAL) if openssh else {}
        entries = []
        block: KeyPath = ()
        for keyword, value, spot in lines:
            keyword = spelling.setdefault(keyword.lower(), keyword)
            if keyword in ("Match", "Host"):
                block = (keyword, value)
                entries.append(LineEntry(block, {}, spot))
            else:
                entries.append(LineEntry((*block, keyword), value, spot))
        return entries

    def barriers(self, entries: list[LineEntry]) -> set[KeyPath]:
        """The first value wins, so the order of blocks and the place of an include matter."""
        return {entry.name for entry in entries if entry.value == {} or entry.name[-1].lower() == "include"}

    def section_of(self, field: KeyPath) -> KeyPath:
        return field[:-1]

    def heading(self, section: KeyPath) -> str | None:
        return " ".join(map(bare_name, section)) if len(section) == 2 else None


def _keyword_line(statement: Statement) -> tuple[str, str, Spot]:
    match = _LINE.fullmatch(statement.text)
    if match is None:
        raise ParseError("expected `keyword value`", statement.line)
    words = list(_WORD.finditer(statement.text, match.start(2)))
    comment = next((index for index, word in enumerate(words) if index and word[0].startswith("#")), None)
    words = words[:comment]
    spot = statement.spot(match.start(2), words[-1].end() if words else None)
    return match[1], " ".join(word[0] for word in words), spot


FORMAT = Keywords()
