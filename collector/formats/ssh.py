"""OpenSSH's sshd_config and ssh_config, with their Match and Host blocks. The first value of a keyword wins."""

import re

from driftline.collector.formats.keyword_lines import KeywordLine, keyword_line
from driftline.collector.formats.lines import LineFormat
from driftline.collector.formats.quoting import as_one_word, as_words, unquoted
from driftline.collector.formats.statements import LineEntry, statements, words
from driftline.schemas.keys import KeyPath, bare_name

#: Keywords that take `yes` or `no`, in any case.
_SWITCHES = words("""
    AllowAgentForwarding AllowStreamLocalForwarding AllowTcpForwarding BatchMode CheckHostIP Compression
    DisableForwarding ExposeAuthInfo ForwardX11 ForwardX11Trusted GatewayPorts GSSAPIAuthentication
    GSSAPICleanupCredentials GSSAPIDelegateCredentials HashKnownHosts HostbasedAuthentication IdentitiesOnly
    IgnoreRhosts IgnoreUserKnownHosts KbdInteractiveAuthentication KerberosAuthentication PasswordAuthentication
    PermitEmptyPasswords PermitRootLogin PermitTTY PermitUserRC PrintLastLog PrintMotd PubkeyAuthentication
    StrictHostKeyChecking StrictModes TCPKeepAlive UseDNS UsePAM X11Forwarding X11UseLocalhost
""")
#: Keywords that take words, and that only their own deprecated names, which are not listed, can also set.
_OF_WORDS = words("""
    AcceptEnv AddressFamily AllowGroups AllowUsers AuthenticationMethods AuthorizedKeysCommandUser AuthorizedKeysFile
    AuthorizedPrincipalsFile Banner ChrootDirectory Ciphers ClientAliveCountMax ClientAliveInterval ConnectTimeout
    ControlMaster ControlPath ControlPersist DenyGroups DenyUsers ForwardAgent HostCertificate HostKey
    HostKeyAlgorithms HostName IdentityFile KexAlgorithms ListenAddress LoginGraceTime LogLevel MACs MaxAuthTries
    MaxSessions MaxStartups PermitListen PermitOpen PermitTunnel PermitUserEnvironment PidFile Port
    PreferredAuthentications PubkeyAcceptedAlgorithms RevokedKeys SendEnv ServerAliveCountMax ServerAliveInterval
    SyslogFacility TrustedUserCAKeys User UserKnownHostsFile X11DisplayOffset
""")
#: Keywords that take the rest of their line as it is, with its spaces and any `#`.
_OF_A_LINE = words("AuthorizedKeysCommand AuthorizedPrincipalsCommand ForceCommand Subsystem VersionAddendum")
_HAS_NO_COMMENT = re.compile(r"(?i)\w+Command|VersionAddendum")
#: Keywords that take one path or name, which may need quotes.
_OF_ONE_WORD = re.compile(
    r"(?i)Banner|ChrootDirectory|Host(?:Key|KeyAgent|KeyAlias|Certificate)|Revoked(?:Host)?Keys|TrustedUserCAKeys|User"
    r"|(?:AuthorizedPrincipals|Certificate|Identity|Moduli|Pid)File|ControlPath|IdentityAgent|XAuthLocation|\w+Provider"
)
_INDEPENDENT = _SWITCHES | _OF_WORDS | _OF_A_LINE
_BLOCKS = ("Match", "Host")
#: Keywords are read in any case. These are shown in their usual one.
USUAL = {name.lower(): name for name in (*_INDEPENDENT, *_BLOCKS, "Include", "ChallengeResponseAuthentication")}


class Ssh(LineFormat):
    name = "ssh"
    paths = r"(?:.*/)?(?:sshd?_config|sshd?_config\.d/[^/]*|\.ssh/config)"
    separator = " "
    switches = "`yes` or `no`"
    repeatable = (
        "(?i)(?:Accept|Send)Env|(?:Allow|Deny)(?:Users|Groups)|Host(?:Key|Certificate)|Include|ListenAddress|Port"
        "|Subsystem|(?:Certificate|Identity)File|(?:Dynamic|Local|Remote)Forward"
    )
    reads_bare_words = skips_cr = is_spelling_free = True

    def entries(self, text: str) -> list[LineEntry]:
        spelling, entries = dict(USUAL), []
        block: KeyPath = ()
        for statement in statements(text, "#"):
            line = keyword_line(statement)
            keyword = spelling.setdefault(line.keyword.lower(), line.keyword)
            if keyword in _BLOCKS:
                block = (keyword, line.value if _is_plain(line) else line.rest)
                entries.append(LineEntry(block, {}, line.spot))
                continue
            entry = LineEntry((*block, keyword), line.value, line.spot, _exact(keyword, line))
            if _HAS_NO_COMMENT.fullmatch(keyword) and text[line.spot.end : statement.end].strip():
                entry = entry._replace(value=line.rest, spot=line.spot._replace(end=statement.end))
            entries.append(entry)
        return entries

    def identity(self, name: KeyPath) -> str:
        return repr(name if len(name) == 2 else (*name[:-1], name[-1].lower()))

    def family(self, entry: LineEntry) -> str | None:
        return entry.name[-1] if entry.value != {} and entry.name[-1] in _INDEPENDENT else None

    def literal(self, field: KeyPath, value: str) -> str:
        return unquoted(value) if _OF_ONE_WORD.fullmatch(field[-1]) else value

    def quoted(self, field: KeyPath, value: str) -> str:
        return as_one_word(value) if _OF_ONE_WORD.fullmatch(field[-1]) else as_words(value)

    def section_of(self, field: KeyPath) -> KeyPath:
        return field[:-1]

    def heading(self, section: KeyPath) -> str | None:
        return " ".join(map(bare_name, section)) if len(section) == 2 else None


def _is_plain(line: KeywordLine) -> bool:
    """Whether a line's words are surely the ones that OpenSSH sees."""
    return "\\" not in line.rest and line.rest.count('"') % 2 == line.rest.count("'") % 2 == 0


def _exact(keyword: str, line: KeywordLine) -> str:
    if not _is_plain(line) or keyword in _OF_A_LINE or keyword.lower() not in USUAL:
        return line.rest
    value = re.sub(r'^"([\w./-]+)"$', r"\1", line.value)
    return value.lower() if keyword in _SWITCHES and value.lower() in ("yes", "no") else value


FORMAT = Ssh()
