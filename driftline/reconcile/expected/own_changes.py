"""Work out the baseline that holds a deploy's own changes, and no one else's."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from driftline.collector.secrets.text_store import TextStore
from driftline.differ.authorship import Writers, distinct
from driftline.engine.change_sets import ChangeSetTracker
from driftline.engine.open_change_set import DriftedVersion, OpenChangeSet
from driftline.engine.view import TargetView
from driftline.reconcile.adopt.adoption import Adoption
from driftline.reconcile.adopt.baseline import into_file_baseline, into_item_baseline
from driftline.reconcile.expected.files import Conflict, FileReplay
from driftline.reconcile.expected.origins import OriginFinder
from driftline.reconcile.expected.outlines import Outlines
from driftline.reconcile.expected.resemblance import DriftedText
from driftline.schemas.actors import Writer
from driftline.schemas.history import Change, Episode
from driftline.schemas.keys import Key, KeyPath
from driftline.schemas.observation import Resources
from driftline.schemas.plans import ActionOptions
from driftline.schemas.values import Items


class OwnChanges:
    """The changes of one deploy or trusted program that has ended. This class does not write the baseline."""

    def __init__(
        self,
        view: TargetView,
        texts: TextStore,
        change_set: OpenChangeSet,
        tracker: ChangeSetTracker,
        from_other_targets: Sequence[DriftedText] = (),
    ) -> None:
        """`from_other_targets` are the files in other targets from which this deploy has removed others' edits."""
        self._view, self._texts, self._change_set = view, texts, change_set
        #: The deploys that succeeded while this one ran count as its own. One that changed nothing has no id.
        self._own_ids = {change_set.id, *change_set.overlapping_accepted} - {None}
        self._files = FileReplay(view, texts)
        #: The record's version of each changed resource with the deploy's changes made in it, where they merge.
        self._replayed: Resources = {}
        #: Each version of a changed resource that held someone else's edits.
        self._drifted_versions: list[DriftedVersion] = []
        for path, changes in change_set.changes.items():
            self._drifted_versions += self._replay(path, changes)
        #: The drifted resources that the deploy has removed.
        self.removed = [origin for origin in self._drifted_versions if origin.is_removed]
        self._net_changes = {
            path: Change(changes[0].before, changes[-1].after) for path, changes in change_set.changes.items()
        }
        self._tracker = tracker
        self._from_other_targets = from_other_targets
        #: The new path of each drifted file whose rename the record follows. `baseline_changes` fills it.
        self.renamed: dict[KeyPath, KeyPath] = {}

    @cached_property
    def _finder(self) -> OriginFinder:
        candidates = [
            *self._drifted_versions,
            *self._change_set.vanished,  # These were removed while the deploy ran, perhaps by it.
            *self._drifted_elsewhere(),  # The deploy has not changed these, but may have copied them.
            *self._tracker.removed_by_others(self._change_set),  # Another deploy may have moved these out of the tree.
        ]
        return OriginFinder(self._view, candidates, self._from_other_targets)

    @cached_property
    def _origins(self) -> dict[KeyPath, DriftedVersion]:
        """For each resource that the deploy moved or copied from a drifted one: that drifted version."""
        if not self._view.layout.is_tree or not self._net_changes:
            return {}
        return self._finder.find(self._net_changes)

    def texts_that_lost_drift(self) -> list[DriftedText]:
        """The drifted files that the deploy has removed or taken lines from, for other targets to search for."""
        texts = filter(None, map(Outlines(self._view).drifted, self._drifted_versions))
        return [text.as_seen_from_another_target() for text in texts if text.origin.is_removed or text.lines_taken_out]

    def inherited_writers(self, adopted: Collection[KeyPath]) -> dict[KeyPath, Writers]:
        """For each resource: the other writers whose edits may be at any key of it."""
        inherited = {path: origin.writers for path, origin in self._origins.items()}
        for path in self._net_changes.keys() - inherited.keys():
            if self._was_deleted_by_others(path):
                inherited[path] = self._other_writers(path)
            elif self._view.has_file_baseline and path not in adopted:
                # With a running deploy among its writers, the file waits for that one. Then both deploys' edits can be
                # adopted together.
                inherited[path] = tuple(filter(self._is_running, self._other_writers(path)))
        return inherited

    def baseline_changes(self) -> Resources:
        """The resources to replace in a baseline. One with no items is to be removed."""
        if self._view.has_file_baseline:
            changes = self._baseline_of_files()
        else:
            changes = self._adopt_by_key(self._own_resources() - self._origins.keys())

        def drops_old_path(origin: DriftedVersion) -> bool:
            return origin.is_removed and changes.get(origin.path) == {}

        # A moved file that is not adopted at its new path keeps its old place in the record.
        for path, origin in self._origins.items():
            if path not in changes and drops_old_path(origin):
                del changes[origin.path]
        for path, origin in self._origins.items():
            if path in changes and drops_old_path(origin):
                self.renamed.setdefault(origin.path, path)
        return {path: items for path, items in changes.items() if not self._view.is_blind_at(Key(path))}

    def _replay(self, path: KeyPath, changes: Sequence[Change]) -> list[DriftedVersion]:
        """Replay the changes of one resource. Returns its versions that held someone else's edits."""
        record = self._view.record.get(path, {})
        is_removed = not self._view.actual.get(path)
        holds_only_own_edits = self._has_earlier_own_edits(path) and not self._other_writers(path)
        versions = []
        with suppress(Conflict):
            for change in changes:
                if change.before and not holds_only_own_edits and self._holds_drift(path, record, change.before):
                    versions.append(DriftedVersion(path, change.before, record, self._other_writers(path), is_removed))
                if not self._view.has_file_baseline:
                    break  # Only the texts of files can be merged.
                record = self._files.replay(path, record, change)
            else:
                self._replayed[path] = record
        present = self._view.actual.get(path, {})
        if present and self._other_writers(path) and self._holds_drift(path, record, present):
            versions.append(DriftedVersion(path, present, record, self._other_writers(path)))
        return versions

    def _holds_drift(self, path: KeyPath, record: Items, actual: Items) -> bool:
        differences = self._view.differences_between(path, record, actual).values()
        return any(difference.kind != "provider_default" for difference in differences)

    def _other_writers(self, path: KeyPath) -> tuple[Writer, ...]:
        episodes = (episode for episode in self._view.episodes_of(path).values() if episode.is_drift)
        writers = [Writer(episode.change_set, episode.changed_by) for episode in episodes]
        writers += (writer for held in self._view.held().get(path, {}).values() for writer in held.writers)
        return distinct(writer for writer in writers if writer.change_set not in self._own_ids)

    def _is_running(self, writer: Writer) -> bool:
        return self._tracker.is_running(writer.change_set)

    def _was_deleted_by_others(self, path: KeyPath) -> bool:
        """Whether the deploy has made a file of the record again, after someone else had deleted it."""
        if not self._view.has_file_baseline or path not in self._net_changes or not self._view.record.get(path):
            return False
        changes = self._change_set.changes[path]
        return any(not change.before for change in changes) and bool(self._other_writers(path))

    def _drifted_elsewhere(self) -> Iterator[DriftedVersion]:
        view = self._view
        drifted = {episode.key.resource for episode in view.episodes() if episode.difference.kind != "provider_default"}
        for path in sorted((drifted | view.held().keys()) - self._change_set.changes.keys()):
            if view.actual.get(path) and (writers := self._other_writers(path)):
                yield DriftedVersion(path, view.actual[path], view.record.get(path, {}), writers)

    def _baseline_of_files(self) -> Resources:
        """Adopt each file by merging its text or, where that fails and the file has no other writer, key by key."""
        changes: Resources = {}
        by_key = set()
        for path in self._own_resources() | self._change_set.changes.keys():
            merged = self._merged(path)
            is_own = path not in self._origins and self._is_unmixed(path) and not self._was_deleted_by_others(path)
            if is_own and (merged is None or self._has_earlier_own_edits(path)):
                by_key.add(path)
            elif merged is not None:
                changes[path] = merged
        return changes | self._adopt_by_key(by_key)

    def _merged(self, path: KeyPath) -> Items | None:
        """The record's version of a file with the deploy's changes, if they merge and touch nothing immutable."""
        merged, record = self._replayed.get(path), self._view.record.get(path, {})
        if merged and path in self._origins:
            try:
                merged = self._files.without_drift_of(self._origins[path], path, merged)
            except Conflict:
                return None
            if record and not merged:
                return None
            if self._finder.has_second_origin(path, self._net_changes[path].before, merged, self._origins[path]):
                return None
        if merged is None:
            return None
        differences = self._view.differences_between(path, record, merged).values()
        if any(difference.immutable for difference in differences):
            return None
        # Where only ignored items have changed, the record stays as it is.
        return merged if differences else record

    def _own_resources(self) -> set[KeyPath]:
        own_id = self._change_set.id
        held = {path for path, keys in self._view.held().items() if any(k.is_also_by(own_id) for k in keys.values())}
        return held | {episode.key.resource for episode in self._view.episodes() if episode.change_set == own_id}

    def _is_unmixed(self, path: KeyPath) -> bool:
        """Whether every held change in a file is the deploy's alone."""
        return all(held.is_only_by(self._own_ids) for held in self._view.held().get(path, {}).values())

    def _has_earlier_own_edits(self, path: KeyPath) -> bool:
        """Whether a file holds edits of the deploy's failed run, or of a deploy that succeeded while this one ran."""
        if any(episode.change_set == self._change_set.id for episode in self._view.episodes_of(path).values()):
            return True
        writers = (writer for held in self._view.held().get(path, {}).values() for writer in held.writers)
        return any(writer.change_set in self._change_set.overlapping_accepted for writer in writers)

    def _adopt_by_key(self, paths: Collection[KeyPath]) -> Resources:
        """Adopt the keys that are the deploy's alone. A file is adopted only if all such keys of it can be."""
        adoption = Adoption(self._view, self._texts, ActionOptions())
        own = [episode for path in sorted(paths) for episode in self._own_keys(path).values()]
        if not self._view.has_file_baseline:
            into_item_baseline(adoption, own)
            return adoption.baseline
        into_file_baseline(adoption, own)
        left = {episode.key for episode in own} - {episode.key for episode in adoption.adopted}
        unmerged = {key.resource for key in left}
        return {path: items for path, items in adoption.baseline.items() if path not in unmerged}

    def _own_keys(self, path: KeyPath) -> Mapping[KeyPath, Episode]:
        """The differences of a resource that are the deploy's alone, as the episodes that they are or would be."""
        own_id = self._change_set.id
        time = self._change_set.started_at
        own = {name: episode for name, episode in self._view.episodes_of(path).items() if episode.change_set == own_id}
        for name, held in self._view.held().get(path, {}).items():
            own.pop(name, None)
            if held.difference and held.is_only_by(self._own_ids):
                key, difference = Key(path, name), held.difference
                own[name] = Episode(
                    id=0,  # This episode is never stored.
                    key=key,
                    difference=difference,
                    born_after=None,
                    born_at=time,
                    detected_at=time,
                    delay_basis=None,
                )
        return {name: episode for name, episode in own.items() if not episode.difference.immutable}
