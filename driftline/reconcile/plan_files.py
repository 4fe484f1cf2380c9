"""Plan the writes for the `files` layout."""

import grp
import os
import pwd
import stat
from functools import cached_property

from driftline.collector.formats.registry import record_format
from driftline.collector.layouts.declarations import declared_path, load_declarations
from driftline.collector.layouts.files import checksum
from driftline.collector.trees import FilesSource
from driftline.cycle import Tracker
from driftline.differ.compare.files import DECLARED_ABSENT
from driftline.reconcile.editor import Editor, fields_of
from driftline.reconcile.planner import DIGEST_ONLY, Planner, Step
from driftline.reconcile.selection import covers
from driftline.reconcile.texts import editable
from driftline.reconcile.tree import WRITABLE_TYPES, Entry, Tree
from driftline.schemas.errors import SkipFinding
from driftline.schemas.history import Episode
from driftline.schemas.keys import CONTENT, FILE_ATTRIBUTES, GROUP, LINK, MODE, OWNER, TYPE, Key, KeyPath
from driftline.schemas.nodes import as_map
from driftline.schemas.observation import Resources
from driftline.schemas.values import Items, Node, is_sealed
from driftline.system.decoding import file_text, parse_file

METADATA = (MODE, OWNER, GROUP, LINK)
_OTHERS = stat.S_IRWXG | stat.S_IRWXO


def recorded_bytes(tracker: Tracker, path: KeyPath) -> bytes | None:
    """A file's content as the record has it, or None where it has only a digest."""
    source, record = tracker.source, tracker.setup.target.record
    assert isinstance(source, FilesSource)
    content = tracker.ledger.record.resources[path][CONTENT]
    if record is None:
        document = source.documents.get(path, content)
        texts = [document.text] if document and document.text is not None else []
        found = [text.encode(name, "replace") for text in texts for name in ("utf-8", "utf-16-le", "utf-16-be")]
    elif source.partial:
        found = [data for data in [source.declared_content(path)] if data is not None]
    else:
        found = [entry.data for entry in [Tree(record).read(path)] if entry]
    return next((d for d in (*found, b"") if source.sealer.stands_for(path, content, checksum(d))), None)


