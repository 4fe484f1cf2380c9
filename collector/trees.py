"""The source of the two layouts whose actual state is a directory tree."""

import os
import stat
from collections import ChainMap
from collections.abc import Iterator, Mapping

from driftline.collector import baseline, secrets
from driftline.collector.formats.registry import is_data_file
from driftline.collector.inputs import Input
from driftline.collector.layouts import attributes
from driftline.collector.layouts.declarations import load_declarations
from driftline.collector.layouts.files import FilesReader, checksum
from driftline.collector.looks import ChangeKind, Reader
from driftline.collector.selection import Selection
from driftline.collector.source import Request, Setup, Source
from driftline.collector.walk import Walker
from driftline.schemas.errors import DriftlineError
from driftline.schemas.keys import CONTENT, LINK, MODE, TYPE, Key, KeyPath, prefixes, printable
from driftline.schemas.observation import Document, Reading, Sides
from driftline.schemas.values import Items


class TreeSource(Source):
    def __init__(self, setup: Setup, reader: Reader) -> None:
        super().__init__(setup)
        never = (setup.state.path, *setup.own_files)
        self.selection = Selection(setup.layout, self.rules, setup.target.default_ignores, never)
        if setup.target.actual is None:
            raise DriftlineError(f"the {setup.layout.name} layout reads a folder: set `actual`, or another `layout`")
        self.actual = Walker(setup.target.actual, reader, self.selection, setup.watches)
        self.walkers = [self.actual]
        self._record_file: Input[Reading] | None = None

    def _watch_record_file(self) -> None:
        path = self.setup.target.record or self.setup.state.baseline(self.setup.name)
        self._record_file = Input(path, lambda: self._load_record(path))
        self.inputs.insert(0, self._record_file)

    def _load_record(self, path: str) -> Reading:
        if self.setup.target.record is None:
            return self._load_baseline(path)
        record = self._parse_record(path)
        if not record.resources:
            raise DriftlineError(f"{printable(path)}: the record declares nothing, so nothing can be compared")
        return record

    def _load_baseline(self, path: str) -> Reading:
        record = baseline.load(path, self.layout)
        record.blind = {
            scope: f"unreadable when the baseline was taken ({cause})"
            for scope, cause in record.blind.items()
            if not self.selection.is_ignored(scope, is_folder=False)
        }
        # It may have been taken with the default ignores turned off.
        if unlisted := set(filter(self.selection.is_unlisted, {name for path in record.resources for name in path})):
            record.resources = {r: items for r, items in record.resources.items() if unlisted.isdisjoint(r)}
        return record

    def _parse_record(self, path: str) -> Reading:
        return Reading(scopes=[()], resources=attributes.load_record(path))

    def _read_record_file(self) -> Reading:
        file = self._record_file
        return (file.reload() if file and file.changed() is not None else None) or Reading()

    def _read_all(self, request: Request) -> Reading:
        self.actual.progress = request.progress or (lambda count: None)
        return self.actual.look(request.paths, request.accept)

    def _read(self, request: Request, known: Sides) -> tuple[Reading, Reading]:
        record = self._read_record_file()
        return record, self._read_all(request) if record.scopes or known.record else Reading()

    def change_time(self, key: Key) -> int | None:
        return self.actual.change_time(self.layout.place(key))

    def sweep(self, top: KeyPath, reread: bool) -> Iterator[list[KeyPath]]:
        for walker in self.walkers:
            yield from walker.sweep(top, reread)


class AttributesSource(TreeSource):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup, attributes.AttributesReader())
        self._watch_record_file()


