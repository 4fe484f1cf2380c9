"""systemd's units, drop-ins and settings. A field is `Service.ExecStart`, and a repeated key is a list."""

from collections.abc import Iterator

from driftline.collector.formats.ini import Ini
from driftline.collector.formats.statements import Statement, statements


class Systemd(Ini):
    name = "systemd"
    paths = (
        r".*\.(?:service|socket|timer|mount|automount|swap|target|path|slice|network|netdev|link|nspawn)"
        r"|(?:.*/)?systemd/.*\.conf|.*\.(?:service|socket|timer)\.d/[^/]*\.conf"
    )
    separator = "="
    reads_bare_words = False

    def recognises(self, name: str, text: str) -> bool:
        return False

    def statements(self, text: str) -> Iterator[Statement]:
        return statements(text, "#;", joiner=" ")

    def continues(self, line: str) -> bool:
        return False


FORMAT = Systemd()
