"""Adopt into a record that is a copy of the actual state: a golden directory or a baseline."""

from collections.abc import Sequence

from driftline.collector.layouts.files import checksum
from driftline.reconcile.adoption import SECRET, Adoption, by_resource
from driftline.reconcile.editor import Editor
from driftline.reconcile.merge import part_at
from driftline.reconcile.patches import Edit
from driftline.reconcile.plan_files import METADATA, recorded_bytes
from driftline.reconcile.planner import Step, in_write_order
from driftline.reconcile.selection import covers, partial_merge
from driftline.reconcile.texts import editable
from driftline.reconcile.tree import WRITABLE_TYPES, Entry, Tree
from driftline.schemas.errors import SkipFinding
from driftline.schemas.history import Episode
from driftline.schemas.keys import CONTENT, LINK, MODE, TYPE, Key, KeyPath, prefixes, show_path, within
from driftline.schemas.layouts import FILES
from driftline.schemas.nodes import ABSENT, item_over
from driftline.schemas.values import Items, encode, holds_secret, is_sealed


def _is_whole(episodes: Sequence[Episode]) -> bool:
    return any(episode.key.attribute in ((), TYPE) for episode in episodes)


def _is_all_content(adoption: Adoption, episodes: Sequence[Episode]) -> bool:
    return set(METADATA).issuperset(partial_merge(adoption.tracker, episodes).keep)


class Golden:
    def __init__(self, adoption: Adoption, root: str) -> None:
        self._adoption, self._tree = adoption, Tree(root)
        self._steps: dict[KeyPath, Step] = {}

    def adopt(self, episodes: Sequence[Episode]) -> None:
        adoption, groups = self._adoption, dict(by_resource(episodes))
        gone = [path for path in reversed(groups) if path not in adoption.actual]
        for path in (*gone, *(path for path in groups if path in adoption.actual)):
            if _is_whole(groups[path]):
                with adoption.taking(groups[path]):
                    self._copy(path)
                continue
            for episode in (episode for episode in groups[path] if episode.key.attribute in METADATA):
                with adoption.taking([episode]):
                    field = "mode" if episode.key.attribute == MODE else "data"
                    self._set(path, self._recorded(path)._replace(**{field: getattr(adoption.present(path), field)}))
            of_content = [episode for episode in groups[path] if episode.key.attribute not in METADATA]
            if of_content := adoption.without_secrets(of_content):
                with adoption.taking(of_content):
                    self._set(path, self._recorded(path).holding(self._content(path, of_content)))
        steps = in_write_order(list(self._steps.values()))
        adoption.edits += (Edit(self._tree.root, step, self._secrets(step)) for step in steps)

    def _entry(self, path: KeyPath) -> Entry | None:
        return self._steps[path].after if path in self._steps else self._tree.read(path)

    def _recorded(self, path: KeyPath) -> Entry:
        if (entry := self._entry(path)) is None:
            raise SkipFinding("the record changed just now: try again")
        return entry

    def _set(self, path: KeyPath, entry: Entry | None) -> None:
        self._steps[path] = Step(path, self._tree.read(path), entry)

    def _copy(self, path: KeyPath) -> None:
        adoption, recorded = self._adoption, self._entry(path)
        for name in self._tree.names(path) if recorded and recorded.type == "directory" else ():
            if self._entry((*path, name)) is not None:
                raise SkipFinding(f"the record keeps {show_path((*path, name))} in it")
        if path not in adoption.actual:
            self._set(path, None)
            return
        present = adoption.present(path)
        if present.type not in WRITABLE_TYPES:
            raise SkipFinding(f"a golden directory cannot hold a {present.type}")
        if present.type == "file" and self._holds_secret(path, present):
            raise SkipFinding(SECRET)
        for folder in list(prefixes(path))[1:-1]:
            if (above := self._entry(folder)) is None:
                self._set(folder, Entry("directory", adoption.present(folder).mode))
            elif above.type != "directory":
                raise SkipFinding(f"{show_path(folder)} is a {above.type} in the record: adopt that first")
        self._set(path, Entry(present.type, present.mode, present.data))

    def _holds_secret(self, path: KeyPath, entry: Entry) -> bool:
        """A file that the record lacks may never have been looked into."""
        self._adoption.source.documents.add(path, checksum(entry.data), entry.data)
        return self._adoption.has_secret(path)

    def _content(self, path: KeyPath, episodes: Sequence[Episode]) -> bytes:
        adoption, present = self._adoption, self._adoption.present(path)
        is_asked = covers(adoption.tracker, adoption.options, Key(path, CONTENT))
        if is_asked and _is_all_content(adoption, episodes) and not self._holds_secret(path, present):
            return present.data
        return adoption.with_actual_fields(path, self._recorded(path).data, episodes)

    def _secrets(self, step: Step) -> list[str] | None:
        source, old = self._adoption.source, step.before
        if old and is_sealed(self._adoption.record.get(step.path, {}).get(LINK)):
            return None
        if not (old and self._adoption.has_secret(step.path)):
            return []
        if source.sealer.is_marked(Key(step.path)) or step.after is None or step.after.type != "file":
            return None
        fields = Editor.towards(step.path, source.rules, editable(old.data)).wanted
        return [fields[name] for name, value in source.sealer.seal(step.path, fields).items() if holds_secret(value)]


def into_baseline(adoption: Adoption, episodes: Sequence[Episode]) -> None:
    """A baseline holds digests of secrets, so it can take these too."""
    for resource, group in by_resource(episodes):
        present, items = adoption.actual.get(resource, {}), dict(adoption.record.get(resource, {}))
        adoption.baseline[resource] = items
        if _is_whole(group):
            with adoption.taking(group):
                adoption.baseline[resource] = present
            continue
        is_file = adoption.source.layout == FILES
        of_content = [episode for episode in group if is_file and episode.key.attribute not in METADATA]
        for episode in (episode for episode in group if episode not in of_content):
            with adoption.taking([episode]):
                _take_item(adoption, items, episode, group)
        if of_content:
            with adoption.taking(of_content):
                items[CONTENT] = _baseline_content(adoption, resource, of_content)


def _take_item(adoption: Adoption, items: Items, episode: Episode, group: Sequence[Episode]) -> None:
    resource, attribute = episode.key
    recorded, present = adoption.record.get(resource, {}), adoption.actual.get(resource, {})
    item = item_over(recorded, attribute) or attribute
    if item != attribute:
        merged = partial_merge(adoption.tracker, group).merge(item, recorded[item], part_at(present, item))
        taken = {} if merged is ABSENT else {item: encode(merged)}
    elif not (taken := {name: value for name, value in present.items() if within(name, item)}):
        part = part_at(present, item)
        taken = {} if part is ABSENT else {item: encode(part)}
    for name in [name for name in items if within(name, item)]:
        del items[name]
    items |= taken


def _baseline_content(adoption: Adoption, path: KeyPath, episodes: Sequence[Episode]) -> str:
    if _is_all_content(adoption, episodes):
        return adoption.actual[path][CONTENT]
    if (recorded := recorded_bytes(adoption.tracker, path)) is None:
        raise SkipFinding("the baseline holds only a digest of the file: adopt all of it")
    data = adoption.with_actual_fields(path, recorded, episodes)
    adoption.source.documents.add(path, checksum(data), data)
    return checksum(data)
