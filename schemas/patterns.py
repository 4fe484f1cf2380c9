"""Patterns over keys: `*` stays inside a segment and `**` crosses segments.

A pattern also covers what lies below a key that it matches, unless it ends in a lone `*`.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from ahocorasick_rs import BytesAhoCorasick

from driftline.schemas.errors import ParseError
from driftline.schemas.keys import Key, KeyPath, Style, Token, bare_name, position, tokenize

# Keys are matched as one string. Its separators are lone surrogates that no decoded name holds.
_FOLDER, _COLON, _FIELD = "\ud801", "\ud802", "\ud803"
_ANY_SEPARATOR = f"[{_FOLDER}{_COLON}{_FIELD}]"
_INSIDE_SEGMENT = f"[^{_FOLDER}{_COLON}{_FIELD}]*"
_SEPARATORS = {"/": _FOLDER, ":": _COLON, ".": _FIELD}


def subject(key: Key) -> str:
    """The form of a key that compiled patterns match."""
    resource = _FOLDER.join(map(bare_name, key.resource))
    if not key.attribute:
        return resource
    return resource + _COLON + _FIELD.join(map(bare_name, key.attribute))


class Pattern:
    def __init__(self, style: Style, text: str, length: int | None = None) -> None:
        """`length` takes only so many of its segments."""
        if not text:
            raise ParseError("a pattern cannot be empty")
        self.text = text
        tokens = list(tokenize(style, _tidy(text) if style is Style.SLASHED else text))[:length]
        tokens = [Token(t.separator, "*", bare=True) if t.text == position("*") else t for t in tokens]
        if style is Style.SLASHED and tokens[0] == ("", ".", True):
            tokens[0] = Token("", "", bare=False)
        self.expression = _translate(style, tokens)
        self._regex: re.Pattern[str] | None = None
        wild = [index for index, token in enumerate(tokens) if token.bare and "*" in token.text]
        self.is_literal = not wild
        pieces = (re.split(r"\*\*\.?|\*", token.text) if token.bare else [bare_name(token.text)] for token in tokens)
        #: Texts that every subject which it matches holds.
        self.clues = {piece for each in pieces for piece in each if piece}
        #: The segments before the first wildcard.
        self.stem: KeyPath = tuple(bare_name(token.text) for token in tokens[: wild[0] if wild else None])
        #: Whether it covers the whole subtree of a folder that it matches.
        self.covers_subtree = not _ends_in_star(tokens)
        colon = next((index for index, token in enumerate(tokens) if token.separator == ":"), None)
        #: An expression for each segment of the path that it names. None stands for `**`.
        self._segments = [_segment(token) for token in tokens[:colon]]
        #: For a pattern of fields, that of their files.
        self.files = None if colon is None else Pattern(style, text, colon)

    def matches_subject(self, text: str) -> bool:
        if self._regex is None:  # Long lists of literal defaults are looked up by stem, and never compiled.
            self._regex = re.compile(self.expression, re.DOTALL)
        return self._regex.fullmatch(text) is not None

    def matches(self, key: Key) -> bool:
        return self.matches_subject(subject(key))

    @property
    def path_expressions(self) -> list[str] | None:
        """An expression for each segment of the paths that it names; None if those may lie at any depth."""
        bounded = [each for each in self._segments if each is not None]
        return bounded if len(bounded) == len(self._segments) else None

    def may_reach(self, place: KeyPath) -> bool:
        """Whether it may match a place, or something above or below it."""
        for name, expression in zip(place, self._segments, strict=False):
            if expression is None:
                return True
            if not re.fullmatch(expression, bare_name(name), re.DOTALL):
                return False
        return True

    def may_match_fields_of(self, resource: KeyPath) -> bool:
        return "**." in self.text if self.files is None else self.names_fields_of(resource)

    def names_fields_of(self, resource: KeyPath) -> bool:
        return bool(self.files and self.files.matches(Key(resource)))


class PatternIndex:
    """Many patterns. Only those are tried whose rarest clue a subject holds, so their number hardly counts."""

    def __init__(self, patterns: Sequence[Pattern]) -> None:
        self._patterns = patterns
        uses = Counter(clue for pattern in patterns for clue in pattern.clues)
        by_clue: dict[str, list[int]] = {}
        for index, pattern in enumerate(patterns):
            by_clue.setdefault(min(pattern.clues, key=lambda c: (uses[c], -len(c), c), default=""), []).append(index)
        self._always, self._by_clue = by_clue.pop("", []), list(by_clue.values())
        self._clues = BytesAhoCorasick(list(map(_as_bytes, by_clue))) if by_clue else None

    def matching(self, subjects: Iterable[str]) -> list[int]:
        """The positions of the patterns that match any of some subjects, in order."""
        found: set[int] = set()
        for text in subjects:
            hits = self._clues.find_matches_as_indexes(_as_bytes(text), overlapping=True) if self._clues else ()
            if hits or self._always:
                candidates = {*self._always, *(index for clue, _, _ in hits for index in self._by_clue[clue])}
                found.update(index for index in candidates if self._patterns[index].matches_subject(text))
        return sorted(found)


def _as_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def _tidy(text: str) -> str:
    """Accept a path as a shell completes it: ./ssh/ is ssh."""
    return text.removeprefix("./").strip("/") or "."


def _ends_in_star(tokens: list[Token]) -> bool:
    return tokens[-1].bare and tokens[-1].text == "*"


def _translate(style: Style, tokens: list[Token]) -> str:
    dotted = style is Style.DOTTED
    parts = [f"{_COLON}?"] if dotted else []
    absorbed = False
    for index, token in enumerate(tokens):
        separator = ""
        if token.separator and not absorbed:
            separator = _ANY_SEPARATOR if dotted else _SEPARATORS[token.separator]
        absorbed = False
        following = tokens[index + 1].separator if index + 1 < len(tokens) else None
        if not token.bare:
            parts.append(separator + re.escape(bare_name(token.text)))
        elif token.text != "**":
            parts.append(separator + _glob(token.text))
        elif following is None or following == ":":
            parts.append(f"(?:{separator}.*)?")
        else:
            # In a file pattern `**/cache` is a path: it must not match a field named cache.
            parts.append(f"{separator}(?:.*{_ANY_SEPARATOR if dotted else _SEPARATORS[following]})?")
            absorbed = True
    if not _ends_in_star(tokens):
        return "".join(parts) + f"(?:{_ANY_SEPARATOR}.*)?"
    return "".join(parts) + (f"(?:{_FIELD}.*)?" if dotted else f"(?:[{_COLON}{_FIELD}].*)?")


def _segment(token: Token) -> str | None:
    """An expression in ASCII, so that it can be sent to the attribution helper whatever bytes a name holds."""
    if token.bare and "**" in token.text:
        return None
    pieces = token.text.split("*") if token.bare else [bare_name(token.text)]
    return ".*".join(map(re.escape, pieces)).encode("ascii", "backslashreplace").decode()


def _glob(text: str) -> str:
    # In a file pattern, the dot of `**.name` may begin an extension or a field.
    wildcards = {"*": _INSIDE_SEGMENT, "**": ".*", "**.": f".*[.{_COLON}{_FIELD}]"}
    return "".join(wildcards.get(part) or re.escape(part) for part in re.split(r"(\*\*\.?|\*)", text))


def places_below(places: Sequence[Sequence[str]], name: str) -> list[Sequence[str]]:
    """What is left of some `path_expressions` below an entry of a folder. An empty one stands for all that is there."""
    return [place[1:] for place in places if not place or re.fullmatch(place[0], name, re.DOTALL)]
