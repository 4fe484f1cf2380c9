"""Open a target's kept texts without watching it."""

from driftline.collector.documents import TextStore
from driftline.collector.source import Setup
from driftline.collector.sources import open_source
from driftline.schemas.config import Target
from driftline.schemas.layouts import Layout
from driftline.statedir.key import reader_key
from driftline.statedir.names import StateDir
from driftline.statedir.targets import load_known


def documents_of(state: StateDir, name: str, layout: Layout) -> TextStore:
    """A target's kept texts, for a reader. It may be one that is no longer watched."""
    target = load_known(state).targets.get(name, Target(actual=state.path))
    return open_source(Setup(name, target, layout, state, reader_key(state))).documents
