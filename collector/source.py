"""What every layout's source does alike: the defaults, sealing, and the errors of its inputs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from driftline.collector.defaults import load_defaults, parse_defaults
from driftline.collector.documents import TextStore
from driftline.collector.inputs import Input
from driftline.collector.looks import Accept
from driftline.collector.marks import load_marks
from driftline.collector.presets import presets_of
from driftline.collector.seal import Sealer
from driftline.schemas.config import Target
from driftline.schemas.defaults import Default, Defaults
from driftline.schemas.errors import Unreadable
from driftline.schemas.history import Episode
from driftline.schemas.keys import Key, KeyPath
from driftline.schemas.layouts import Layout
from driftline.schemas.observation import Document, Reading, Sides
from driftline.schemas.rules import Rules
from driftline.schemas.values import Items
from driftline.statedir.names import StateDir


class Setup(NamedTuple):
    name: str
    target: Target
    layout: Layout
    state: StateDir
    key: bytes
    #: Whether what is seen is kept in the state directory.
    stores: bool = False
    #: Whether more looks will follow, so that a stat cache pays.
    watches: bool = False
    #: Further paths that Driftline writes, and so never reads.
    own_files: Sequence[str] = ()


class Request(NamedTuple):
    """What to read. The empty path is everything."""

    paths: Sequence[KeyPath] = ((),)
    accept: Accept | None = None
    progress: Callable[[int], None] | None = None
    #: A document that was handed in, to be read instead of the target's own source.
    data: bytes | None = None
    #: The findings that are open, by resource and attribute.
    open: Mapping[KeyPath, Mapping[KeyPath, Episode]] = MappingProxyType({})

    @property
    def everything(self) -> bool:
        return () in self.paths


class SourceInfo(NamedTuple):
    source_time: int | None = None
    heard_at: int | None = None
    notes: str | None = None
    not_audited: str | None = None


class Source(ABC):
    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.layout = setup.layout
        presets = presets_of(setup.layout, setup.target)
        self.rules = Rules(setup.layout.style, setup.target, presets)
        preset_defaults = parse_defaults("\n".join(preset.defaults for preset in presets.values()), setup.layout.style)
        self._preset_defaults = [default._replace(is_preset=True) for default in preset_defaults]
        self.sealer = Sealer(
            setup.key, setup.layout, self.rules, load_marks(setup.state.sensitive_keys(setup.name), self.layout.style)
        )
        self.documents = TextStore(self.sealer, self.rules, setup.state.texts(setup.name), setup.stores)
        self.defaults = Defaults(self._preset_defaults)
        #: The record lists only the resources that it cares about.
        self.partial = False
        self.named_only = False
        #: What a document said of itself when it was last read, as the fields of a snapshot.
        self.info = SourceInfo()
        #: Why the last input changed nothing, if that is worth saying.
        self.warning: str | None = None
        self.inputs: list[Input[Any]] = []
        self._defaults_file: Input[list[Default]] | None = None
        self._defaults_loaded = setup.target.defaults is None
        if (path := setup.target.defaults) is not None:
            self._defaults_file = Input(path, lambda: load_defaults(path, setup.layout.style))
            self.inputs.append(self._defaults_file)

    @property
    def error(self) -> str | None:
        return next((source.error for source in self.inputs if source.error), None)

    @property
    def has_defaults(self) -> bool:
        """False until the defaults file has been read once. Without it, defaults would pass for drift."""
        return self._defaults_loaded

    def refresh_defaults(self) -> bool:
        """Returns whether new defaults are in force."""
        file = self._defaults_file
        if file is None or file.changed() is None or (defaults := file.reload()) is None:
            return False
        self.defaults, self._defaults_loaded = Defaults(self._preset_defaults + defaults), True
        return True

    def observe(self, request: Request, known: Sides) -> tuple[Reading, Reading]:
        """Read the record and the actual state. Neither holds a secret."""
        record, actual = self._read(request, known)
        self._seal((record, actual))
        return record, actual

    def _seal(self, readings: Sequence[Reading]) -> None:
        """A resource that is the same on both sides is inspected once, and held in memory once."""
        first, last = readings[0].resources, readings[-1].resources
        same = (
            {resource for resource, items in last.items() if first.get(resource) == items} if first is not last else ()
        )
        for reading in readings:
            self.sealer.mark(reading.marked)
        for step in (self._inspect, self.sealer.seal):
            for resources in (reading.resources for reading in readings):
                for resource, items in resources.items():
                    is_done = resources is last and resource in same
                    resources[resource] = first[resource] if is_done else step(resource, items)

    def reseal(self, resource: KeyPath, items: Items) -> Items:
        """Seal items that were read before all their secrets were known."""
        return self.sealer.seal(resource, self._inspect(resource, items))

    def _inspect(self, resource: KeyPath, items: Items) -> Items:
        return self.sealer.inspect(resource, items)

    @abstractmethod
    def _read(self, request: Request, known: Sides) -> tuple[Reading, Reading]:
        """Both sides, unsealed. The record's reading is empty if it has not changed, or cannot be read."""

    @abstractmethod
    def _read_all(self, request: Request) -> Reading:
        """The whole actual state, unsealed, whatever the record is."""

    def capture(self, request: Request) -> Reading:
        """The whole actual state, sealed, to become a baseline."""
        reading = self._read_all(request)
        if () in reading.blind:
            raise Unreadable(reading.blind[()])
        self._seal([reading])
        reading.marked = self.sealer.file_marks(reading.resources)
        return reading

    def change_time(self, key: Key) -> int | None:
        return None

    def document(self, resource: KeyPath, content: str) -> Document | None:
        """One version of a file, even if no comparison has needed it."""
        return self.documents.get(resource, content)
