"""Find where two sequences differ, at a cost that is bounded whatever they hold."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

#: Up to this many pairs of lines, use difflib, whose hunks read best. Its cost is cubic on repeated lines.
_MAX_DIFFLIB_PAIRS = 2500
#: The limit on the length times the number of edits. Beyond it, the whole differing middle becomes one hunk.
_MAX_WORK = 4_000_000_000


class Hunk(NamedTuple):
    """old[a:b] has become new[c:d]."""

    a: int
    b: int
    c: int
    d: int


def hunks(old: Sequence[str], new: Sequence[str]) -> list[Hunk]:
    """The runs in which two sequences differ, in order. Adjacent edits make one hunk."""
    shortest = min(len(old), len(new))
    head = next((i for i in range(shortest) if old[i] != new[i]), shortest)
    tail = next((i for i in range(shortest - head) if old[-1 - i] != new[-1 - i]), shortest - head)
    found: list[Hunk] = []
    for tag, *places in _edits(old[head : len(old) - tail], new[head : len(new) - tail]):
        a, b, c, d = (head + int(place) for place in places)
        if tag == "equal" or (a, c) == (b, d):
            continue
        if found and (found[-1].b, found[-1].d) == (a, c):
            a, _, c, _ = found.pop()
        found.append(Hunk(a, b, c, d))
    return found


def _edits(old: Sequence[str], new: Sequence[str]) -> Sequence[tuple[str, int, int, int, int]]:
    if len(old) * len(new) <= _MAX_DIFFLIB_PAIRS:
        return SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    from rapidfuzz.distance import Levenshtein

    numbers: dict[str, int] = {}
    left, right = ([numbers.setdefault(each, len(numbers)) for each in side] for side in (old, new))
    max_edits = _MAX_WORK // max(len(old), len(new))
    if (distance := Levenshtein.distance(left, right, score_cutoff=max_edits, score_hint=1)) > max_edits:
        return [("replace", 0, len(old), 0, len(new))]
    return Levenshtein.opcodes(left, right, score_hint=distance).as_list()


def with_equal_parts(found: Sequence[Hunk], old_length: int) -> Iterator[Hunk]:
    """The hunks, with a `Hunk` for each unchanged run before, between and after them."""
    b = d = 0
    for hunk in found:
        yield from (Hunk(b, hunk.a, d, hunk.c), hunk)
        b, d = hunk.b, hunk.d
    yield Hunk(b, old_length, d, d + old_length - b)


def unified(old: Sequence[str], new: Sequence[str], context: int, line_end: str = "") -> Iterator[str]:
    """The lines of a unified diff, without those that name the two files."""
    groups: list[list[Hunk]] = []
    for hunk in hunks(old, new):
        if groups and hunk.a - groups[-1][-1].b <= 2 * context:
            groups[-1].append(hunk)
        else:
            groups.append([hunk])
    for group in groups:
        first, last = group[0], group[-1]
        before, after = min(context, first.a), min(context, len(old) - last.b)
        yield f"@@ -{_range(first.a - before, last.b + after)} +{_range(first.c - before, last.d + after)} @@{line_end}"
        at = first.a - before
        for a, b, c, d in group:
            for sign, side, start, end in ((" ", old, at, a), ("-", old, a, b), ("+", new, c, d)):
                yield from (sign + side[index] for index in range(start, end))
            at = b
        yield from (" " + line for line in old[at : at + after])


def _range(start: int, end: int) -> str:
    """A range in a hunk's header. Lines count from 1, and an empty range names the line before it."""
    if end == start:
        return f"{start},0"
    return str(start + 1) if end - start == 1 else f"{start + 1},{end - start}"
