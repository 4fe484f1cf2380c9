"""Merge lines three ways: make one writer's edits in the record's text, leaving out the edits of others."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from driftline.system.alignment import Hunk, hunks, with_equal_parts

_WORD = re.compile(r"\w+")


class _Edit(NamedTuple):
    """The lines from `start` to `end` of the text that the writer found are to become `lines`."""

    start: int
    end: int
    lines: Sequence[str]
    #: True for the writer's own edit. False for one that undoes someone else's.
    is_own: bool


def replayed(record: Sequence[str], before: Sequence[str], after: Sequence[str]) -> list[str] | None:
    """The record with the edits that turned `before` into `after`. None if they touch what others had changed."""
    own, undoing = list(_edits(before, after, is_own=True)), list(_edits(before, record, is_own=False))
    if _moves_a_foreign_line(record, before, own, undoing):
        return None
    merged: list[str] = []
    done = 0
    for group in _overlapping(sorted(own + undoing, key=lambda edit: (edit.start, edit.end))):
        lines = _merge(before, group)
        if lines is None:
            return None
        merged += [*before[done : group[0].start], *lines]
        done = max(edit.end for edit in group)
    return merged + list(before[done:])


def _edits(old: Sequence[str], new: Sequence[str], is_own: bool) -> Iterator[_Edit]:
    """The edits that turn `old` into `new`, each as small as possible, so that neighbouring lines merge."""
    for a, b, c, d in (part for hunk in hunks(old, new) for part in _split_by_name(old, new, hunk)):
        if b - a == d - c:
            pairs = zip(range(a, b), new[c:d], strict=True)
            yield from (_Edit(at, at + 1, [line], is_own) for at, line in pairs if old[at] != line)
        elif c == d and not is_own:
            yield from (_Edit(at, at + 1, [], is_own) for at in range(a, b))
        else:
            yield _Edit(a, b, new[c:d], is_own)


def _split_by_name(old: Sequence[str], new: Sequence[str], hunk: Hunk) -> Iterator[Hunk]:
    """Split a hunk so that an old and a new line that set the same name are paired."""
    old_names, new_names = list(map(_name, old[hunk.a : hunk.b])), list(map(_name, new[hunk.c : hunk.d]))
    for a, b, c, d in with_equal_parts(hunks(old_names, new_names), len(old_names)):
        yield Hunk(hunk.a + a, hunk.a + b, hunk.c + c, hunk.c + d)


def _name(line: str) -> str:
    """A line's first word, which in most files is the name of its setting."""
    word = _WORD.search(line)
    return word[0] if word else line


def _overlapping(edits: Iterable[_Edit]) -> Iterator[list[_Edit]]:
    """Group sorted edits that share a line, or that insert at the same place."""
    group: list[_Edit] = []
    end = 0
    for edit in edits:
        if group and edit.start >= end and edit.end != group[-1].start:
            yield group
            group = []
        group.append(edit)
        end = max(end, edit.end)
    if group:
        yield group


def _merge(before: Sequence[str], group: Sequence[_Edit]) -> Sequence[str] | None:
    """What the lines of overlapping edits become. The writer's version wins if it reverts the foreign edits."""
    if len(group) == 1:
        return group[0].lines
    start, end = group[0].start, max(edit.end for edit in group)
    undoing = [edit for edit in group if not edit.is_own]
    own_version = _applied(before, start, end, [edit for edit in group if edit.is_own])
    recorded = _applied(before, start, end, undoing)
    restored = [line for edit in undoing for line in edit.lines]
    foreign = [line for edit in undoing for line in before[edit.start : edit.end]]
    keeps_no_foreign_line = set(foreign).difference(recorded).isdisjoint(own_version)
    keeps_no_foreign_word = (_words(foreign) - _words(recorded)).isdisjoint(_words(own_version))
    if set(restored) <= set(own_version) and keeps_no_foreign_line and keeps_no_foreign_word:
        return own_version
    if start == end:  # The writer has added lines where someone had removed others.
        return [*restored, *own_version]
    return None


def _applied(before: Sequence[str], start: int, end: int, edits: Iterable[_Edit]) -> list[str]:
    lines: list[str] = []
    for edit in edits:
        lines += [*before[start : edit.start], *edit.lines]
        start = edit.end
    return lines + list(before[start:end])


def _moves_a_foreign_line(
    record: Sequence[str], before: Sequence[str], own: Sequence[_Edit], undoing: Sequence[_Edit]
) -> bool:
    """Whether the writer has taken someone else's line from one place and put it in another, as sorting does."""
    touched = {at for edit in own for at in range(edit.start, edit.end)}
    taken = [before[at] for edit in undoing for at in range(edit.start, edit.end) if at in touched]
    added = [line for edit in own for line in edit.lines]
    if not {line.strip() for line in taken if _WORD.search(line)}.isdisjoint(line.strip() for line in added):
        return True
    # A setting that stays in its place may get, by chance, the value that someone had given to another.
    names = Counter(map(_name, before))
    settings = {_name(before[at]) for at in touched if names[_name(before[at])] == 1} - set(map(_name, taken))
    rewritten = (line for line in added if _name(line) not in settings)
    return not (_words(taken) - _words(record)).isdisjoint(_words(rewritten))


def _words(lines: Iterable[str]) -> set[str]:
    return {word for line in lines for word in _WORD.findall(line)}
