"""Find the drifted resource, if any, from which a deploy has moved or copied what it wrote."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from driftline.collector.tree.file_reader import checksum
from driftline.engine.open_change_set import DriftedVersion
from driftline.engine.view import TargetView
from driftline.schemas.keys import CONTENT, KeyPath
from driftline.schemas.traits import Unit
from driftline.schemas.values import Items, is_sealed
from driftline.system.decoding import MAX_TEXT_BYTES
from driftline.system.files import read_below

#: How many drifted files are compared line by line with each new file. All of them are compared by checksum.
_MAX_TEXTS = 2000
#: A line that this many drifted files share does not identify any one of them.
_TOO_COMMON = 100
_WORD = re.compile(r"\w")
_EMPTY_CHECKSUM = checksum(b"")


class _Text(NamedTuple):
    """An origin's lines, and what its drift consists of."""

    origin: DriftedVersion
    lines: frozenset[str]
    added: frozenset[str]
    #: The lines that have become neighbours because what stood between them was removed.
    joined: frozenset[tuple[str, str]]


class OriginFinder:
    """Searches the drifted versions that a deploy's files may have come from."""

    def __init__(self, view: TargetView, candidates: Sequence[DriftedVersion]) -> None:
        self._view = view
        self._candidates = sorted(candidates, key=lambda origin: not origin.is_removed)
        self._removed = [origin for origin in self._candidates if origin.is_removed]
        self._by_content: defaultdict[str | None, list[DriftedVersion]] = defaultdict(list)
        for origin in self._candidates:
            self._by_content[origin.actual.get(CONTENT)].append(origin)
        self._sealed = [origin for origin in self._candidates if is_sealed(origin.actual.get(CONTENT))]

    def find(self, path: KeyPath, before: Items, after: Items) -> DriftedVersion | None:
        """The origin of a resource that the deploy has made or changed."""
        if not after or not self._candidates:
            return None
        if self._view.layout.unit is not Unit.FILE:
            return self._of_attributes(path, before, after)
        if CONTENT not in after:  # A folder or a link.
            alike = (origin for origin in self._by_content[None] if origin.is_removed and origin.actual == after)
            return None if before else _likeliest(path, list(alike))
        if before.get(CONTENT) == after[CONTENT]:
            return None
        same = [origin for origin in self._with_same_content(path, after[CONTENT]) if origin.path != path or not before]
        return _likeliest(path, same) or self._with_similar_lines(path, after, is_new=not before)

    def _of_attributes(self, path: KeyPath, before: Items, after: Items) -> DriftedVersion | None:
        """The origin in the attributes layout: a drifted value that has moved, or a drifted folder that was renamed."""
        added = {value for attribute, value in after.items() if attribute not in before}
        for origin in self._candidates if added else ():
            present = self._view.actual.get(origin.path, {})
            moved = {v for name, v in origin.actual.items() if name not in present and origin.record.get(name) != v}
            is_renamed = origin.is_removed and not before and origin.actual.keys() <= after.keys()
            if origin.path != path and (is_renamed or not moved.isdisjoint(added)):
                return origin
        return None

    def _with_same_content(self, path: KeyPath, content: str) -> list[DriftedVersion]:
        """A sealed checksum depends on its file's path, so the file is read again for the plain one."""
        same = list(self._by_content[content]) if is_sealed(content) else []
        if is_sealed(content):
            with suppress(OSError):
                content = checksum(read_below(self._view.root, path, MAX_TEXT_BYTES))
        same += self._by_content[content]
        same += (each for each in self._sealed if self._view.stands_for(each.path, each.actual[CONTENT], content))
        return [origin for origin in same if origin.is_removed or content != _EMPTY_CHECKSUM]

    def _with_similar_lines(self, path: KeyPath, items: Items, is_new: bool) -> DriftedVersion | None:
        """The origin of a file that was edited as well as moved. A file that was there already is no copy."""
        if not (is_new or self._removed):
            return None
        lines = self._lines(path, items)
        if lines is None:  # With no text to go by, any such file that the deploy has removed may be this one.
            unread = (o for o in self._removed if CONTENT in o.actual and self._lines(o.path, o.actual) is None)
            origin = next(unread, None) if is_new else None
            return origin and origin._replace(may_hold_unread_edits=True)
        present, neighbours = frozenset(lines), frozenset(pairwise(["", *lines, ""]))
        holders = (self._texts_by_line.get(line, ()) for line in present)
        best, best_share = None, 0.0
        for text in {id(text): text for texts in holders if len(texts) < _TOO_COMMON for text in texts}.values():
            share = len(text.lines & present) / len(text.lines)
            has_drift = not (text.added.isdisjoint(present) and text.joined.isdisjoint(neighbours))
            if text.origin.is_removed and is_new:
                is_derived = has_drift or share > 0.5
            else:
                is_derived = has_drift and share > 0.5 and (is_new or text.origin.is_removed)
            if is_derived and share > best_share and (is_new or text.origin.path != path):
                best, best_share = text.origin, share
        return best

    @cached_property
    def _texts_by_line(self) -> dict[str, list[_Text]]:
        index = defaultdict(list)
        for origin in self._candidates[:_MAX_TEXTS]:
            if lines := self._lines(origin.path, origin.actual):
                recorded = self._lines(origin.path, origin.record) or []
                joined = frozenset(pairwise(["", *lines, ""])).difference(pairwise(["", *recorded, ""]))
                text = _Text(origin, frozenset(lines), frozenset(lines).difference(recorded), joined)
                for line in text.lines:
                    index[line].append(text)
        return index

    def _lines(self, path: KeyPath, items: Items) -> list[str] | None:
        """The lines of a kept text that hold a letter or a digit. None if no text is kept."""
        document = self._view.document(path, items[CONTENT]) if CONTENT in items else None
        if document is None or document.text is None:
            return None
        return [line.strip() for line in document.text.splitlines() if _WORD.search(line)]


def _likeliest(path: KeyPath, origins: Sequence[DriftedVersion]) -> DriftedVersion | None:
    """Choose among origins with equal content: prefer one that was removed, then one with the same file name."""
    return min(origins, key=lambda origin: (not origin.is_removed, origin.path[-1:] != path[-1:]), default=None)
