"""The base class of the facts of a host, such as its packages or its listening ports."""

import shutil
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from driftline.collector.layouts.base import Remedy
from driftline.collector.setup import Setup
from driftline.collector.writers import WriterHint
from driftline.schemas.errors import Unreadable
from driftline.schemas.history import Episode
from driftline.schemas.keys import Key, KeyPath
from driftline.schemas.observation import Reading, Sides
from driftline.schemas.values import Items, storable
from driftline.system.commands import Command, run_command

#: Where an administrator's programs are, which a user's or cron's PATH may lack.
_SYSTEM_PATH = "/usr/local/sbin:/usr/sbin:/sbin"


class Fact(ABC):
    """One fact. A resource with a single value holds it under the empty attribute, so its key is just its name."""

    #: The `every` that `init --host` writes for it.
    suggested_every = "30s"
    #: Whether package managers change it, so that `init --host` trusts them for it.
    is_changed_by_packages = False

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        #: Globs for the files that change when the fact does. When one changes, the fact is read at once.
        self.watched_files: Sequence[str] = ()
        #: The folder to which a change of the fact is written. The attribution helper watches it.
        self.folder: str | None = None

    @abstractmethod
    def read(self, known: Sides) -> Reading:
        """The fact as it is now. Raises Unreadable."""

    @staticmethod
    def advise(episode: Episode) -> Remedy:
        return Remedy("change it back on the host, or adopt it")

    def as_older_baselines_saw_it(
        self, reading: Reading, record: Mapping[KeyPath, Items]
    ) -> tuple[Reading, str | None]:
        """A reading without what an earlier release did not record, and a note if that leaves something out."""
        return reading, None

    def writer_of(self, key: Key) -> WriterHint | None:
        """Who last changed a key. Paths are relative to `folder`."""
        return None

    def _output(self, program: str, *arguments: str) -> str:
        command = Command.of(self.setup.target, [find_program(program) or program, *arguments])
        output, failure = run_command(command)
        if failure:
            raise Unreadable(failure)
        return output.decode(errors="backslashreplace")


def find_program(name: str) -> str | None:
    return shutil.which(name) or shutil.which(name, path=_SYSTEM_PATH)


def reading_of(values: Mapping[KeyPath, str]) -> Reading:
    """The reading of a fact whose resources each have one value."""
    return Reading(scopes=[()], resources={resource: {(): storable(value)} for resource, value in values.items()})
