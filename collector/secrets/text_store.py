"""The kept texts of a target, for findings by field, line diffs and `apply`: one compressed file for each version."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress

import msgspec
from isal import isal_zlib
from msgspec.structs import replace

from driftline.collector.secrets.binaries import binary_holds_secret
from driftline.collector.secrets.documents import document_to_compare, document_to_keep, resealed
from driftline.collector.secrets.file_secrets import FileSecrets
from driftline.collector.secrets.redaction import redacted, removed_words, restored
from driftline.collector.secrets.renamed import renamed_secrets
from driftline.collector.secrets.sealer import Sealer
from driftline.schemas.documents import Document
from driftline.schemas.keys import CONTENT, FILE_ATTRIBUTES, Key, KeyPath
from driftline.schemas.rules import Rules
from driftline.schemas.values import HIDDEN, SEALED, Items, plain_text
from driftline.statedir.writing import store_file
from driftline.system.decoding import file_text, first_undecoded_line
from driftline.upgrades.texts import possible_codecs

_MOST_PARSED = 3


class TextStore:
    """Keeps each version of each text file, in memory if there is no writable folder.

    Losing a text costs only detail: the file's checksum still shows that it differs.
    """

    def __init__(self, sealer: Sealer, rules: Rules, folder: str | None, writable: bool) -> None:
        self._sealer = sealer
        self._rules = rules
        self._folder = folder
        self._in_memory: dict[str, Document] = {}
        #: A cache of the last few documents that were parsed, by their names and the sealer's revision, oldest first.
        self._parsed: dict[tuple[str, int], Document] = {}
        self.persistent = writable and folder is not None
        #: The record, if it declares single fields of files.
        self.declared: Mapping[KeyPath, Items] = {}

    def _file(self, resource: KeyPath) -> FileSecrets:
        declared = frozenset(self.declared.get(resource, ())).difference(FILE_ATTRIBUTES)
        return FileSecrets(self._sealer, self._rules, resource, declared)

    def add(self, resource: KeyPath, content: str, data: bytes) -> None:
        """Keep one version of a file. This marks the secrets that it holds."""
        if document := document_to_keep(self._file(resource), data):
            self._save(self._name(resource, content), document)
            if document.text and not document.verbatim:
                self._mark_renamed_secrets(resource, data, document.text)

    def _mark_renamed_secrets(self, resource: KeyPath, data: bytes, kept: str) -> None:
        if len(names := self._versions(resource)) > 1:
            text = plain_text(file_text(data) or "")
            earlier = (plain_text(document.text or "") for document in map(self._load, names) if document)
            for word in renamed_secrets(text, self._file(resource).all_in(text), kept, earlier):
                self._sealer.mark_word(resource, word)

    def is_secret_binary(self, resource: KeyPath, data: bytes) -> bool:
        """Whether bytes that are no text hold a secret, unless a rule says that the file has none."""
        if file_text(data) is not None or self._rules.settings(Key(resource, CONTENT)).sensitive is False:
            return False
        return binary_holds_secret(data)

    def get(self, resource: KeyPath, content: str) -> Document | None:
        """A version of a file, with its fields, sealed by all that is known by now."""
        name = self._name(resource, content)
        if (parsed := self._parsed.pop((name, self._sealer.revision), None)) is None:
            if (document := self._load(name)) is None:
                return None
            parsed = document_to_compare(self._file(resource), document)
        recent = list(self._parsed.items())[1 - _MOST_PARSED :]
        self._parsed = dict([*recent, ((name, self._sealer.revision), parsed)])
        return parsed

    def sealed(self, resource: KeyPath, content: str) -> Document | None:
        """A version of a file, sealed by all that is known by now. It is parsed only if it may hold a secret."""
        document = self._load(self._name(resource, content))
        return document and resealed(self._file(resource), document)

    def text_of(self, resource: KeyPath, content: str) -> str | None:
        document = self.sealed(resource, content)
        return document.text if document else None

    def may_have_fields(self, resource: KeyPath, content: str, longest: int) -> bool:
        """Whether a version is worth parsing: it is kept, has a known format, and is no longer than `longest`."""
        document = self._load(self._name(resource, content))
        if document is None or len(document.text or "") > longest:
            return False
        if not document.verbatim:
            return document.fields is not None
        return self._file(resource).format_of(plain_text(document.text or "")).name != "text"

    def restore(self, resource: KeyPath, content: str, present: Callable[[], bytes], exactly: bool) -> Iterator[bytes]:
        """Candidates for a version's bytes, for the caller to check. Its secrets are taken from the `present` file."""
        document = self._load(self._name(resource, content))
        if document is None:
            return
        text = document.text
        if text and not document.verbatim:
            file, now = self._file(resource), plain_text(file_text(present()) or "")
            text = restored(text, now, file.all_in(now), file.digest, exactly)
        if text:
            for codec in possible_codecs(text, document.codec):
                with suppress(UnicodeError):
                    yield text.encode(codec, "surrogateescape")

    def reseal(self, resource: KeyPath) -> set[str] | None:
        """Remove from all versions of a file what has turned out to be sensitive.

        Returns the words that this took out of their texts, or None if no version changed.
        """
        words = None
        for name in self._versions(resource):
            if (document := self._load(name)) and (sealed := resealed(self._file(resource), document)) != document:
                self._save(name, sealed)
                words = (words or set()) | removed_words(document.text or "", sealed.text or "")
        return words

    def secret_words(self, resource: KeyPath, lines: str) -> set[str]:
        """The words of the secrets in some lines of a file."""
        file = self._file(resource)
        return removed_words(lines, redacted(lines, file.detected_in(lines), file.digest)) - set(
            re.findall(r"\w+", HIDDEN)
        )

    def drop(self, resource: KeyPath, content: str, unless: Iterable[str]) -> None:
        """Remove one version of a file, unless it is also one of the versions in `unless`."""
        if self.persistent and (name := self._name(resource, content)) not in (self._name(resource, c) for c in unless):
            with suppress(OSError):
                os.unlink(f"{self._folder}/{name}")

    def prune(self, wanted: Iterable[tuple[KeyPath, str]], saved_before: int) -> None:
        """Remove the versions that are not wanted. A recent one may belong to a cycle that is still running."""
        kept = {self._name(resource, content) for resource, content in wanted}
        for name in set(glob.glob("*/*", root_dir=self._folder)) - kept if self._folder else ():
            with suppress(OSError):
                if os.stat(path := f"{self._folder}/{name}").st_mtime_ns // 1000 < saved_before:
                    os.unlink(path)

    def _versions(self, resource: KeyPath) -> list[str]:
        """The names of a file's versions that can be written to."""
        return glob.glob(self._prefix(resource) + "*", root_dir=self._folder) if self.persistent else []

    def _prefix(self, resource: KeyPath) -> str:
        digest = self._sealer.digest(resource, "").removeprefix(SEALED)
        return f"{digest[:2]}/{digest[2:18]}-"

    def _name(self, resource: KeyPath, content: str) -> str:
        """The name of a version's file. It is the same for a checksum and for its sealed form."""
        return self._prefix(resource) + self._sealer.seal_value(resource, content).removeprefix(SEALED)

    def _save(self, name: str, document: Document) -> None:
        self._parsed.pop((name, self._sealer.revision), None)
        if not self.persistent or self._folder is None:
            self._in_memory[name] = document
            return
        if document.text and first_undecoded_line(document.text):
            document = replace(document, text=None, undecoded=document.text.encode("utf-8", "surrogateescape"))
        store_file(
            os.path.join(self._folder, name), isal_zlib.compress(msgspec.msgpack.encode(document), 1), durable=False
        )

    def _load(self, name: str) -> Document | None:
        if name in self._in_memory or self._folder is None:
            return self._in_memory.get(name)
        try:
            with open(f"{self._folder}/{name}", "rb") as file:
                document = msgspec.msgpack.decode(isal_zlib.decompress(file.read()), type=Document)
        except (OSError, isal_zlib.error, msgspec.DecodeError):  # type: ignore[misc]
            return None
        if document.undecoded is None:
            return document
        return replace(document, text=document.undecoded.decode("utf-8", "surrogateescape"), undecoded=None)
