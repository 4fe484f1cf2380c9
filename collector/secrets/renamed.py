"""Find the values that an edit has shown to be secret, as by renaming their column or option to `password`."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator

from driftline.collector.secrets.named_values import Span

#: A shorter word may stand in an earlier version by chance.
_WORD = re.compile(r"""[^\s,;:="'<>()\[\]{}]{6,}""")


def renamed_secrets(text: str, secrets: Iterable[Span], kept: str, earlier: Iterable[str]) -> set[str]:
    """The secrets of a text that stand in the clear in earlier versions. `kept` is the text without them."""
    words = (_WORD.findall(text, start, end) for start, end in secrets)
    candidates = {found[0] for found in words if len(found) == 1}.difference(_WORD.findall(kept))
    renamed: set[str] = set()
    ordinary: set[str] = set()
    for version in earlier:
        for word in (word for word in candidates if word in version):
            for start in _starts_of_lines_with(word, version):
                # If that setting is still there with another value, the secret merely equals its former one.
                is_still_set = re.search(f"(?m)^{re.escape(start)}(?!{re.escape(word)})", text)
                (ordinary if is_still_set else renamed).add(word)
    return renamed - ordinary


def _starts_of_lines_with(word: str, text: str) -> Iterator[str]:
    for match in _WORD.finditer(text):
        if match[0] == word:
            yield text[text.rfind("\n", 0, match.start()) + 1 : match.start()]


def places_of_words(text: str, digests: Collection[str], digest: Callable[[str], str]) -> list[Span]:
    """Where a text has the words that have these digests."""
    words = {word for word in set(_WORD.findall(text)) if digest(word) in digests}
    return [match.span() for match in _WORD.finditer(text) if match[0] in words]
