"""Change some fields of a config file and no others. Each edit is a guess, kept only if parsing bears it out."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from itertools import islice
from typing import NamedTuple

from driftline.collector import formats
from driftline.collector.formats import TREES
from driftline.differ.compare.items import item_mismatches
from driftline.differ.compare.structure import Mismatch, Structure
from driftline.reconcile import splice
from driftline.reconcile.nodes import ABSENT, PartialMerge
from driftline.reconcile.spelling import editable, saved_like
from driftline.schemas.errors import ParseError, SkipFinding
from driftline.schemas.keys import Key, KeyPath, bare_name
from driftline.schemas.rules import Rules
from driftline.schemas.values import Items, Node, decode

_MOST_GUESSES = 300
_SEPARATORS = {"env": "=", "properties": "=", "systemd": "=", "keywords": " "}
_UNEDITABLE = "it cannot be changed without touching the rest of the file"


class Editor(NamedTuple):
    """For one file. `wanted` holds the fields to move towards: all of the file's if `whole`, else a few."""

    path: KeyPath
    rules: Rules
    format: str
    wanted: Items
    whole: bool
    #: The same fields as a tree, with their quotes, for the formats that are trees.
    tree: Node
    #: Whether `wanted` is the record's side. That decides how the elements of a list are named.
    to_record: bool = True

    @classmethod
    def towards(cls, path: KeyPath, rules: Rules, text: str) -> "Editor":
        name = _format_of(path, rules, text)
        fields = fields_of(name, text)
        return cls(
            path, rules, name, fields or {}, True, splice.tree_of(name, text) if fields and name in TREES else {}
        )

    @classmethod
    def declared(cls, path: KeyPath, rules: Rules, text: str, fields: Items, tree: Node) -> "Editor":
        return cls(path, rules, _format_of(path, rules, text), fields, False, tree)

    def mismatches(self, text: str) -> dict[KeyPath, Mismatch] | None:
        """Each gap has the wanted value as its `record`. None if the text does not parse."""
        fields = {} if not text and self.format != "text" else fields_of(self.format, text)
        if fields is None:
            return None
        structure = Structure(self.path, self.rules, strict=self.whole)
        if not self.to_record:
            found = item_mismatches(structure, fields, self.wanted, self.whole)
            return {
                mismatch.attribute: mismatch._replace(record=mismatch.actual, actual=mismatch.record)
                for mismatch in found
            }
        found = item_mismatches(structure, self.wanted, fields, self.whole)
        return {mismatch.attribute: mismatch for mismatch in found if mismatch.record is not None or mismatch.enclosed}

    def take(self, data: bytes, chosen: Callable[[KeyPath], bool], donor: str | None = None) -> bytes:
        """Close the chosen gaps, if possible with the lines of a donor text."""
        text = editable(data)
        mismatches = self.mismatches(text)
        if mismatches is None:
            raise SkipFinding("its fields cannot be read")
        while left := [mismatch for attribute, mismatch in mismatches.items() if chosen(attribute)]:
            for guess in self._guesses(text, donor, left, mismatches):
                after = self.mismatches(guess)
                if after is not None and _is_progress(mismatches, after, chosen):
                    text, mismatches = guess, after
                    break
            else:
                raise SkipFinding(_UNEDITABLE)
        return saved_like(data, text)

    def _guesses(
        self, text: str, donor: str | None, left: list[Mismatch], mismatches: dict[KeyPath, Mismatch]
    ) -> Iterator[str]:
        if donor is not None:
            yield from islice(_with_donor_lines(text, donor), _MOST_GUESSES)
        if self.format not in TREES:
            yield from islice(_line_edits(self.format, text, left[0]), _MOST_GUESSES)
            return
        take = {tuple(map(bare_name, mismatch.attribute)) for mismatch in left}
        merger = PartialMerge(
            self.path, self.rules, take, mismatches.keys() - {mismatch.attribute for mismatch in left}
        )
        with suppress(ParseError):
            text = text or "{}" * (self.format == "json")
            tree = merger.merge((), splice.tree_of(self.format, text), self.tree)
            if tree is not ABSENT:
                yield splice.rewrite(self.format, text, tree)


