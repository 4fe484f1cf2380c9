"""Shorten two values so that what differs between them stays in view."""

import os


def near_difference(first: str | None, second: str | None, width: int) -> tuple[str | None, str | None]:
    """Two values without the start that they share, if their difference would be cut off at this width."""
    if first is None or second is None or max(len(first), len(second)) <= width:
        return first, second
    shared = len(os.path.commonprefix((first, second)))  # noqa: RUF071  Characters are what is meant.
    if shared < width // 2 or first == second:
        return first, second
    start = min(shared - width // 4, max(len(first), len(second)) - width + len("..."))
    return f"...{first[start:]}", f"...{second[start:]}"
