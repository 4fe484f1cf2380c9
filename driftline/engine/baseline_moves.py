"""Replace a baseline and store the audit event for that, so that a crash leaves either both or neither.

The new baseline is first written beside the old one, under the event's time. Committing the event decides the move,
and a rename completes it. What a crash has left in between is completed or discarded at the next start.
"""

import glob
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from driftline.collector.setup import Setup
from driftline.schemas.history import AuditEvent
from driftline.statedir.writing import storing

if TYPE_CHECKING:
    from driftline.store.writer import Store

_STAGED = ".staged-"


def move_baseline(setup: Setup, store: "Store", write: Callable[[str], None], events: Sequence[AuditEvent]) -> None:
    """`write` saves the new baseline at the path that it is given."""
    path = setup.state.baseline(setup.name)
    staged = f"{path}{_STAGED}{events[0].happened_at}"
    write(staged)
    store.add_events(setup.name, events)
    with storing(path):
        os.replace(staged, path)


def finish_interrupted_move(setup: Setup, store: "Store") -> None:
    path = setup.state.baseline(setup.name)
    for staged in sorted(glob.glob(f"{glob.escape(path)}{_STAGED}[0-9]*")):
        with suppress(ValueError), storing(path):
            if store.has_event_at(setup.name, int(staged.rpartition(_STAGED)[2])):
                os.replace(staged, path)
            else:
                os.unlink(staged)
