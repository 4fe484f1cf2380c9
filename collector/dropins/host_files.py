"""Read files by the paths at which their program finds them, although the tree may be a copy that lies elsewhere."""

import fnmatch
import glob
import os
import re
from contextlib import suppress

from driftline.collector.formats.lines import LineFormat
from driftline.collector.formats.statements import LineEntry
from driftline.collector.signatures import signature_at
from driftline.schemas.errors import DriftlineError, ParseError, Unreadable
from driftline.schemas.keys import printable
from driftline.schemas.values import plain_text
from driftline.system.decoding import MAX_TEXT_BYTES, file_text
from driftline.system.files import explain_failure, read_bytes

MOST_LINKS = 8

_CLASSES = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "digit": "0-9",
    "lower": "a-z",
    "upper": "A-Z",
    "xdigit": "0-9A-Fa-f",
}


def is_glob(pattern: str) -> bool:
    return re.search(r"[*?\[]", pattern) is not None


def matches_glob(name: str, pattern: str) -> bool:
    """As glob(3) matches one name: only a dot matches a dot at its start."""
    if name.startswith(".") and not pattern.startswith("."):
        return False
    pattern = re.sub(r"\[:(\w+):\]", lambda match: _CLASSES.get(match[1], "!-~"), pattern)
    pattern = re.sub(r"\\(.)", lambda match: glob.escape(match[1]), pattern)
    return fnmatch.fnmatchcase(name, pattern.replace("[^", "[!"))


class HostFiles:
    """All is read anew for each question. What cannot be seen raises Unreadable."""

    def __init__(self, root: str, path: str, place: str) -> None:
        """The file at `path`, in the tree at `root`, is the one that its program finds at `place`."""
        path, place = os.path.dirname(path), os.path.dirname(place)
        while place != "/" and os.path.basename(path) == os.path.basename(place):
            path, place = os.path.dirname(path), os.path.dirname(place)
        self._root, self._top, self._top_place = (os.path.join(each, "") for each in (root, path, place))
        #: The signature of each path that an answer rests on.
        self.consulted: dict[str, int | None] = {}

    def can_see(self, place: str) -> bool:
        return place.startswith((self._top_place, self._root))

    def path(self, place: str) -> str:
        if not self.can_see(place := os.path.normpath(place)):
            raise Unreadable(f"it includes {printable(place)}, which lies outside the tree")
        is_spelled_out = self._root != "/" and place.startswith(self._root) and self._root.startswith(self._top)
        if is_spelled_out or not place.startswith(self._top_place):
            return place
        return self._top + place.removeprefix(self._top_place)

    def _consult(self, path: str) -> None:
        self.consulted.setdefault(path, signature_at(path))

    def matching(self, pattern: str) -> list[str]:
        """The places that a glob names, in order."""
        folder, name = os.path.split(os.path.normpath(pattern))
        if not is_glob(pattern):
            return [pattern] if self.exists(pattern) else []
        found: list[str] = []
        for place in self.matching(folder) if is_glob(folder) else [folder]:
            names = sorted(entry.name for entry in self._listing(place))
            found += (f"{place}/{each}" for each in names if matches_glob(each, name))
        return found

    def link_targets(self, folder: str) -> dict[str, str | None]:
        """Each entry of a folder, with the place that it names if it is a link."""
        targets: dict[str, str | None] = {}
        for entry in self._listing(folder):
            with suppress(FileNotFoundError):
                target = os.readlink(entry.path) if entry.is_symlink() else None
                targets[entry.name] = target and os.path.normpath(os.path.join(folder, target))
        return targets

    def _listing(self, folder: str) -> list[os.DirEntry[str]]:
        self._consult(path := os.path.dirname(self.path(f"{folder}/*")))
        try:
            with os.scandir(path) as entries:
                return list(entries)
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            raise Unreadable(explain_failure(path, error)) from None

    def exists(self, place: str) -> bool:
        self._consult(path := self.path(place))
        return os.path.lexists(path)

    def resolved(self, place: str) -> str:
        """The place to which links lead."""
        for _ in range(MOST_LINKS):
            if not (self.can_see(place) and self.exists(place) and os.path.islink(self.path(place))):
                break
            place = os.path.normpath(os.path.join(os.path.dirname(place), os.readlink(self.path(place))))
        return place

    def entries(self, place: str, format: LineFormat) -> list[LineEntry]:
        """The statements of a file. One that is missing or masked has none."""
        if (place := self.resolved(place)) == os.devnull or not os.path.isfile(path := self.path(place)):
            return []
        try:
            text = file_text(read_bytes(path, MAX_TEXT_BYTES))
            if text is None:
                raise Unreadable(f"{printable(path)} is no text")
            return format.entries(plain_text(text))
        except ParseError as error:
            raise Unreadable(f"{printable(path)} does not parse, at line {error.line}") from None
        except DriftlineError as error:
            raise Unreadable(str(error)) from None
