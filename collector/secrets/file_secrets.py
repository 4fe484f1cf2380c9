"""Decide what is secret in one text file: which stretches of its text, and which names of its fields."""

from contextlib import suppress
from typing import NamedTuple

from driftline.collector.formats.base import Format
from driftline.collector.formats.lines import LineFormat
from driftline.collector.formats.registry import format_for
from driftline.collector.secrets.detection import holds_private_key, merged, secrets_in
from driftline.collector.secrets.fields import SecretFields, distinctive_words, places_of_names
from driftline.collector.secrets.named_values import Span
from driftline.collector.secrets.names import has_secret_keywords, is_secret_file
from driftline.collector.secrets.parsing import storable_fields
from driftline.collector.secrets.renamed import places_of_words
from driftline.collector.secrets.sealer import Sealer
from driftline.collector.secrets.secret_names import Labels, label_of, relabelled, secret_names
from driftline.schemas.config import Settings
from driftline.schemas.errors import ParseError
from driftline.schemas.keys import CONTENT, Key, KeyPath, bare_name
from driftline.schemas.rules import Rules
from driftline.schemas.values import Items, decode, paths_in


class FileSecrets(NamedTuple):
    """Answers by the file's path, the target's rules and what the sealer has marked so far.

    A file is *closed* if it is sensitive as a whole, as one is that not all users may read.
    """

    sealer: Sealer
    rules: Rules
    resource: KeyPath
    #: The fields that a record declares. Their names are no secrets, and their values are sealed as the record's are.
    declared: frozenset[KeyPath] = frozenset()

    def digest(self, text: str) -> str:
        return self.sealer.digest(self.resource, text)

    def format_of(self, text: str) -> Format:
        return format_for(self.resource, text, self.rules).with_declared(self.declared)

    @property
    def settings(self) -> Settings:
        """What the rules say of the file's content."""
        return self.rules.settings(Key(self.resource, CONTENT))

    def is_closed(self) -> bool:
        return self.sealer.is_marked(Key(self.resource)) and not self.sealer.hides_only_secrets(self.resource)

    def is_wholly_secret(self, text: str, format: Format) -> bool:
        """Whether not even the names of the file's fields may be kept."""
        if not self.sealer.is_marked(Key(self.resource)):
            return False
        if self.is_closed():
            return format.names_are_data
        return holds_private_key(text) or (is_secret_file(self.resource) and format.name in ("text", "directives"))

    def has_secret_fields(self) -> bool:
        return bool(self.sealer.secret_fields(self.resource)) or self.rules.hides_fields_of(self.resource)

    # Secrets in the text

    def detected_in(self, text: str) -> list[Span]:
        """The secrets that are found without parsing a text, unless a rule says that the file has none."""
        if self.settings.sensitive is False:
            return []
        spans = secrets_in(text)
        if spans and not has_secret_keywords(self.format_of(text).name):
            spans = secrets_in(text, keywords=False)
        if digests := self.sealer.marked_words(self.resource):
            return merged([*spans, *places_of_words(text, digests, self.digest)])
        return spans

    def all_in(self, text: str) -> list[Span]:
        """All secrets of a plain text, including those that only parsing it reveals."""
        spans, format = self.detected_in(text), self.format_of(text)
        with suppress(ParseError):
            if parsed := format.parse(text):
                fields = self.masked(storable_fields(parsed.fields), format, text, spans)
                labels = self.labels(fields, format, [text[start:end] for start, end in spans])
                fields, located = self.under_labels(fields, labels), self.located(text, format, labels)
                spans += located.spans(fields, located.sealed(fields, spans)) or ()
                spans += places_of_names(text, labels) or ()
        return merged(spans)

    def all_in_broken(self, text: str, format: Format, error: ParseError) -> list[Span] | None:
        """All secrets of a text that does not parse. None unless one line is at fault and holds none of them."""
        lines = text.split("\n")
        if not isinstance(format, LineFormat) or not error.line or error.line > len(lines):
            return None
        start = sum(len(line) + 1 for line in lines[: error.line - 1])
        lines[error.line - 1] = " " * len(lines[error.line - 1])
        mended = "\n".join(lines)
        try:
            parsed = format.parse(mended)
        except ParseError:
            return None
        known = self.sealer.secret_fields(self.resource)
        if not (parsed and known and known <= storable_fields(parsed.fields).keys()):
            return None
        spans = self.all_in(mended)
        previous_line = text.rfind("\n", 0, max(0, start - 1))
        if any(previous_line < end <= start for _, end in spans):  # The broken line may be the rest of that secret.
            return None
        return merged([*spans, *self.detected_in(text)])

    # Secrets in the fields

    def located(self, text: str, format: Format, labels: Labels) -> SecretFields:
        """The places of a text's fields, under the labels that replace their secret names."""
        spots = format.locate(text)
        if labels:
            spots = relabelled(spots, {bare_name(name): label for name, label in labels.items()})
        return SecretFields(self.sealer, self.resource, format, text, spots)

    def masked(self, fields: Items, format: Format, text: str, secrets: list[Span]) -> Items:
        """The fields with a digest for each secret inside a statement, so that the rest of it can be shown."""
        if self.declared or not (secrets and format.line_oriented):
            return fields
        return self.located(text, format, {}).with_masks(fields, secrets)

    def labels(self, fields: Items, format: Format, secrets: list[str]) -> Labels:
        """A label for each name of a field that may be a secret.

        Names that are data get none: if one of those may be a secret, no name of the file is kept.
        """
        if format.names_are_data or self.settings.sensitive is False:
            return {}
        paths = (path for field, value in fields.items() for path in paths_in(field, decode(value)))
        names = secret_names(paths, self.resource[-1], self._is_private, distinctive_words(secrets))
        return {name: label_of(name, self.digest) for name in names.difference(*self.declared)}

    def under_labels(self, fields: Items, labels: Labels) -> Items:
        """The fields with labels for names. Marks each field that has such a name, or holds one in a list."""
        if not labels:
            return fields
        for field, value in fields.items():
            if any(name in labels for path in paths_in(field, decode(value)) for name in path):
                self.sealer.mark([Key(self.resource, tuple(labels.get(name, name) for name in field))])
        return relabelled(fields, labels)

    def _is_private(self, section: KeyPath) -> bool:
        if self.is_closed():
            return True
        if not section or not self.rules.marks_secrets:
            return False
        return bool(self.rules.settings(Key(self.resource, section)).is_sensitive)