class FilesPlanner(Planner):
    @cached_property
    def _declarations(self) -> Resources:
        """With their secrets, which the history has only as digests."""
        return load_declarations(self.tracker.setup.target.record or "", self.source.rules).resources

    @cached_property
    def _written_fields(self) -> dict[KeyPath, Node]:
        record = self.tracker.setup.target.record or ""
        entries = as_map(parse_file(record, record_format(record).tree))
        return {declared_path(name): as_map(entry).get("fields") for name, entry in entries.items()}

    def _file_of(self, episode: Episode) -> KeyPath:
        return episode.key.resource

    def _declares(self, path: KeyPath) -> bool:
        return self.tracker.ledger.record.resources.get(path, {TYPE: DECLARED_ABSENT}).get(TYPE) != DECLARED_ABSENT

    def _step(self, path: KeyPath, before: Entry | None, episodes: list[Episode]) -> Step:
        if not self._declares(path):
            return Step(path, before, None, episodes)
        record = self.tracker.ledger.record.resources[path]
        if before is None or any(episode.key.attribute in ((), TYPE) for episode in episodes):
            return Step(path, before, self._new(path, record), episodes)
        after, closed = before, list[Episode]()
        for episode in (episode for episode in episodes if episode.key.attribute in METADATA):
            with self.holding([episode]):
                after = self._with(path, after, episode.key.attribute, record)
                closed.append(episode)
        if of_content := [episode for episode in episodes if episode.key.attribute not in METADATA]:
            with self.holding(of_content):
                after = after.holding(self._content(path, before.data, {e.key.attribute for e in of_content}))
                closed += of_content
        return Step(path, before, after, closed)

    def _new(self, path: KeyPath, record: Items) -> Entry:
        kind = record.get(TYPE, "")
        if kind not in WRITABLE_TYPES or (kind == "link" and LINK not in record):
            raise SkipFinding("the record does not say enough to create it")
        entry = Entry(kind, {"directory": 0o755, "link": 0o777}.get(kind, 0o644))
        if kind == "file":
            data = recorded_bytes(self.tracker, path) if CONTENT in record else self._with_fields(path, b"", None)
            if data is None:
                raise SkipFinding(DIGEST_ONLY)
            entry = entry.holding(data)
        entry = entry._replace(mode=int(record[MODE], 8) if MODE in record else entry.mode)
        # git does not keep 0600, so a golden file's mode is no reason to create a secret open to all.
        is_golden = self.tracker.setup.target.record is not None and not self.source.partial
        if kind == "file" and self.source.sealer.is_marked(Key(path)) and not self.options.force:
            hidden = entry.mode & stat.S_IROTH and (is_golden or MODE not in record)
            entry = entry._replace(mode=entry.mode & ~_OTHERS if hidden else entry.mode)
        for attribute in record.keys() & {OWNER, GROUP, LINK}:
            entry = self._with(path, entry, attribute, record)
        return entry

    def _with(self, path: KeyPath, entry: Entry, attribute: KeyPath, record: Items) -> Entry:
        value = record[attribute]
        if attribute == LINK:
            if is_sealed(value):
                raise SkipFinding("its target holds a secret: restore it by hand")
            return entry._replace(data=os.fsencode(value))
        if attribute == MODE:
            is_closed = entry.type == "directory" and not entry.mode & stat.S_IXOTH
            widens = int(value, 8) & ~entry.mode & _OTHERS
            if widens and not self.options.force and (is_closed or self.source.sealer.is_marked(Key(path))):
                raise SkipFinding("the record would open something sensitive to more users (--force overrides)")
            return entry._replace(mode=int(value, 8))
        try:
            if attribute == OWNER:
                return entry._replace(uid=int(value) if value.isdigit() else pwd.getpwnam(value).pw_uid)
            return entry._replace(gid=int(value) if value.isdigit() else grp.getgrnam(value).gr_gid)
        except KeyError:
            raise SkipFinding(f"this host has no {attribute[0][1:]} named {value}") from None

    def _with_fields(self, path: KeyPath, data: bytes, chosen: set[KeyPath] | None) -> bytes:
        declared = self._declarations.get(path, {}) if self.source.partial else {}
        fields = {name: value for name, value in declared.items() if name not in FILE_ATTRIBUTES}
        if not fields:
            return data
        editor = Editor.declared(path, self.source.rules, editable(data), fields, self._written_fields[path])
        return editor.take(data, lambda attribute: chosen is None or attribute in chosen)

    def _is_guarded(self, key: Key) -> bool:
        return self.source.rules.ignores(key) or bool(self.source.rules.settings(key).immutable)

    def _content(self, path: KeyPath, data: bytes, chosen: set[KeyPath]) -> bytes:
        if CONTENT not in self.tracker.ledger.record.resources[path]:
            return self._with_fields(path, data, chosen)
        episodes = self.tracker.ledger.episodes.of(path)
        others = episodes.keys() - chosen - set(METADATA)
        if any(self.protection(episodes[attribute]) for attribute in others):
            raise SkipFinding("rewriting the file would undo an acknowledged change or a live fix (--force overrides)")
        donor = recorded_bytes(self.tracker, path)
        if donor is None:
            raise SkipFinding(DIGEST_ONLY)
        editor = None if file_text(donor) is None else Editor.towards(path, self.source.rules, editable(donor))
        if editor is None or fields_of(editor.format, editable(donor)) is None:
            return donor
        mismatches = None if file_text(data) is None else editor.mismatches(editable(data))
        if mismatches is None:
            guarded = any(self._is_guarded(Key(path, attribute)) for attribute in editor.wanted)
            if guarded and not self.options.force:
                raise SkipFinding(
                    "it does not parse, so its immutable or ignored fields cannot be kept (--force overrides)"
                )
            return donor
        keep = others | {attribute for attribute in mismatches if self.source.rules.ignores(Key(path, attribute))}
        if not keep and (CONTENT in chosen or covers(self.tracker, self.options, Key(path, CONTENT))):
            return donor
        if CONTENT not in chosen:
            return editor.take(data, lambda attribute: attribute not in keep, editable(donor))
        # Only the record's own text has the right order, so what must stay is carried over into that.
        back = Editor.towards(path, self.source.rules, editable(data))._replace(to_record=False)
        return back.take(donor, keep.__contains__, editable(data))
