"""`key = value` files whose program is not known. It may be a shell or OpenSSL, so spaces and order count."""

import re

from driftline.collector.formats.ini import Ini
from driftline.collector.formats.statements import LineEntry, likely_statements
from driftline.schemas.keys import KeyPath

_PLAIN_ASSIGNMENT = re.compile(r"[A-Za-z_][\w.-]*\s*=(?!=).*[^\\{(]|[A-Za-z_][\w.-]*\s+=\s*")


class Assignments(Ini):
    name = "assignments"
    paths = r".*\.cnf"
    skips_cr = False

    def recognises(self, name: str, text: str) -> bool:
        if not name.endswith((".conf", ".cfg")) or next(likely_statements(text), None) is None:
            return False
        return all(map(_PLAIN_ASSIGNMENT.fullmatch, likely_statements(text)))

    def exact(self, line: str, separator: str, value: str, is_deeper: bool) -> str:
        """Only a shell's names are in capitals, and only a shell minds the spaces around `=`."""
        is_like_a_shells = re.match(r"\s*[A-Z_][A-Z0-9_]*\s*=", line) or re.search(r"""["'$]""", value)
        return line if is_like_a_shells else super().exact(line, separator, value, is_deeper)

    def family(self, entry: LineEntry) -> None:
        return None

    def context(self, text: str, entries: list[LineEntry]) -> dict[tuple[str, KeyPath], str]:
        commented = "\n".join(re.findall(r"(?m)^[ \t]*;.*", text))
        return super().context(text, entries) | {("a line that starts with `;`", ()): commented}


FORMAT = Assignments()
