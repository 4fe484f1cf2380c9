"""Show a length of time to a person."""

#: Each unit with its length, and the length from which the next unit is used.
_UNITS = (("s", 1, 120), ("m", 60, 7200), ("h", 3600, 172800))


def show_duration(length: float | None) -> str:
    """A length of time in seconds, as briefly as a person would say it. One that is not known is a dash."""
    if length is None:
        return "-"
    if length < 1:
        return f"{length * 1000:.0f}ms" if length else "0s"
    for unit, size, limit in _UNITS:
        if length < limit:
            return f"{length / size:.0f}{unit}"
    return f"{length / 86400:.1f}".removesuffix(".0") + "d"
