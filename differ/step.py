"""What the ledger knows while it absorbs one observation."""

from collections.abc import Container
from typing import NamedTuple

from driftline.differ.compare.classifier import Classifier, SideView
from driftline.differ.coverage import Coverage
from driftline.differ.holds import Credits, Settlement
from driftline.schemas.history import Change
from driftline.schemas.keys import Key, KeyPath
from driftline.schemas.observation import Reading


class CompareOptions(NamedTuple):
    """How one observation is judged."""

    classifier: Classifier
    return_window: int
    credits: Credits
    #: The rules or the defaults may be new, so every resource is compared again.
    revised: bool = False
    #: A deploy has just finished: the whole record counts as applied.
    applied: bool = False
    #: The keys that the daemon has just written.
    corrected: Container[Key] = ()
    #: Whether the commit is stored. Otherwise no one will ask for the record's hash.
    is_stored: bool = True
    #: Set if an expected act has just ended.
    settlement: Settlement | None = None


class Step(NamedTuple):
    options: CompareOptions
    now: int
    record: dict[KeyPath, Change]
    actual: dict[KeyPath, Change]
    #: None before the first record.
    old_record: SideView | None
    old_coverage: Coverage
    #: Gathers the ids of the open episodes whose actual value has changed.
    edited: set[int]
    #: What the source has said of the actual state.
    reading: Reading
