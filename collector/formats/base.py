"""What a format is, and what it gives back."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from msgspec.structs import replace

from driftline.schemas.documents import Meaning
from driftline.schemas.keys import BRACKET, KeyPath, bare_name, bracketed, position
from driftline.schemas.nodes import Part, item_over
from driftline.schemas.values import Items, Node, plain_text
from driftline.system.decoding import first_undecoded_line

#: A first line that looks like a comment, and says how the file is to be read.
_DIRECTIVE = re.compile(r"#(?:!|cloud-|include|#\s*template:|ps1).*")
_BOM, _CRLF = "\ufeff", "\r\n"


class Fields(NamedTuple):
    """What a text holds."""

    fields: Items
    meaning: Meaning
    #: For some fields, another spelling of the value that a declaration may use.
    literals: Mapping[KeyPath, str] = MappingProxyType({})


class Spot(NamedTuple):
    """Where a key and its value stand in a text. The offsets count characters."""

    line: int
    start: int = 0
    value_start: int = 0
    end: int = 0


#: The spots of a text, each under its `spot_path`.
Spots = dict[KeyPath, Spot]


class Splice(NamedTuple):
    """A part of a text, and what takes its place."""

    start: int
    end: int
    text: str


class FieldChange(NamedTuple):
    """One value that must change. None means absent."""

    attribute: KeyPath
    old: str | None
    new: str | None


class Wanted(NamedTuple):
    """What an edit should make of a text."""

    changes: Sequence[FieldChange]
    #: Takes a field, or the empty path for the whole tree, and its value now. Gives the value with the changes made.
    merge: Callable[[KeyPath, Part], Part]
    #: Whether the new values come from a declaration, and so may still need quotes.
    is_declared: bool = False


class Format(ABC):
    #: The name that is stored with a document. A dialect has that of the format whose fields it shares.
    name: str
    #: A regular expression for the paths that have this format.
    paths: str = "(?!)"
    #: Members of a field that hold a secret although the text does not name them.
    secret_members: tuple[str, ...] = ()
    #: Whether a line of one word is a field. In a closed file that word may be a secret.
    reads_bare_words = False
    #: Whether a BOM, and a CR at the end of a line, are no part of the meaning. A written form has them all the same.
    skips_bom = False
    skips_cr = False
    #: Whether texts that it reads alike are proved to mean the same.
    is_strict = True
    #: Whether a field is a whole statement, such as a cron job or a firewall rule, rather than one setting. Statements
    #: with one name are aligned like the lines of a diff, edits keep their order, and of a statement that contains a
    #: secret only the secret is hidden.
    line_oriented = False
    #: Whether the names of fields are the file's data, such as users and addresses, rather than a program's
    #: vocabulary. Such a name does not make its value a secret, and a closed file does not show it.
    names_are_data = False
    #: Whether a name such as `opcache.enable` is one name even beside a section `opcache`.
    has_dotted_names = False

    def recognises(self, name: str, text: str) -> bool:
        """Whether a file that no format claims by its path is plainly in this one."""
        return False

    def may_be_names(self, text: str, places: Iterable[int]) -> bool:
        """Without parsing a text: whether a word that ends at one of these places may be part of a field's name."""
        return any(True for _ in places)

    @abstractmethod
    def parse(self, text: str) -> Fields | None:
        """The fields of a text without BOM and CRs. None if the format has no fields."""

    def read(self, text: str, codec: str, parsed: Fields | None = None) -> Fields | None:
        """The fields of a file's text as it was saved, which is part of its meaning. They may be `parsed` already."""
        plain = plain_text(text)
        if (parsed := parsed or self.parse(plain)) is None:
            return None
        directive = _DIRECTIVE.match(plain)
        context = {
            "its encoding": f"{codec} {first_undecoded_line(text) is None}",
            "its first line, which is a directive": directive[0] if directive else "",
            "its BOM": "" if self.skips_bom else str(text.startswith(_BOM)),
            "its line ends": "" if self.skips_cr else _carriage_returns(text),
        }
        parsed.meaning.context.update({(label, ()): value for label, value in context.items()})
        written = parsed.meaning.written
        if written is not None:
            saved = f" {text.startswith(_BOM)} {_CRLF in text}"
            written = replace(written, whole=written.whole + _carriage_returns(text), rest=written.rest + saved)
        return parsed._replace(meaning=replace(parsed.meaning, is_strict=self.is_strict, written=written))

    @abstractmethod
    def locate(self, text: str) -> Spots:
        """Where each field stands."""

    @abstractmethod
    def edits(self, text: str, wanted: Wanted) -> Iterator[str]:
        """Texts that may make some of the changes, the likeliest first. The caller proves one by parsing it."""

    def tree(self, text: str) -> Node:
        """The whole text as one value, with its quotes. None if the format is not a tree."""
        return None

    def with_declared(self, fields: Collection[KeyPath]) -> "Format":
        """This format for one file, of which some fields are declared."""
        return self

    def declared_field(self, spelled: KeyPath) -> KeyPath:
        """The field that a declaration means by these names."""
        return field_path(spelled)

    def declared_value(self, value: str) -> str:
        """The value of a field that a declaration means by this one."""
        return value

    def declarable(self, field: KeyPath, value: str) -> str:
        """A field's value as a declaration gives it."""
        return value

    def line_of(self, text: str, field: KeyPath) -> int | None:
        """The line of a field, or else of the nearest key above it."""
        spots = self.locate(text)
        path = item_over(spots, spot_path(field))
        return spots[path].line if path else None


def field_path(path: KeyPath) -> KeyPath:
    """A top-level field such as JSON-LD's @type must not pass for the file's own attribute."""
    if not path:
        return (position("root"),)
    return (bracketed(path[0]), *path[1:]) if path[0].startswith("@") else path


def spot_path(field: KeyPath) -> KeyPath:
    """A field's names as the text spells them, and its positions as numbers."""
    return tuple(bare_name(segment).removeprefix(BRACKET) for segment in field)


def spliced(text: str, splices: Iterable[Splice]) -> str:
    pieces, at = [], 0
    for start, end, replacement in sorted(splices, key=lambda splice: splice[:2]):
        pieces += [text[at:start], replacement]
        at = max(at, end)
    return "".join(pieces) + text[at:]


def line_start(text: str, offset: int) -> int:
    return text.rfind("\n", 0, offset) + 1


def line_end(text: str, offset: int) -> int:
    end = text.find("\n", offset)
    return end if end >= 0 else len(text)


def line_before(text: str, offset: int, limit: int) -> str:
    """What precedes an offset on its line: at most `limit` characters, so that a long line costs no more."""
    return text[max(0, offset - limit) : offset].rpartition("\n")[2]


def final_newline(text: str) -> str:
    """What a text needs before a line can be added to it."""
    return "\n" if text and not text.endswith("\n") else ""


def _carriage_returns(text: str) -> str:
    """Which lines end in a CR."""
    if text.count("\r\n") in (0, text.count("\n")):
        return "all" if "\r\n" in text else "none"
    return "\n".join(line for line in text.split("\n") if line.endswith("\r"))
