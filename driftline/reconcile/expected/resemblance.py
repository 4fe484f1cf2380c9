"""Tell from its words whether a text that a deploy wrote may hold the drift of another file.

Words are compared rather than bytes, so that drift is still recognised after a deploy has reformatted it.
"""

import re
from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass
from itertools import pairwise

from driftline.engine.open_change_set import DriftedVersion

Line = tuple[str, ...]
Pair = tuple[str, str]

_WORD = re.compile(r"\w+")
#: Most scripts start with the same line, so that line says nothing about where one came from.
_SHEBANG = "#!"
_HALF = 0.5
#: Unrelated files share a line or two, so at least this much of a file that was made by hand must turn up elsewhere.
_TELLING_SHARE = 0.25


@dataclass(frozen=True)
class Outline:
    """The words of one or more texts, without spacing and punctuation."""

    lines: frozenset[Line]
    words: frozenset[str]
    #: Each two words that follow each other, also across lines. An empty word stands for a text's start and end.
    pairs: frozenset[Pair]

    @classmethod
    def of(cls, *texts: str) -> "Outline":
        lines: set[Line] = set()
        pairs: set[Pair] = set()
        for text in texts:
            lines.update(tuple(_WORD.findall(line)) for line in text.splitlines() if not line.startswith(_SHEBANG))
            pairs.update(pairwise(["", *_WORD.findall(text), ""]))
        lines.discard(())
        return cls(frozenset(lines), frozenset(word for line in lines for word in line), frozenset(pairs))

    def has(self, line: Line) -> bool:
        """Whether a line's words are here in their order, though perhaps on several lines or within a longer one."""
        return line[0] in self.words and self.pairs.issuperset(pairwise(line))


@dataclass(frozen=True)
class Rewrite:
    """What a deploy has made of one file."""

    before: Outline
    after: Outline
    is_new: bool

    def gains(self, line: Line) -> bool:
        return self.after.has(line) and not self.before.has(line)


class DriftedText:
    """The text of a drifted file, and which of its words are the drift."""

    def __init__(self, origin: DriftedVersion, drifted: Outline, recorded: Outline, present: Outline) -> None:
        """`recorded` holds the words that are no drift, and `present` what is at the origin's path by now."""
        self.origin = origin
        self.words = drifted.words
        self._pairs = drifted.pairs
        self._added = drifted.lines - recorded.lines
        #: A removed line shows here too, since the words around it have become neighbours.
        self._new_pairs = drifted.pairs - recorded.pairs
        #: The added lines that are no longer in their file.
        self.lines_taken_out = frozenset(line for line in self._added if not present.has(line))

    @property
    def has_own_words(self) -> bool:
        """False for a copy of a recorded file, such as a backup."""
        return bool(self._added or self._new_pairs)

    def as_seen_from_another_target(self) -> "DriftedText":
        """There its path means nothing, and its record cannot be read to undo the drift."""
        other = copy(self)
        other.origin = self.origin._replace(path=(), is_inseparable=True)
        return other

    def is_source_of(self, rewrite: Rewrite) -> bool:
        return self._was_renamed_to(rewrite) or self.has_lines_moved_to(rewrite) or self.was_copied_to(rewrite)

    def likeness(self, rewrite: Rewrite) -> float:
        """The share of this text's words that a rewritten file has."""
        return _share(len(self.words & rewrite.after.words), len(self.words))

    def has_lines_moved_to(self, rewrite: Rewrite) -> bool:
        moved = [line for line in self.lines_taken_out if rewrite.gains(line)]
        if self.origin.record:
            return bool(moved)
        return _share(_count_words(moved), _count_words(self._added)) >= _TELLING_SHARE

    def _was_renamed_to(self, rewrite: Rewrite) -> bool:
        return self.origin.is_removed and rewrite.is_new and self.likeness(rewrite) > _HALF

    def was_copied_to(self, rewrite: Rewrite) -> bool:
        """A copy brings along the text around the drift. The same edit, made in a similar file, does not."""
        gained = rewrite.after.pairs - rewrite.before.pairs
        if _share(len(self._pairs & rewrite.after.pairs), len(self._pairs)) < _HALF:
            return False
        if not rewrite.is_new and self.origin.record and gained.isdisjoint(self._pairs - self._new_pairs):
            return False
        if self.origin.record and any(map(rewrite.gains, self._added)):
            return True
        return _share(len(self._new_pairs & gained), len(self._new_pairs)) >= _HALF


def is_whole_version(recorded: Outline, written: Outline) -> bool:
    """Whether a text that was written from nothing is a new version of the recorded one, and not a fragment."""
    if len(written.lines) >= len(recorded.lines):
        return True
    kept = [line for line in recorded.lines if line[0] in written.words]
    has_most_words = _share(len(recorded.words & written.words), len(recorded.words)) >= _HALF
    return has_most_words and _share(len(kept), len(recorded.lines)) > _HALF


def _count_words(lines: Iterable[Line]) -> int:
    return sum(map(len, lines))


def _share(part: int, whole: int) -> float:
    return part / whole if whole else 0.0
