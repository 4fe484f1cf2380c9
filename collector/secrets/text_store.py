"""What is kept of text files, for field-level findings and line diffs: one compressed file for each version."""

import glob
import os
import re
import zlib
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

import msgspec
from msgspec.structs import replace

from driftline.collector.formats.registry import format_for, format_named
from driftline.collector.secrets import detection
from driftline.collector.secrets.sealer import Sealer
from driftline.schemas.errors import ParseError
from driftline.schemas.keys import CONTENT, Key, KeyPath
from driftline.schemas.observation import Document
from driftline.schemas.rules import Rules
from driftline.schemas.values import SEALED, plain_text
from driftline.statedir.writing import store_file
from driftline.system.decoding import file_text


class TextStore:
    """The kept texts of one target. Without a folder they are held in memory.

    One that is lost only costs detail: the checksum still differs.
    """

    def __init__(self, sealer: Sealer, rules: Rules, folder: str | None, writable: bool) -> None:
        self._sealer = sealer
        self._rules = rules
        self._folder = folder
        self._held: dict[str, Document] = {}
        self.persistent = writable and folder is not None

    def add(self, resource: KeyPath, content: str, data: bytes) -> None:
        """Keep one version of a file. This marks the secrets that it holds."""
        text = file_text(data)
        if text is None:
            return
        if detection.holds_private_key(text):
            self._sealer.mark([Key(resource)])
        digest = self._sealer.digest(resource, plain_text(text))
        text = text.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")
        document = Document(digest=digest, text=text, verbatim=True)
        marked = self._rules.decides_secrets or self._sealer.has_secret(resource)
        if marked or detection.may_hold_secret(text) or format_for(resource, text, self._rules).secret_members:
            document = self._sealed(resource, document)
        if not document.verbatim:
            # With the rest of the text known, a plain checksum would let the secret be guessed.
            self._sealer.mark([Key(resource, CONTENT)])
        self._save(self._name(resource, content), document)

    def get(self, resource: KeyPath, content: str) -> Document | None:
        """One version of a file, with its fields, sealed by all that is known by now."""
        document = self._load(self._name(resource, content))
        return document and self._parsed(resource, self._sealed(resource, document))

    def reseal(self, resource: KeyPath) -> None:
        """Remove from earlier versions of a file what has turned out to be sensitive."""
        if self.persistent and self._folder:
            for name in glob.glob(self._prefix(resource) + "*", root_dir=self._folder):
                if (document := self._load(name)) and (sealed := self._sealed(resource, document)) != document:
                    self._save(name, sealed)

    def prune(self, wanted: Iterable[tuple[KeyPath, str]], saved_before: int) -> None:
        """Remove the versions that are not wanted. A recent one may belong to a cycle that is still running."""
        kept = {self._name(resource, content) for resource, content in wanted}
        for name in set(glob.glob("*/*", root_dir=self._folder)) - kept if self._folder else ():
            with suppress(OSError):
                if os.stat(path := f"{self._folder}/{name}").st_mtime_ns // 1000 < saved_before:
                    os.unlink(path)

    def _parsed(self, resource: KeyPath, document: Document) -> Document:
        if not document.verbatim or document.text is None or document.format is not None:
            return document
        text = plain_text(document.text)
        private = self._sealer.is_marked(Key(resource))
        format = format_for(resource, text, self._rules)
        try:
            parsed = format.parse(text)
        except ParseError as error:
            return replace(document, format=format.name, error=f"line {error.line}" if private else str(error))
        return replace(
            document, format=format.name, fields=parsed and parsed.fields, order=parsed.order if parsed else ()
        )

    def _sealed(self, resource: KeyPath, source: Document) -> Document:
        private = self._sealer.is_marked(Key(resource))
        document = self._parsed(resource, source)
        text = None if private else document.text
        if text is not None and document.verbatim:
            text = detection.redact(text, partial(self._sealer.digest, resource))
            if document.error and text != document.text:
                text = None  # In a broken structure there is no telling where a secret ends.
        if document.fields is not None:
            plain = dict(document.fields)
            fields = self._sealer.seal(resource, self._sealer.inspect(resource, plain))
            suspicious = private and format_named(document.format or "text").reads_bare_words
            if any(_name_may_be_secret(name, value, suspicious) for name, value in plain.items()):
                return replace(document, text=None, verbatim=False, fields=None, order=())
            if fields != plain:
                return replace(document, text=None, verbatim=False, fields=tuple(fields.items()))
        return source if text == source.text else replace(document, text=text, verbatim=False)

    def _prefix(self, resource: KeyPath) -> str:
        digest = self._sealer.digest(resource, "").removeprefix(SEALED)
        return f"{digest[:2]}/{digest[2:18]}-"

    def _name(self, resource: KeyPath, content: str) -> str:
        """The name of a version's file. It is the same for a checksum and for its sealed form."""
        return self._prefix(resource) + self._sealer.seal_value(resource, content).removeprefix(SEALED)

    def _save(self, name: str, document: Document) -> None:
        if not self.persistent or self._folder is None:
            self._held[name] = document
            return
        store_file(os.path.join(self._folder, name), zlib.compress(msgspec.msgpack.encode(document), 1), durable=False)

    def _load(self, name: str) -> Document | None:
        if name not in self._held and self._folder is not None:
            with suppress(OSError, zlib.error, msgspec.DecodeError), open(f"{self._folder}/{name}", "rb") as file:
                return msgspec.msgpack.decode(zlib.decompress(file.read()), type=Document)
        return self._held.get(name)


def _name_may_be_secret(name: KeyPath, value: str, suspicious: bool) -> bool:
    """A bare token or a line of base64 can parse as a field's name, and names are not sealed."""
    if suspicious and value.strip("=") in ("", "(set)") and not re.fullmatch(r"[A-Z]{1,12}(?:_[A-Z0-9]+)*", name[-1]):
        return True
    return detection.looks_secret(".".join(name))
