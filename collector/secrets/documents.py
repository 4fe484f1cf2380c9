"""Make what may be kept of a text file: its text and its fields, with a digest in place of each secret."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from driftline.collector.formats.base import Fields, Format
from driftline.collector.formats.lines import LineFormat
from driftline.collector.formats.registry import format_for, format_named, may_hold_unnamed_secrets
from driftline.collector.secrets.detection import holds_private_key, merged, secrets_in
from driftline.collector.secrets.fields import (
    SecretFields,
    names_depend_on,
    names_hold_secret,
    places_of_names,
    telling_words,
)
from driftline.collector.secrets.named_values import Span
from driftline.collector.secrets.names import has_secret_word, is_secret_file, secret_words_in
from driftline.collector.secrets.redaction import redacted
from driftline.collector.secrets.sealer import Sealer
from driftline.collector.secrets.secret_names import Labels, label_of, relabelled, secret_names, with_labels
from driftline.collector.secrets.tables import listed_words
from driftline.schemas.documents import Document, Meaning, WrittenForm
from driftline.schemas.errors import ParseError
from driftline.schemas.keys import BRACKET, CONTENT, Key, KeyPath, bare_name, prefixes
from driftline.schemas.nodes import dig
from driftline.schemas.rules import Rules
from driftline.schemas.values import (
    NULL,
    Items,
    decode,
    encode,
    holds_secret,
    is_sealed,
    paths_in,
    plain_text,
    storable,
    without_lines,
)
from driftline.system.decoding import encoding_of, file_text

#: A shorter text is parsed on the slightest hint of a secret's name.
_QUICK_TO_PARSE = 32_000


class Documents(NamedTuple):
    """Reads and seals the versions of one file."""

    sealer: Sealer
    rules: Rules
    resource: KeyPath
    #: The fields that a record declares. Their names are no secrets, and their values are sealed as the record's are.
    declared: frozenset[KeyPath] = frozenset()

    def digest(self, text: str) -> str:
        return self.sealer.digest(self.resource, text)

    def to_keep(self, data: bytes) -> Document | None:
        """What may be stored of a file's bytes; None if they are no text. This marks the secrets that they hold."""
        if (text := file_text(data)) is None:
            return None
        document = Document(digest=self.digest(plain_text(text)), text=text, verbatim=True, codec=encoding_of(data))
        return self.resealed(document)

    def resealed(self, document: Document) -> Document:
        """A stored document without all that is known by now to be secret."""
        if not document.verbatim or document.text is None:
            return self._sealed_again(document)
        text = plain_text(document.text)
        if holds_private_key(text):
            self.sealer.mark([Key(self.resource)])
        spans = self._found_in(text)
        is_suspect = self.rules.decides_secrets or self.sealer.has_secret(self.resource)
        if not (spans or is_suspect or has_secret_word(text) or may_hold_unnamed_secrets(self.resource, self.rules)):
            return document
        format = format_for(self.resource, text, self.rules)
        if self._is_wholly_secret(text, format) and not self.declared:
            return Document(digest=document.digest, codec=document.codec, remainder=self._remainder(document.text))
        if not (spans or is_suspect or format.secret_members or _may_name_a_secret(text, format)):
            return document
        sealed = self._sealed(document, format, spans)
        if not sealed.verbatim:
            # With the rest of the text known, a plain checksum would let the secret be guessed.
            self.sealer.mark([Key(self.resource, CONTENT)])
        return sealed

    def to_compare(self, stored: Document) -> Document:
        """A stored document with its fields, sealed by all that is known by now."""
        document = self.resealed(stored)
        if document.text is None:
            return document
        if document.verbatim:
            document = self._parsed(document, format_for(self.resource, plain_text(document.text), self.rules))
        return replace(document, remainder=self._remainder(document.text or ""), kept_form=self._kept_form(document))

    def _kept_form(self, document: Document) -> WrittenForm | None:
        """The written form of the text that is kept, with the digests that stand for its secrets."""
        if document.meaning and not document.verbatim:
            format = format_for(self.resource, plain_text(document.text or ""), self.rules)
            if not isinstance(format, LineFormat) or format.is_spelling_free:
                return None
            document = self._parsed(replace(document, meaning=None), format)
        return document.meaning.written if document.meaning else None

    def secrets_of(self, text: str) -> list[Span]:
        """Where the secrets of a plain text are, also those that only its fields give away."""
        spans, format = self._found_in(text), format_for(self.resource, text, self.rules)
        with suppress(ParseError):
            if parsed := format.parse(text):
                fields = self._with_masks(_storable(parsed.fields), format, text, spans)
                labels = self._labels(fields, format, [text[start:end] for start, end in spans])
                fields, located = self._under_labels(fields, labels), self._located(text, format, labels)
                spans += located.spans(fields, located.sealed(fields, spans)) or ()
                spans += places_of_names(text, labels) or ()
        return merged(spans)

    def _labels(self, fields: Items, format: Format, secrets: list[str]) -> Labels:
        """A label for each name that may be a secret. Where all names are data, none of them is kept in that case."""
        if format.was_text or self.rules.settings(Key(self.resource, CONTENT)).sensitive is False:
            return {}
        paths = (path for field, value in fields.items() for path in paths_in(field, decode(value)))
        names = secret_names(paths, self.resource[-1], self._is_private, telling_words(secrets))
        return {name: label_of(name, self.digest) for name in names.difference(*self.declared)}

    def _under_labels(self, fields: Items, labels: Labels) -> Items:
        """The fields with labels for names. Whatever has such a name, or holds one in a list, becomes sensitive."""
        if not labels:
            return fields
        for field, value in fields.items():
            if any(name in labels for path in paths_in(field, decode(value)) for name in path):
                self.sealer.mark([Key(self.resource, tuple(labels.get(name, name) for name in field))])
        return relabelled(fields, labels)

    def _is_private(self, section: KeyPath) -> bool:
        if self._is_closed():
            return True
        return bool(
            section and self.rules.marks_secrets and self.rules.settings(Key(self.resource, section)).is_sensitive
        )

    def _located(self, text: str, format: Format, labels: Labels) -> SecretFields:
        spots = format.locate(text)
        if labels:
            spots = relabelled(spots, {bare_name(name): label for name, label in labels.items()})
        return SecretFields(self.sealer, self.resource, text, spots)

    def _with_masks(self, fields: Items, format: Format, text: str, found: list[Span]) -> Items:
        """Where a value is most of a line, all but its secret stays in view, as it does in a plain text."""
        if self.declared or not (found and format.was_text):
            return fields
        return SecretFields(self.sealer, self.resource, text, format.locate(text)).with_masks(fields, found)

    def _is_closed(self) -> bool:
        return self.sealer.is_marked(Key(self.resource)) and not self.sealer.hides_only_secrets(self.resource)

    def _is_wholly_secret(self, text: str, format: Format) -> bool:
        """Whether not even the names of a file's fields may be kept."""
        if not self.sealer.is_marked(Key(self.resource)):
            return False
        if self._is_closed():
            return format.was_text  # Its names are data, such as users and addresses.
        return holds_private_key(text) or (is_secret_file(self.resource) and format.name in ("text", "directives"))

    def _found_in(self, text: str) -> list[Span]:
        """The secrets that a text gives away by itself, unless a rule says that the file has none."""
        if self.rules.settings(Key(self.resource, CONTENT)).sensitive is False:
            return []
        spans = secrets_in(text)
        if spans and format_for(self.resource, text, self.rules).name in listed_words(
            "formats_without_secret_keywords"
        ):
            self.sealer.note_no_secret_keywords(self.resource)
            return secrets_in(text, keywords=False)
        return spans

    def _ignore_lines(self) -> Sequence[str] | None:
        return self.rules.settings(Key(self.resource, CONTENT)).ignore_lines

    def _remainder(self, text: str) -> str | None:
        expressions = self._ignore_lines()
        return self.digest(without_lines(text, expressions)) if expressions else None

    def _parsed(self, document: Document, format: Format, whole: Fields | None = None) -> Document:
        """A verbatim document with the fields of the lines that are compared. `whole` has those of all its lines."""
        try:
            ignored = self._ignore_lines()
            parsed = format.read(
                without_lines(document.text or "", ignored), document.codec, None if ignored else whole
            )
        except ParseError as error:
            is_closed = self._is_closed()
            return replace(
                document, format=format.name, error=f"line {error.line}" if is_closed else storable(str(error))
            )
        if parsed is None:
            return replace(document, format=format.name)
        exact = {_storable_path(field): pair for field, pair in parsed.meaning.exact.items()}
        meaning = Meaning(
            {field: (storable(name), self.digest(value)) for field, (name, value) in exact.items()},
            tuple((storable(name), family and storable(family)) for name, family in parsed.meaning.sequence),
            {about: self.digest(value) for about, value in parsed.meaning.context.items()},
            parsed.meaning.is_strict,
            parsed.meaning.written and parsed.meaning.written.sealed(self.digest),
        )
        return replace(
            document,
            format=format.name,
            fields=tuple(_storable(parsed.fields).items()),
            literals=tuple(_storable(parsed.literals).items()),
            meaning=meaning,
            spellings={field: storable(value) for field, (_, value) in exact.items()},
        )

    def _sealed(self, document: Document, format: Format, found: list[Span]) -> Document:
        """A verbatim document itself if it holds no secret, and else all that will be needed of it."""
        text, is_closed = plain_text(document.text or ""), self._is_closed()
        spans: list[Span] | None = found
        try:
            parsed = format.parse(text)
        except ParseError as error:
            parsed = None
            if format.secret_members and self.sealer.is_marked(Key(self.resource)):
                spans = None
            elif self._has_secret_fields():
                spans = self._secrets_beside(error, text, format)
        fields = self._with_masks(_storable(parsed.fields), format, text, found) if parsed else {}
        secrets = [text[start:end] for start, end in found]
        labels = self._labels(fields, format, secrets)
        fields = self._under_labels(fields, labels)
        sealed = self.sealer.seal(self.resource, self.sealer.inspect(self.resource, fields))
        if not is_closed and parsed and (found or labels or sealed != fields):
            located = self._located(text, format, labels)
            sealed = self._as_declared(fields, located.sealed(fields, found, sealed))
            more, names = located.spans(fields, sealed), places_of_names(text, labels)
            spans = None if more is None or names is None else merged([*found, *more, *names])
        if spans == [] and not is_closed:
            return document

        kept = replace(self._parsed(document, format, parsed), verbatim=False, spellings={})
        kept, may_be_bare = with_labels(kept, labels, self.digest), is_closed and format.reads_bare_words
        if kept.fields is not None:
            kept = self._with_fields(
                kept, {field: sealed.get(field) or self._alone(field, v) for field, v in kept.fields}
            )
        if self._is_wholly_secret(text, format):
            declared = self.sealer.seal(self.resource, self._declared_parts(fields))
            kept = replace(kept, fields=tuple(declared.items())) if parsed else kept
            return replace(self._with_declared_fields_only(kept), text=None)
        if names_hold_secret(fields, secrets, may_be_bare) or (parsed and names_depend_on(found, format, text, parsed)):
            kept = self._with_declared_fields_only(kept)
        if kept.error and not is_closed:
            kept = replace(kept, error=kept.error.partition(":")[0])  # The rest may quote a key.
        if is_closed or spans is None:
            return replace(kept, text=None, remainder=self._remainder(document.text or ""))
        return replace(kept, text=redacted(document.text or "", spans, self.digest))

    def _as_declared(self, fields: Items, sealed: Items) -> Items:
        """Mark each declared field or column that holds a secret, so that the record's value gets the same digest."""
        before, after = self._declared_parts(fields), self._declared_parts(sealed)
        self.sealer.mark(Key(self.resource, field) for field, value in before.items() if after.get(field) != value)
        return self.sealer.seal(self.resource, sealed) if before else sealed

    def _declared_parts(self, fields: Items) -> Items:
        """The value of each declared field that a file has. It may be one column of a line."""
        parts = {}
        for field in self.declared:
            if field in fields:
                parts[field] = fields[field]
            elif field[:-1] in fields and (cell := dig(decode(fields[field[:-1]]), field[-1])) is not None:
                parts[field] = encode(cell)
        return parts

    def _with_declared_fields_only(self, document: Document) -> Document:
        """A document of which the names of the fields may not be kept, unless the record has them anyway."""
        if not self.declared or document.fields is None:
            return replace(document, fields=None, literals=(), meaning=None)
        wanted = {above for field in self.declared for above in prefixes(field)}
        fields, literals = (
            tuple((field, value) for field, value in pairs if field in wanted)
            for pairs in (document.fields, document.literals)
        )
        return replace(document, fields=fields, literals=literals, meaning=None)

    def _secrets_beside(self, error: ParseError, text: str, format: Format) -> list[Span] | None:
        """Where the secrets of a broken text are. That is known only if they all lie clear of one broken line."""
        lines = text.split("\n")
        if not isinstance(format, LineFormat) or not error.line or error.line > len(lines):
            return None
        start = sum(len(line) + 1 for line in lines[: error.line - 1])
        lines[error.line - 1] = " " * len(lines[error.line - 1])
        try:
            parsed = format.parse(mended := "\n".join(lines))
        except ParseError:
            return None
        known = self.sealer.secret_fields(self.resource)
        if not (parsed and known and known <= _storable(parsed.fields).keys()):
            return None
        spans = self.secrets_of(mended)
        previous_line = text.rfind("\n", 0, max(0, start - 1))
        if any(previous_line < end <= start for _, end in spans):  # The broken line may be the rest of that secret.
            return None
        return merged([*spans, *self._found_in(text)])

    def _alone(self, field: KeyPath, value: str) -> str:
        return self.sealer.seal(self.resource, self.sealer.inspect(self.resource, {field: value}))[field]

    def _has_secret_fields(self) -> bool:
        return bool(self.sealer.secret_fields(self.resource)) or self.rules.hides_fields_of(self.resource)

    def _with_fields(self, document: Document, sealed: Items) -> Document:
        literals = {
            field: value
            for field, value in document.literals
            if not holds_secret(sealed[field]) or is_sealed(sealed[field])
        }
        return replace(
            document, fields=tuple(sealed.items()), literals=tuple(self.sealer.seal(self.resource, literals).items())
        )

    def _sealed_again(self, document: Document) -> Document:
        """Seal what has turned out to be secret in a document that can no longer be parsed."""
        is_closed = self._is_closed()
        format = format_named(document.format or "text")
        if document.fields is not None:
            self.rules.note_format(self.resource, format.was_text)
        text, fields = plain_text(document.text or ""), dict(document.fields or ())
        located, found = SecretFields(self.sealer, self.resource, text, {}), self._found_in(text)
        if labels := self._labels(fields, format, [text[start:end] for start, end in found]):
            document, fields = with_labels(document, labels, self.digest), self._under_labels(fields, labels)
        sealed = located.sealed(fields, found)
        if document.fields is not None:
            document = self._with_fields(document, sealed)
        if (is_closed and format.was_text) or names_hold_secret(fields, [], is_closed and format.reads_bare_words):
            return replace(self._with_declared_fields_only(document), text=None)
        more = None if is_closed or document.text is None else located.spans(fields, sealed)
        names = places_of_names(text, labels)
        if more is None or names is None:
            return replace(document, text=None)
        # A secret that is sealed already must keep its digest, or it could not be put back.
        spans = [(start, end) for start, end in merged([*found, *more, *names]) if "\0" not in text[start:end]]
        return replace(document, text=redacted(document.text or "", spans, self.digest))


def _may_name_a_secret(text: str, format: Format) -> bool:
    if len(text) < _QUICK_TO_PARSE:
        return has_secret_word(text)
    return format.name != "text" and format.may_be_names(text, secret_words_in(text))


def _storable_path(field: KeyPath) -> KeyPath:
    if "".join(field).isprintable():
        return field
    return tuple(name if name.startswith(BRACKET) else storable(name) for name in field)


def _storable(fields: Mapping[KeyPath, str]) -> Items:
    return {_storable_path(field): value if value == NULL else storable(value) for field, value in fields.items()}
