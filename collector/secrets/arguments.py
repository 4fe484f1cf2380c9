"""Put a command on one line, if it is continued over several or written as a list of arguments."""

import re
from collections.abc import Iterator

#: This starts with the dash, because a search for a fixed character is many times quicker.
_OPTION = re.compile(r"""-(?<=[\s"']-)-?[A-Za-z]""")
#: What stands before an option at the start of a continued line, or before an element of a list.
_BEFORE_A_LISTED_OPTION = re.compile(r"""(?:\\\n[ \t]*|,\s*["']|, |- ["']?)\Z""")
_BETWEEN_ARGUMENTS = re.compile(r"""\\\n|["'],\s{0,80}["']|,(?= -)|(?<= -\w),|["']?\n[ \t]{0,80}- ["']?""")
_BEFORE_A_VALUE = re.compile(r"""\s--?[A-Za-z][\w-]{0,40}[ \t]*["']?(?:[^\s:]{1,100}:)?\Z""")
_REACH = 500


def commands_on_one_line(text: str) -> Iterator[tuple[int, str]]:
    """The offset of each such part of a text, and that part with spaces between its arguments. Its length is kept."""
    parts: list[tuple[int, int]] = []
    for option in _OPTION.finditer(text):
        if not _BEFORE_A_LISTED_OPTION.search(text, max(0, option.start() - 80), option.start()):
            continue
        start = max(0, option.start() - _REACH)
        if parts and start <= parts[-1][1]:
            start = parts.pop()[0]
        parts.append((start, option.end() + _REACH))
    for start, end in parts:
        yield start, _BETWEEN_ARGUMENTS.sub(lambda between: " " * len(between[0]), text[start:end])


def follows_an_option(command: str, at: int) -> bool:
    return _BEFORE_A_VALUE.search(command, max(0, at - _REACH), at) is not None


def end_of_argument(text: str, start: int, end: int) -> int:
    """An argument in quotes may go on after its first word."""
    quote = text[start - 1]
    closing = text.find(quote, end, end + _REACH) if quote in "\"'" else -1
    return end if closing < 0 or "\n" in text[end:closing] else closing
