"""/etc/shadow. A field is `alice.password`."""

from driftline.collector.formats.accounts import AccountFormat


class Shadow(AccountFormat):
    name = "shadow"
    paths = r"(?:|.*/?etc/)shadow-?"
    line_oriented = True
    names_are_data = True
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


FORMAT = Shadow()
