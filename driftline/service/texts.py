"""Open a target's kept texts without watching it."""

from driftline.collector.secrets.text_store import TextStore
from driftline.collector.setup import Setup
from driftline.collector.targets import prepare
from driftline.schemas.config import Target
from driftline.schemas.traits import LayoutTraits
from driftline.statedir.key import reader_key
from driftline.statedir.names import StateDir
from driftline.statedir.targets import load_known


def reader_setup(state: StateDir, name: str, layout: LayoutTraits) -> Setup:
    """A target's rules and kept texts, for a reader. The target may be one that is not in the config any more."""
    target = load_known(state).targets.get(name, Target())
    return prepare(name, target, layout, state, reader_key(state), stores=False)


def documents_of(state: StateDir, name: str, layout: LayoutTraits) -> TextStore:
    return reader_setup(state, name, layout).texts