def _format_of(path: KeyPath, rules: Rules, text: str) -> str:
    return rules.settings(Key(path)).format or formats.guess(path, text)


def fields_of(format_name: str, text: str) -> Items | None:
    try:
        parsed = formats.parse(format_name, text)
    except ParseError:
        return None
    return None if parsed is None else dict(parsed.fields)


def _is_progress(
    before: dict[KeyPath, Mismatch], after: dict[KeyPath, Mismatch], chosen: Callable[[KeyPath], bool]
) -> bool:
    untouched = all(before.get(attribute) == mismatch for attribute, mismatch in after.items())
    return untouched and len(after) < len(before) and all(map(chosen, before.keys() - after.keys()))


def _with_donor_lines(text: str, donor: str) -> Iterator[str]:
    """The text with one hunk of the donor, or else with one line of it."""
    old, new = text.split("\n"), donor.split("\n")
    hunks = [op[1:] for op in SequenceMatcher(None, old, new, autojunk=False).get_opcodes() if op[0] != "equal"]
    for a, b, c, d in hunks:
        pairs = sorted(((i, j) for i in range(a, b) for j in range(c, d)), key=lambda p: abs(p[0] - a - p[1] + c))
        edits = [(i, i + 1, new[j : j + 1]) for i, j in pairs[:50]]
        edits += [(i, i + 1, []) for i in range(a, b)] + [(b, b, new[j : j + 1]) for j in range(c, d)]
        yield from ("\n".join(old[:start] + lines + old[end:]) for start, end, lines in (*edits, (a, b, new[c:d])))


def _line_edits(format_name: str, text: str, mismatch: Mismatch) -> Iterator[str]:
    lines = text.split("\n") if text.endswith("\n") or not text else [*text.split("\n"), ""]
    names = [name for name in map(bare_name, mismatch.attribute) if not name.startswith("\0")]
    named = [i for i, line in enumerate(lines) if any(name.lstrip("@").lower() in line.lower() for name in names)]

    def edited(start: int, end: int, *new: str) -> str:
        return "\n".join([*lines[:start], *new, *lines[end:]])

    if mismatch.record is None:
        yield from (edited(i, i + 1) for i in named)
        return
    wanted = decode(mismatch.record)
    values = [each for each in wanted if isinstance(each, str)] if isinstance(wanted, list) else [mismatch.record]
    spellings = [values, [f'"{value}"' for value in values]]
    if format_name == "env" and re.search(r"[\s#;&|<>()]", mismatch.record):
        spellings.reverse()  # A shell would read only the first word.
    for i in named if mismatch.actual is not None and len(values) == 1 else ():
        for match in reversed(list(re.finditer(re.escape(mismatch.actual or "") or "$", lines[i]))):
            yield from (edited(i, i + 1, lines[i][: match.start()] + v + lines[i][match.end() :]) for (v,) in spellings)
    name = ".".join(names) if format_name in ("sysctl", "properties") else names[-1]
    header = {"ini": "[{}]", "systemd": "[{}]", "keywords": "{} {}"}.get(format_name, "")
    end = len(lines) - 1
    for spelled in spellings:
        new = [name + _SEPARATORS.get(format_name, " = ") + value for value in spelled]
        yield from (edited(i, i + 1, *new) for i in named if not lines[i].lstrip().startswith(("#", ";")))
        blocks = [i for i, line in enumerate(lines) if re.match(r"\s*(?:\[|Match\s|Host\s)", line)]
        yield from (edited(at, at, *new) for at in (end, *blocks, *(i + 1 for i in named), 0))
        if header and header.count("{}") == len(names) - 1:
            yield edited(end, end, header.format(*names), *new)