class FilesSource(TreeSource):
    """Only a file whose checksum differs from the record's is parsed."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup, FilesReader(self._on_actual_content))
        self.actual.may_share = False  # Without a record to compare with, the bytes of every file are needed.
        self._record: Mapping[KeyPath, Items] = {}
        self._declared_contents: dict[KeyPath, bytes] = {}
        self._golden: Walker | None = None
        self._golden_error: str | None = None
        if (record := setup.target.record) and (os.path.isdir(record) or not is_data_file(record)):
            self._golden = Walker(record, FilesReader(lambda *_: None, golden=True), self.selection, setup.watches)
            self.walkers.insert(0, self._golden)
        else:
            self.partial = record is not None
            self._watch_record_file()

    @property
    def error(self) -> str | None:
        return self._golden_error or super().error

    def _parse_record(self, path: str) -> Reading:
        resources, self._declared_contents = load_declarations(path, self.rules)
        closed = (r for r, items in resources.items() if MODE in items and not int(items[MODE], 8) & stat.S_IROTH)
        return Reading(scopes=[()], resources=resources, marked=set(map(Key, closed)))

    def _read(self, request: Request, known: Sides) -> tuple[Reading, Reading]:
        if self._golden:
            record, request = self._read_golden(self._golden, request)
        else:
            record = self._read_record_file()
        if not (record.scopes or known.record):
            return record, Reading()
        self._record = record.resources if () in record.scopes else ChainMap(record.resources, known.record)  # type: ignore[arg-type]
        self.sealer.mark(record.marked)
        if self.partial and (record.scopes or request.everything):
            self.selection.restrict(self._record)
            request = request._replace(paths=[()])
        self.actual.may_share = not self.setup.watches
        actual = self._read_all(request)
        self._record, self.actual.may_share = {}, False
        self.sealer.mark(actual.marked)
        if self.setup.target.record is not None:
            self._keep_record_documents(record, actual, known)
        return record, actual

    def _read_golden(self, golden: Walker, request: Request) -> tuple[Reading, Request]:
        """Each path is read on both sides at once, so that a deploy is never judged by the record before it."""
        held: set[KeyPath] = set()

        def accept(path: KeyPath, kind: ChangeKind) -> bool:
            if request.accept and not request.accept(path, kind):
                held.add(path)
            return path not in held

        record = golden.look(request.paths, accept)
        if () in record.scopes:
            self._golden_error = record.blind.get(())
        paths = [path for path in request.paths if held.isdisjoint(prefixes(path))]
        return Reading() if self._golden_error else record, request._replace(paths=paths)

    def _on_actual_content(self, path: KeyPath, content: str, data: bytes | None, private: bool) -> None:
        is_ruled = self.rules.decides_secrets and self._is_ruled_sensitive(path)
        if private or is_ruled:
            self.sealer.mark([Key(path)])
        declared = self._record.get(path)
        differs = not (declared and self.sealer.stands_for(path, declared.get(CONTENT), content))
        to_keep = data is not None and differs and (bool(declared) or self.documents.persistent)
        if self.actual.again is not None:
            self.actual.again += [path] * (to_keep or is_ruled)
        elif to_keep and data is not None:
            self.documents.add(path, content, data)

    def _is_ruled_sensitive(self, path: KeyPath) -> bool:
        return bool(self.rules.settings(Key(path, CONTENT)).sensitive)

    def _keep_record_documents(self, record: Reading, actual: Reading, known: Sides) -> None:
        """After the actual state was read, because a file that is private there is private in the record too."""
        present = ChainMap(actual.resources, known.actual)  # type: ignore[arg-type]
        for path, items in record.resources.items():
            if (content := items.get(CONTENT)) is None:
                continue
            if self._is_ruled_sensitive(path) or _in_closed_folder(path, present):
                self.sealer.mark([Key(path)])
            settled = known.record if self.documents.persistent else present
            if not self.sealer.stands_for(path, settled.get(path, {}).get(CONTENT), content):
                data = self._record_content(path)
                if data is not None and checksum(data) == content:
                    self.documents.add(path, content, data)

    def declared_content(self, path: KeyPath) -> bytes | None:
        return self._declared_contents.get(path)

    def _record_content(self, path: KeyPath) -> bytes | None:
        """The bytes that a golden directory or a declaration holds for a file, unless it is large."""
        if self._golden is None:
            return self.declared_content(path)
        return self._bytes_at(self._golden.root, path)

    def _bytes_at(self, root: str, path: KeyPath) -> bytes | None:
        found: dict[KeyPath, bytes | None] = {}
        reader = FilesReader(lambda at, _, data, __: found.update({at: data}))
        Walker(root, reader, self.selection, remember=False).look([path])
        return found.get(path)

    def document(self, resource: KeyPath, content: str) -> Document | None:
        if self.documents.get(resource, content) is None:
            for data in (self._record_content(resource), self._bytes_at(self.actual.root, resource)):
                if data is not None:
                    self.documents.add(resource, checksum(data), data)
        return self.documents.get(resource, content)

    def _inspect(self, resource: KeyPath, items: Items) -> Items:
        """Only declarations hold fields. Those of other files are inspected with their documents."""
        if LINK in items and secrets.looks_secret(items[LINK]):
            items = items | {LINK: self.sealer.seal_value(resource, items[LINK])}
        return super()._inspect(resource, items) if self.partial else items


def _in_closed_folder(path: KeyPath, resources: Mapping[KeyPath, Items]) -> bool:
    folders = (resources.get(path[:length], {}) for length in range(1, len(path)))
    return any(items.get(TYPE) == "directory" and not int(items[MODE], 8) & stat.S_IXOTH for items in folders)
