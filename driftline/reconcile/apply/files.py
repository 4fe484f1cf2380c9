"""Plan the writes for a tree of files."""

import grp
import os
import pwd
import stat
from functools import cached_property

from driftline.collector.formats.registry import record_format
from driftline.collector.records.declarations import declared_path, load_declarations
from driftline.differ.compare.files import DECLARED_ABSENT
from driftline.reconcile.apply.planner import DIGEST_ONLY, Planner
from driftline.reconcile.editor import Editor, fields_of
from driftline.reconcile.selection import covers
from driftline.reconcile.steps import Step
from driftline.reconcile.texts import editable
from driftline.reconcile.tree import MAX_BYTES, WRITABLE_TYPES, Entry
from driftline.schemas.errors import SkipFinding
from driftline.schemas.history import Episode
from driftline.schemas.keys import CONTENT, FILE_ATTRIBUTES, GROUP, LINK, METADATA, MODE, OWNER, TYPE, Key, KeyPath
from driftline.schemas.nodes import as_map
from driftline.schemas.observation import RecordKind, Resources
from driftline.schemas.values import Items, Node, is_sealed
from driftline.system.decoding import file_text, parse_file

_OTHERS = stat.S_IRWXG | stat.S_IRWXO


class FilesPlanner(Planner):
    @cached_property
    def _declarations(self) -> Resources:
        """The declarations with their secrets, which the history has only as digests."""
        return load_declarations(self.view.target.record or "", self.view.rules).resources

    @cached_property
    def _written_fields(self) -> dict[KeyPath, Node]:
        record = self.view.target.record or ""
        entries = as_map(parse_file(record, record_format(record).tree))
        return {declared_path(name): as_map(entry).get("fields") for name, entry in entries.items()}

    def _file_of(self, episode: Episode) -> KeyPath:
        return episode.key.resource

    def _declares(self, path: KeyPath) -> bool:
        return self.view.record.get(path, {TYPE: DECLARED_ABSENT}).get(TYPE) != DECLARED_ABSENT

    def _step(self, path: KeyPath, before: Entry | None, episodes: list[Episode]) -> Step:
        if not self._declares(path):
            return Step(path, before, None, episodes)
        record = self.view.record[path]
        if before is None or any(episode.key.attribute in ((), TYPE) for episode in episodes):
            return Step(path, before, self._new(path, record), episodes)
        after, closed = before, list[Episode]()
        for episode in (episode for episode in episodes if episode.key.attribute in METADATA):
            with self.leaving_on_failure([episode]):
                after = self._with(path, after, episode.key.attribute, record)
                closed.append(episode)
        if of_content := [episode for episode in episodes if episode.key.attribute not in METADATA]:
            with self.leaving_on_failure(of_content):
                after = after.holding(self._content(path, before.data, {e.key.attribute for e in of_content}))
                closed += of_content
        return Step(path, before, after, closed)

    def _new(self, path: KeyPath, record: Items) -> Entry:
        kind = record.get(TYPE, "")
        if kind not in WRITABLE_TYPES or (kind == "link" and LINK not in record):
            raise SkipFinding("the record does not say enough to create it")
        entry = Entry(kind, {"directory": 0o755, "link": 0o777}.get(kind, 0o644))
        if kind == "file":
            data = (
                self.view.recorded_bytes(path, MAX_BYTES) if CONTENT in record else self._with_fields(path, b"", None)
            )
            if data is None:
                raise SkipFinding(DIGEST_ONLY)
            entry = entry.holding(data)
        entry = entry._replace(mode=int(record[MODE], 8) if MODE in record else entry.mode)
        # git does not keep 0600, so a golden file's mode is no reason to create a secret open to all.
        is_golden = self.view.record_kind is RecordKind.GOLDEN
        if kind == "file" and self.view.is_sensitive(Key(path)) and not self.options.force:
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
            if widens and not self.options.force and (is_closed or self.view.is_sensitive(Key(path))):
                raise SkipFinding("the record would open something sensitive to more users (--force overrides)")
            return entry._replace(mode=int(value, 8))
        try:
            if attribute == OWNER:
                return entry._replace(uid=int(value) if value.isdigit() else pwd.getpwnam(value).pw_uid)
            return entry._replace(gid=int(value) if value.isdigit() else grp.getgrnam(value).gr_gid)
        except KeyError:
            raise SkipFinding(f"this host has no {attribute[0][1:]} named {value}") from None

    def _with_fields(self, path: KeyPath, data: bytes, chosen: set[KeyPath] | None) -> bytes:
        declared = self._declarations.get(path, {}) if self.view.record_kind is RecordKind.DECLARATIONS else {}
        fields = {name: value for name, value in declared.items() if name not in FILE_ATTRIBUTES}
        if not fields:
            return data
        editor = Editor.declared(path, self.view.rules, editable(data), fields, self._written_fields[path])
        return editor.take(data, lambda attribute: chosen is None or attribute in chosen)

    def _is_guarded(self, key: Key) -> bool:
        return self.view.rules.ignores(key) or bool(self.view.rules.settings(key).immutable)

    def _content(self, path: KeyPath, data: bytes, chosen: set[KeyPath]) -> bytes:
        if CONTENT not in self.view.record[path]:
            return self._with_fields(path, data, chosen)
        episodes = self.view.episodes_of(path)
        others = episodes.keys() - chosen - set(METADATA)
        if any(self.protection(episodes[attribute]) for attribute in others):
            raise SkipFinding("rewriting the file would undo an acknowledged change or a live fix (--force overrides)")
        donor = self.view.recorded_bytes(path, MAX_BYTES)
        if donor is None:
            raise SkipFinding(DIGEST_ONLY)
        editor = None if file_text(donor) is None else Editor.towards(path, self.view.rules, editable(donor))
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
        keep = others | {attribute for attribute in mismatches if self.view.rules.ignores(Key(path, attribute))}
        if not keep and (CONTENT in chosen or covers(self.view, self.options, Key(path, CONTENT))):
            return donor
        if CONTENT not in chosen:
            return editor.take(data, lambda attribute: attribute not in keep, editable(donor))
        # Only the record's own text has the right order, so what must stay is carried over into that.
        back = Editor.towards(path, self.view.rules, editable(data))._replace(to_record=False)
        return back.take(donor, keep.__contains__, editable(data))
