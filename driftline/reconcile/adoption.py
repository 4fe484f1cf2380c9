"""What adopting takes in any kind of record. Nothing is written here."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby

from driftline.collector.layouts.files import checksum
from driftline.cycle import Tracker
from driftline.reconcile.editor import Editor
from driftline.reconcile.patches import Edit
from driftline.reconcile.planner import Step
from driftline.reconcile.selection import holding, leave, outcome_of
from driftline.reconcile.texts import editable
from driftline.reconcile.tree import Entry, Tree
from driftline.schemas.errors import Refusal, SkipFinding, reason
from driftline.schemas.history import Episode
from driftline.schemas.keys import CONTENT, LINK, KeyPath, printable
from driftline.schemas.observation import Resources
from driftline.schemas.plans import ActionOptions
from driftline.schemas.values import is_sealed

SECRET = "it is sensitive, and a secret is never written into a record"


def by_resource(episodes: Sequence[Episode]) -> Iterator[tuple[KeyPath, list[Episode]]]:
    return ((resource, list(group)) for resource, group in groupby(episodes, lambda episode: episode.key.resource))


def file_edit(path: str) -> Edit:
    """The start of an edit of one file that the user named, which may be a link."""
    folder, name = os.path.split(os.path.realpath(path))
    try:
        before = Tree(folder).read((name,))
    except OSError as error:
        raise Refusal(f"cannot read {printable(path)}: {reason(error)}") from None
    return Edit(folder, Step((name,), before, before))


class Adoption:
    def __init__(self, tracker: Tracker, options: ActionOptions) -> None:
        self.tracker, self.source, self.options = tracker, tracker.source, options
        self.record, self.actual = tracker.ledger.sides
        self.outcome = outcome_of(tracker)
        self.adopted: list[Episode] = []
        self.edits: list[Edit] = []
        #: For a baseline: the resources to replace. One with no items goes.
        self.baseline: Resources = {}

    @contextmanager
    def taking(self, episodes: Sequence[Episode]) -> Iterator[None]:
        with holding(self.tracker, self.outcome, episodes):
            yield
            self.adopted += episodes

    def without_secrets(self, episodes: Sequence[Episode]) -> list[Episode]:
        leave(self.tracker, self.outcome, (episode for episode in episodes if episode.difference.sensitive), SECRET)
        return [episode for episode in episodes if not episode.difference.sensitive]

    def present(self, path: KeyPath) -> Entry:
        """A path of the files layout, as it was when it was judged."""
        if is_sealed(self.actual[path].get(LINK)):
            raise SkipFinding(SECRET)
        entry, content = Tree(self.tracker.setup.target.actual or "").read(path), self.actual[path].get(CONTENT)
        if entry is None or (content and not self.source.sealer.stands_for(path, content, checksum(entry.data))):
            raise SkipFinding("it changed just now: try again")
        return entry

    def has_secret(self, path: KeyPath) -> bool:
        return self.source.sealer.has_marks(path)

    def with_actual_fields(self, path: KeyPath, recorded: bytes, episodes: Sequence[Episode]) -> bytes:
        """A record's copy of a file, with only these fields taken from the actual one."""
        chosen = {episode.key.attribute for episode in episodes}
        if CONTENT in chosen or any(episode.difference.sensitive for episode in episodes):
            raise SkipFinding(SECRET if self.has_secret(path) else "adopt the whole file, or its fields first")
        text = editable(self.present(path).data)
        editor = Editor.towards(path, self.source.rules, text)._replace(to_record=False)
        # A donor's line may hold a secret beside the field, so with one around, only the value is carried over.
        return editor.take(recorded, chosen.__contains__, None if self.has_secret(path) else text)
