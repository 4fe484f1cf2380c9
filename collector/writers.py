"""What a source can say about who changed a key. `Source.writer_of` returns one of these."""

from collections.abc import Callable
from typing import NamedTuple

from driftline.collector.attribution.lineage import Lineage
from driftline.schemas.actors import Actor
from driftline.schemas.keys import KeyPath


class NamedWriter(NamedTuple):
    """The source names the writer itself, as Kubernetes names a field manager."""

    actor: Actor


class WritingProcess(NamedTuple):
    """The source has found the process on this host, such as the one that listens on a port."""

    lineage: Lineage


class WriterOfPath(NamedTuple):
    """The writer is whoever wrote to this path of the source's `attributed_tree`. The attribution helper knows."""

    path: KeyPath


class WriterOfMatchingPaths(NamedTuple):
    """Like `WriterOfPath`, for a key that any of several files may change, such as a package's version."""

    matches: Callable[[KeyPath], bool]


WriterHint = NamedWriter | WritingProcess | WriterOfPath | WriterOfMatchingPaths
