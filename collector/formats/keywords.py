"""`keyword value` lines whose program is not known, so that every spelling and all of their order count."""

from driftline.collector.formats.base import Format
from driftline.collector.formats.keyword_lines import keyword_line
from driftline.collector.formats.ssh import USUAL, Ssh
from driftline.collector.formats.statements import LineEntry, single_spaced, statements


class Keywords(Ssh):
    """Only a rule names this format. It has the blocks of OpenSSH where a text has that program's keywords."""

    name = "keywords"
    paths = Format.paths
    skips_cr = is_reader_known = is_spelling_free = False

    def entries(self, text: str) -> list[LineEntry]:
        written = list(statements(text, "#"))
        lines = list(map(keyword_line, written))
        # Redis has a `port` and a `loglevel` too. Only the longer keywords show that this is a file of OpenSSH.
        if any(line.keyword.lower() in USUAL and len(line.keyword) > len("loglevel") for line in lines):
            return super().entries(text)
        return [
            LineEntry((line.keyword,), line.value, line.spot, single_spaced(statement.text))
            for line, statement in zip(lines, written, strict=True)
        ]

    def family(self, entry: LineEntry) -> None:
        return None


FORMAT = Keywords()
