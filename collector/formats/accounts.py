"""/etc/passwd and /etc/group. An account is one field, so a new one is one finding."""

from collections import Counter

from driftline.collector.formats.fields import Fields, from_entries, statements
from driftline.schemas.errors import ParseError
from driftline.schemas.keys import KeyPath
from driftline.schemas.values import Node


def parse_passwd(text: str) -> Fields:
    return _parse(text, ("password", "uid", "gid", "gecos", "home", "shell"))


def parse_group(text: str) -> Fields:
    return _parse(text, ("password", "gid", "members"))


def _parse(text: str, columns: tuple[str, ...]) -> Fields:
    entries: list[tuple[KeyPath, Node]] = []
    numbers: dict[KeyPath, str] = {}
    for number, line in statements(text, "#"):
        name, *values = line.split(":")
        if len(values) != len(columns) or not name:
            raise ParseError(f"expected {len(columns) + 1} fields separated by colons", number)
        account: dict[str, Node] = dict(zip(columns, values, strict=True))
        if "members" in account:
            account["members"] = [*sorted(filter(None, values[-1].split(",")))]
        entries.append(((name,), account))
        numbers[name,] = values[1]
    # Of accounts that share a number the first gives it its name, and NIS lines act where they stand.
    shared = Counter(numbers.values())
    return from_entries(entries, lambda path, _: shared[numbers[path]] > 1 or path[0][0] in "+-")
