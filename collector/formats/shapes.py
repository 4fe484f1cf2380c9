"""The shape of a statement, such as `{device} {MOUNT} {type} {options...?}`. One shape serves to read and to write.

`{NAME}` and `(one|other)` are parts of the field's name, and `{=word}` is such a part that the text does not spell.
`{name}` is the value or, if there are several, a member of it. `{_name}` is neither. Each is one word, or with `...`
as many as there are, and with `?` it may be missing. A space stands for any spacing, and beside punctuation for none
as well. All else stands for itself.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from driftline.collector.formats.base import Splice

_PART = re.compile(
    r"(?P<space>[ \n]?)(?:\{=(?P<constant>\w+)\}|\{(?P<name>\w+)(?P<many>\.\.\.)?(?P<optional>\?)?\}"
    r"|\((?P<choices>[\w@#+=|-]+)\)|(?P<literal>[\w-]+|\S))"
)
_WORD = r'(?:[^\s\\"]|"[^"\n]*"|"(?![^"\n]*")|\\(?!\n))+?'
_WORDS = r"(?!\\\n)\S(?:.*\S)?"
_SPACING = r"(?:\s|\\\n)"


class _Part(NamedTuple):
    #: What the shape has before it: a space, a line end or nothing.
    space: str
    #: Its group in the shape's expression. None for text that stands for itself.
    group: str | None
    text: str
    expression: str
    is_optional: bool = False
    is_word: bool = True


class Shape:
    def __init__(self, template: str, words: Mapping[str, str]) -> None:
        """`words` holds an expression for each placeholder that does not take just any word."""
        self._parts: list[_Part] = []
        #: For each part of the field's name: its group, or else its constant text.
        self._name: list[tuple[str | None, str]] = []
        space = ""
        for number, found in enumerate(_PART.finditer(template)):
            space = found["space"] or space
            if found["constant"]:
                self._name.append((None, found["constant"]))
                continue
            self._parts.append(part := _part(found, space, number, words))
            if part.group and part.group.isupper():
                self._name.append((part.group, ""))
            space = ""
        groups = [part.group for part in self._parts if part.group]
        self.columns = [group for group in groups if group.islower() and not group.startswith("_")]
        self.fullmatch = re.compile("".join(self._expressions()), re.DOTALL).fullmatch

    def _expressions(self) -> Iterator[str]:
        if self._parts and (last := self._parts[-1]).group is None:
            yield rf"(?=.*{last.expression}\Z)"  # A text with another end fails at once.
        for before, part in zip([None, *self._parts], self._parts, strict=False):
            spacing = ""
            if part.space == "\n":
                spacing = r"[ \t]*\n\s*"
            elif part.space and before and before.is_word and part.is_word:
                spacing = f"{_SPACING}+(?!{_SPACING})"
            elif part.space or (part is self._parts[-1] and part.text in (";", ">", ")")):
                spacing = f"{_SPACING}*(?!{_SPACING})"
            inside = f"(?P<{part.group}>{part.expression})" if part.group else part.expression
            yield f"(?:{spacing}{inside})?" if part.is_optional else spacing + inside

    def name(self, cells: Mapping[str, str]) -> tuple[str, ...]:
        """The name of the field that a statement with these cells sets."""
        return tuple(cells[group] if group else text for group, text in self._name if not group or group in cells)

    def name_cells(self, name: Sequence[str]) -> dict[str, str]:
        return {group: segment for (group, _), segment in zip(self._name, name, strict=False) if group}

    def fill(self, cells: Mapping[str, str]) -> str:
        """The statement that has these cells."""
        present = (part for part in self._parts if not part.group or part.group in cells)
        return "".join(part.space + (cells[part.group] if part.group else part.text) for part in present)

    def changes(self, match: re.Match[str], columns: Mapping[str, str | None]) -> Iterator[Splice]:
        """What gives some columns of a statement another text. None takes one away."""
        end = match.start()
        for part in self._parts:
            if part.group is None:
                end = match.string.index(part.text, end) + len(part.text)
                continue
            before, (start, stop) = end, match.span(part.group)
            end = max(end, stop)
            if part.group not in columns:
                continue
            if (text := columns[part.group]) is None:
                yield Splice(before, end, "")
            elif start < 0:
                yield Splice(end, end, part.space + text)
            else:
                yield Splice(start, stop, text)


def _part(found: re.Match[str], space: str, number: int, words: Mapping[str, str]) -> _Part:
    if literal := found["literal"]:
        return _Part(space, None, literal, re.escape(literal), is_word=literal[-1].isalnum())
    if choices := found["choices"]:
        expression = "|".join(map(re.escape, choices.split("|")))
        return _Part(space, f"CHOICE{number}", "", expression, is_word=choices[-1].isalnum())
    expression = words.get(found["name"], _WORDS if found["many"] else _WORD)
    return _Part(space, found["name"], "", expression, is_optional=bool(found["optional"]))
