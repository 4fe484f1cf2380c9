"""systemd's units, drop-ins and settings. A field is `Service.ExecStart`, and a repeated key is a list."""

import re

from driftline.collector.formats.ini import Sections
from driftline.collector.formats.lines import LineFormat
from driftline.collector.formats.spellings import Spelling, without_positions
from driftline.collector.formats.statements import LineEntry, ends_in_backslash, statements, words
from driftline.schemas.errors import ParseError
from driftline.schemas.keys import KeyPath, bare_name
from driftline.schemas.values import Node, encode

#: Keys that no other one sets or resets. An empty `OnCalendar=`, for one, resets every kind of timer.
_INDEPENDENT = words("""
    After Alias Also Before Conflicts Description Documentation Environment EnvironmentFile ExecReload ExecStart
    ExecStartPost ExecStartPre ExecStop ExecStopPost Group KillMode KillSignal LimitNOFILE Nice NoNewPrivileges
    PIDFile PartOf Persistent PrivateTmp ProtectHome ProtectSystem RemainAfterExit RequiredBy Requires Restart
    RestartSec RuntimeDirectory StateDirectory SyslogIdentifier Type UMask User WantedBy Wants WorkingDirectory
""")
#: Keys whose value is split into words, so that the spaces between them do not count.
_OF_WORDS = re.compile(
    "Exec(?:Start|Stop)(?:Pre|Post)?|ExecReload|ExecCondition|Environment|After|Before|Wants|Requires|WantedBy"
)
#: Keys of which the last line is known to win.
_SINGLE_VALUED = words("""
    Description DynamicUser Group KillMode LimitNOFILE NoNewPrivileges PrivateTmp ProtectHome ProtectSystem Restart
    RestartSec Type UMask User WorkingDirectory
""")
#: Sections of which a repeat adds to the first. Each [Route] or [Address], on the other hand, is a thing of its own.
_MERGED = words("""
    Automount Coredump Exec Files Install Journal Link Login Manager Match Mount NetDev Network Path Resolve Service
    Sleep Slice Socket Swap Time Timer Unit
""")
_IGNORED = "(ignored line)"


class Systemd(LineFormat):
    name = "systemd"
    paths = (
        r".*\.(?:service|socket|timer|mount|automount|swap|target|path|slice|network|netdev|link|nspawn)"
        r"|(?:.*/)?systemd/.*\.conf|.*\.(?:service|socket|timer)\.d/[^/]*\.conf"
    )
    separator = "="
    joins_lines = skips_cr = skips_bom = is_spelling_free = needs_sections = True

    def entries(self, text: str) -> list[LineEntry]:
        entries, sections = [], Sections()
        for statement in statements(text, "#;", joiner=" "):
            line = statement.text.strip(" \t")
            key, equals, value = (part.strip(" \t") for part in line.partition("="))
            if line.startswith("["):
                if not line.endswith("]"):
                    raise ParseError("nothing may follow a section's name", statement.line)
                entries.append(LineEntry(sections.enter(line[1:-1]), {}, statement.spot(0)))
            elif key and equals:
                spot = statement.spot(len(statement.text) - len(statement.text.partition("=")[2].lstrip(" \t")))
                exact = _exact(key, text[spot.start : spot.end])
                entries.append(LineEntry((*sections.current, key), value, spot, exact))
            else:  # systemd logs such a line, and goes on without it.
                entries.append(LineEntry((*sections.current, _IGNORED), line, statement.spot(0)))
        return entries

    def spelling(self, name: KeyPath, value: Node) -> Spelling:
        return Spelling(self.identity(without_positions(name) if name[0] in _MERGED else name))

    def is_single_valued(self, field: KeyPath) -> bool:
        return field[-1] in _SINGLE_VALUED

    def family(self, entry: LineEntry) -> str | None:
        if entry.value == {} or len(entry.name) == 1 or entry.name[-1] in _INDEPENDENT:
            return repr((entry.name[0], entry.name[-1]))
        return entry.name[0]

    def section_of(self, field: KeyPath) -> KeyPath:
        return field[:-1]

    def heading(self, section: KeyPath) -> str:
        return f"[{bare_name(section[0])}]"

    def statement(self, field: KeyPath, value: Node) -> str:
        return encode(value) if field[-1] == _IGNORED else super().statement(field, value)


def _exact(key: str, written: str) -> str:
    """A statement's value as systemd joins it: a backslash becomes a space, and the next line keeps its indent."""
    lines = (line for line in written.split("\n") if not line.lstrip(" \t").startswith(("#", ";")))
    joined = "".join(line[:-1] + " " if ends_in_backslash(line) else line for line in lines)
    value = joined.partition("=")[2].strip(" \t")
    if not _OF_WORDS.fullmatch(key):
        return value
    return value if "\\" in value else " ".join(re.findall(r"""(?:"[^"]*"?|'[^']*'?|[^ \t"'])+""", value))


FORMAT = Systemd()
