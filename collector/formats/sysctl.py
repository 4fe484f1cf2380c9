"""sysctl.conf and sysctl.d."""

from driftline.collector.formats.fields import Fields, from_entries, statements
from driftline.schemas.errors import ParseError
from driftline.schemas.keys import KeyPath
from driftline.schemas.values import Node


def parse_sysctl(text: str) -> Fields:
    entries: list[tuple[KeyPath, Node]] = []
    for number, line in statements(text, "#;"):
        name, equals, value = (part.strip() for part in line.partition("="))
        if not name or not (equals or name.startswith("-")):
            raise ParseError("expected `name = value`", number)
        # The first separator decides: in net/ipv4/conf/eth0.1/rp_filter the dot is part of a name.
        slashed = "/" in name.partition(".")[0]
        entries.append((tuple(name.split("/" if slashed else ".")), " ".join(value.split())))
    # A glob or a write to `all` sets other names too, so what comes before and after it matters.
    return from_entries(entries, lambda path, _: "all" in path or any("*" in name for name in path))
