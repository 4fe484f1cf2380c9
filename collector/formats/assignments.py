"""`key = value` files whose program is not known. It may be a shell or OpenSSL, so spaces and order count."""

import re

from driftline.collector.formats.ini import Ini
from driftline.collector.formats.quoting import in_doubt, is_quoted
from driftline.collector.formats.statements import likely_statements
from driftline.schemas.keys import KeyPath
from driftline.schemas.values import Node

_SHELL_NAME = re.compile(r"[A-Z_][A-Z0-9_]*")
_PLAIN_WORD = re.compile(r"[\w./:@%+,=-]*")
_PLAIN_ASSIGNMENT = re.compile(r"[A-Za-z_][\w.-]*\s*=(?!=).*[^\\{(]|[A-Za-z_][\w.-]*\s+=\s*")


class Assignments(Ini):
    name = "assignments"
    paths = r".*\.cnf"
    comment = "#.*"
    multiline_quotes = "\"'"
    skips_cr = False

    def recognises(self, name: str, text: str) -> bool:
        if not name.endswith((".conf", ".cfg")) or next(likely_statements(text), None) is None:
            return False
        return all(map(_PLAIN_ASSIGNMENT.fullmatch, likely_statements(text)))

    def exact(self, line: str, separator: str, value: str, is_deeper: bool) -> str:
        """Only a shell's names are in capitals, and only a shell minds the spaces around `=`."""
        is_like_a_shells = re.match(rf"\s*{_SHELL_NAME.pattern}\s*=", line) or re.search(r"""["'$]""", value)
        return line if is_like_a_shells else super().exact(line, separator, value, is_deeper)

    def quoted(self, field: KeyPath, value: str) -> str:
        """A shell would need quotes that another program would keep."""
        if _SHELL_NAME.fullmatch(field[-1]) and not (_PLAIN_WORD.fullmatch(value) or is_quoted(value)):
            raise in_doubt("that may be a shell: declare the value with its quotes")
        return super().quoted(field, value)

    def statement(self, field: KeyPath, value: Node) -> str:
        """A shell needs `=` without spaces, and other programs do not mind."""
        return super().statement(field, value).replace(self.separator, "=", 1)


FORMAT = Assignments()
