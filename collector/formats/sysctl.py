"""sysctl.conf and sysctl.d. A field is `net.ipv4.ip_forward`."""

from driftline.collector.formats.lines import DottedFormat
from driftline.collector.formats.statements import LineEntry, statements
from driftline.schemas.errors import ParseError
from driftline.schemas.keys import KeyPath


class Sysctl(DottedFormat):
    name = "sysctl"
    paths = r"(?:.*/)?(?:sysctl\.conf|sysctl\.d/[^/]*\.conf)"

    def entries(self, text: str) -> list[LineEntry]:
        entries = []
        for statement in statements(text, "#;"):
            written, equals, value = statement.text.partition("=")
            name = written.strip()
            if not name or not (equals or name.startswith("-")):
                raise ParseError("expected `name = value`", statement.line)
            # The first separator decides: in net/ipv4/conf/eth0.1/rp_filter the dot is part of a name.
            separator = "/" if "/" in name.partition(".")[0] else "."
            spot = statement.spot(len(statement.text) - len(value.lstrip()))
            entries.append(LineEntry(tuple(name.split(separator)), " ".join(value.split()), spot))
        return entries

    def barriers(self, entries: list[LineEntry]) -> set[KeyPath]:
        """A glob or a write to `all` sets other names too, so what comes before and after it matters."""
        return {entry.name for entry in entries if "all" in entry.name or any("*" in name for name in entry.name)}


FORMAT = Sysctl()
