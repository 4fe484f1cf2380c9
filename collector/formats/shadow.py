"""/etc/shadow. A field is `alice.password`."""

from driftline.collector.formats.accounts import AccountFormat
from driftline.collector.formats.statements import LineEntry


class Shadow(AccountFormat):
    name = "shadow"
    paths = r"(?:|.*/?etc/)shadow-?"
    was_text = True
    columns: tuple[str, ...] = (
        "password",
        "last_change",
        "min_days",
        "max_days",
        "warn_days",
        "inactive_days",
        "expires",
        "reserved",
    )

    def families(self, entries: list[LineEntry]) -> list[str | None]:
        """NIS lines act where they stand."""
        return [None if entry.name[0].startswith(("+", "-")) else entry.name[0] for entry in entries]


FORMAT = Shadow()
