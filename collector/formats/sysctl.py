"""sysctl.conf and sysctl.d. A field is `net.ipv4.ip_forward`."""

import re

from driftline.collector.formats.lines import DottedFormat
from driftline.collector.formats.statements import LineEntry, statements
from driftline.schemas.errors import ParseError
from driftline.schemas.keys import KeyPath, bare_name
from driftline.schemas.values import Node, encode


class Sysctl(DottedFormat):
    name = "sysctl"
    paths = r"(?:.*/)?(?:sysctl\.conf|sysctl\.d/[^/]*\.conf)"
    comment = "[#;].*"
    repeatable = "(?!)"
    skips_cr = True

    def entries(self, text: str) -> list[LineEntry]:
        entries = []
        for statement in statements(text, "#;"):
            written, equals, value = statement.text.partition("=")
            name = written.strip()
            if not name or not (equals or name.startswith("-")):
                raise ParseError("expected `name = value`", statement.line)
            # The first separator decides: in net/ipv4/conf/eth0.1/rp_filter the dot is part of a name.
            separator = "/" if "/" in name.partition(".")[0] else "."
            spot, spaced = statement.spot(len(statement.text) - len(value.lstrip())), " ".join(value.split())
            exact = spaced if re.fullmatch(r"[0-9 -]+", spaced) else equals + value.strip()
            entries.append(LineEntry(tuple(name.split(separator)), spaced, spot, exact.removeprefix("=") or equals))
        return entries

    def identity(self, name: KeyPath) -> str:
        """The dotted form, in which a dot inside an interface's name is written as a slash."""
        return ".".join(segment.replace(".", "/") for segment in name)

    def statement(self, field: KeyPath, value: Node) -> str:
        return self.identity(tuple(map(bare_name, field))) + self.separator + encode(value)


FORMAT = Sysctl()
