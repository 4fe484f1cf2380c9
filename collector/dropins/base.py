"""What a family of files is that one program reads as a whole."""

import glob
import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from driftline.collector.dropins.host_files import HostFiles
from driftline.collector.formats.lines import LineFormat
from driftline.schemas.keys import KeyPath


class Setting(NamedTuple):
    """One statement, wherever it stands."""

    field: KeyPath
    value: str
    #: The path at which the program finds the file.
    file: str
    #: The block or the other key through which it sets the field that is asked for, unless it is a line of that field.
    through: str = ""
    #: Whether it holds in most cases, but not in all.
    is_partial: bool = False


class Family(Protocol):
    @property
    def format(self) -> LineFormat: ...

    def place(self, path: str) -> str | None:
        """Where the program would find the file that lies at this path, if it is of this family."""

    def settings(self, files: HostFiles, file: str) -> list[Setting]:
        """All that the program reads along with a file, in the order in which it does."""

    def in_force(self, settings: Sequence[Setting], field: KeyPath, file: str) -> list[Setting]:
        """The settings that give the value of a field which is asked of one file."""

    def meaning(self, field: KeyPath, values: Sequence[str]) -> list[str]:
        """A field's values in one spelling for all those that the program reads alike."""


#: Where systemd's programs look for their files. Of two files with one name, the first hides the other.
SEARCHED = ("/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib")


def place_below(path: str, tail: str) -> str:
    """The place of a file whose path ends so: in a vendor's folder if the path says so, and otherwise in /etc."""
    return next((top + tail for top in SEARCHED if path.endswith(top + tail)), "/etc" + tail)


def drop_ins(files: HostFiles, folders: Iterable[str]) -> list[str]:
    """The `.conf` files of some folders by their names, each from the first folder that has one."""
    found: dict[str, str] = {}
    for folder in filter(files.can_see, folders):
        for path in files.matching(f"{glob.escape(folder)}/*.conf"):
            found.setdefault(os.path.basename(path), path)
    return [found[name] for name in sorted(found)]
