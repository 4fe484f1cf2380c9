"""Read files by the paths at which their program finds them, although the tree may be a copy that lies elsewhere."""

import fnmatch
import os
import re

from driftline.collector.formats.lines import LineFormat
from driftline.collector.formats.statements import LineEntry
from driftline.collector.signatures import signature_at
from driftline.schemas.errors import DriftlineError, ParseError, Unreadable
from driftline.schemas.keys import printable
from driftline.schemas.values import plain_text
from driftline.system.decoding import MAX_TEXT_BYTES, file_text
from driftline.system.files import explain_failure, read_bytes

_MOST_LINKS = 8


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
        if not re.search(r"[*?\[]", pattern):
            return [pattern] if self.exists(pattern) else []
        found: list[str] = []
        for place in self.matching(folder) if re.search(r"[*?\[]", folder) else [folder]:
            self._consult(path := os.path.dirname(self.path(f"{place}/{name}")))
            try:
                names = sorted(fnmatch.filter(os.listdir(path), name))
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                raise Unreadable(explain_failure(path, error)) from None
            found += (f"{place}/{each}" for each in names if not each.startswith("."))
        return found

    def exists(self, place: str) -> bool:
        self._consult(path := self.path(place))
        return os.path.lexists(path)

    def resolved(self, place: str) -> str:
        """The place to which links lead."""
        for _ in range(_MOST_LINKS):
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
