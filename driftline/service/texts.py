"""Open a target's kept texts without watching it."""

from driftline.collector.secrets.text_store import TextStore
from driftline.collector.targets import prepare
from driftline.schemas.config import Target
from driftline.schemas.traits import LayoutTraits
from driftline.statedir.key import reader_key
from driftline.statedir.names import StateDir
from driftline.statedir.targets import load_known


def documents_of(state: StateDir, name: str, layout: LayoutTraits) -> TextStore:
    """A target's kept texts, for a reader. It may be one that is no longer watched."""
    target = load_known(state).targets.get(name, Target())
    return prepare(name, target, layout, state, reader_key(state), stores=False).texts
