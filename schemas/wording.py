"""Phrases that messages share."""


def counted(number: int, noun: str) -> str:
    """A number with a noun whose plural ends in s, such as `1 item` or `1,200 items`."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"
