"""The option files of MySQL and MariaDB. A field is `mysqld.port`."""

import re

from driftline.collector.formats.ini import Ini
from driftline.collector.formats.quoting import double_quoted, is_quoted, unquoted
from driftline.collector.formats.spellings import Spelling, without_positions
from driftline.collector.formats.statements import LineEntry, words
from driftline.schemas.keys import KeyPath
from driftline.schemas.values import Node

#: Options that no other one sets. Any other may be a prefix, an alias or a negation, also from another group.
_INDEPENDENT = words("""
    basedir bind_address datadir expire_logs_days innodb_buffer_pool_size innodb_log_file_size key_buffer_size
    log_error long_query_time max_allowed_packet max_connections pid_file port server_id socket thread_cache_size
    tmpdir user wait_timeout
""")
_SERVER_GROUPS = ("mysqld", "server", "mariadb", "mariadbd")
_PREFIXED = re.compile(r"(?:loose_)?((?:skip|disable|enable)_|)(.*)", re.DOTALL)
_BEFORE_COMMENT = re.compile(r"""(?:[^"'#]+|"(?:[^"\\]+|\\.?)*"?|'(?:[^'\\]+|\\.?)*'?)*""")
_SIMPLE_VALUE = re.compile(r"""([\w./:@,-]*)\s*(?:#.*)?|"([\w./:@,-]+)"|'([\w./:@,-]+)'""")


class Mysql(Ini):
    name = "mysql"
    paths = r"(?:.*/)?(?:\.?my|mariadb[^/]*|(?:mysql|my\.cnf\.d|mariadb\.conf\.d)/.*)\.cnf"
    is_spelling_free = needs_sections = True
    may_hold_json = False
    repeatable = (
        r"(?i).*(?:plugin.load.add|replicate.\w+|(?:do|ignore).db|performance.schema.instrument|ignore.db.dir).*"
    )

    def continues(self, line: str) -> bool:
        return False

    def exact(self, line: str, separator: str, value: str, is_deeper: bool) -> str:
        if separator == ":":
            return line
        simple = _SIMPLE_VALUE.fullmatch(value)
        return "".join(simple.groups("")) if simple else value

    def without_comment(self, value: str) -> str:
        before = _BEFORE_COMMENT.match(value)
        return before[0].rstrip(" \t") if before else value

    def literal(self, field: KeyPath, value: str) -> str:
        return unquoted(value)

    def quoted(self, field: KeyPath, value: str) -> str:
        if is_quoted(value) or not re.search(r"""["'\\#]|^\s|\s\Z""", value):
            return value
        return double_quoted(value)

    def identity(self, name: KeyPath) -> str:
        """A dash in an option's name is an underscore."""
        if len(name) == 1 or name[-1].startswith("!"):
            return repr(name)
        return repr((*name[:-1], name[-1].replace("-", "_")))

    def spelling(self, name: KeyPath, value: Node) -> Spelling:
        """The server reads several groups, and `skip-NAME` undoes `NAME`."""
        *group, option = (segment.lower() for segment in without_positions(name))
        if group and group[0] in _SERVER_GROUPS:
            group = ["mysqld"]
        if option.startswith("!"):
            return Spelling(repr(name))
        variant, option = _PREFIXED.findall(option.replace("-", "_"))[0]
        return Spelling(repr((*group, option)), variant)

    def family(self, entry: LineEntry) -> str | None:
        if entry.value == {}:
            return repr(entry.name)
        option = entry.name[-1].replace("-", "_")
        return option if option in _INDEPENDENT else None

    def context(self, text: str, entries: list[LineEntry]) -> dict[tuple[str, KeyPath], str]:
        """MySQL cuts the last character off an `!include` that no line end follows."""
        last = text.rpartition("\n")[2]
        return super().context(text, entries) | {("the end of its last line", ()): str(last.lstrip().startswith("!"))}


FORMAT = Mysql()
