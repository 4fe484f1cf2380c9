"""Put labels in place of the names of fields that are secrets themselves, as in {"api_keys": {"x7Hn2Rk9": "alice"}}."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import TypeVar

from msgspec.structs import replace

from driftline.collector.secrets.looks import is_made_of_words
from driftline.collector.secrets.names import is_secret_name, words_of
from driftline.collector.secrets.redaction import Digest
from driftline.collector.secrets.tables import listed_words
from driftline.schemas.documents import Document, Meaning
from driftline.schemas.keys import BRACKET, KeyPath, bare_name
from driftline.schemas.values import SEALED

T = TypeVar("T")
#: The label that replaces each secret name.
Labels = Mapping[str, str]

_LABEL = re.compile(r"\(sensitive [0-9a-f]{12}\)")
_ORDINARY_WORDS = re.compile(r"[A-Za-z][a-z]{0,14}(?:[-_. A-Z][a-z]{1,15})*")
_ALPHANUMERIC = re.compile("[A-Za-z0-9]+")


def label_of(name: str, digest: Digest) -> str:
    return f"(sensitive {digest(name).removeprefix(SEALED)[:12]})"


def is_label(name: str) -> bool:
    return _LABEL.fullmatch(name) is not None


def secret_names(
    fields: Iterable[KeyPath], file_name: str, is_private: Callable[[KeyPath], bool], found: set[str]
) -> set[str]:
    """The names of fields that may be secrets themselves.

    `is_private` says whether a section is sensitive as a whole. `found` holds words of the file's known secrets.
    """
    names, judged = set(), set()
    for field in fields:
        for depth, segment in enumerate(field):
            name, section = bare_name(segment), field[:depth]
            if name.startswith(BRACKET) or (section, name) in judged or _is_plain(name):
                continue
            judged.add((section, name))
            parent = bare_name(section[-1]) if section else file_name.rpartition(".")[0]
            if _is_secret(name, parent, is_private(section), found):
                names.add(segment)
    return names


@lru_cache(maxsize=4096)
def _is_plain(name: str) -> bool:
    return is_label(name) or bool(_ORDINARY_WORDS.fullmatch(name) and is_made_of_words(name))


def _is_secret(name: str, parent: str, is_private: bool, found: set[str]) -> bool:
    holds_tokens = not listed_words("holders_of_tokens").isdisjoint(words_of(parent)[-1:])
    if holds_tokens and (is_private or is_secret_name(parent, last=False)) and not is_secret_name(name):
        return len(name) > 3
    return (is_private or not found.isdisjoint(_ALPHANUMERIC.findall(name))) and not is_made_of_words(name)


def relabelled(fields: Mapping[KeyPath, T], labels: Labels) -> dict[KeyPath, T]:
    return {_labelled_path(field, labels): value for field, value in fields.items()}


def with_labels(document: Document, labels: Labels, digest: Digest) -> Document:
    """A document with labels in place of secret names, in its fields and in its meaning."""
    if not labels or document.fields is None:
        return document
    return replace(
        document,
        fields=tuple(relabelled(dict(document.fields), labels).items()),
        literals=tuple(relabelled(dict(document.literals), labels).items()),
        meaning=document.meaning and _meaning_with_labels(document.meaning, labels, digest),
    )


def _meaning_with_labels(meaning: Meaning, labels: Labels, digest: Digest) -> Meaning:
    """A meaning without the secret names. Each format spells its own names there, so those are digested whole."""
    spelled = {
        name: digest(name) for field, (name, _) in meaning.exact.items() if _labelled_path(field, labels) != field
    }
    exact = {field: (spelled.get(name, name), value) for field, (name, value) in meaning.exact.items()}
    longest = (max(_ALPHANUMERIC.findall(name), key=len, default="") for name in labels)
    words = {word.lower() for word in longest}

    def hidden(name: str) -> str:
        is_secret = name in spelled or not words.isdisjoint(_ALPHANUMERIC.findall(name.lower()))
        return digest(name) if is_secret else name

    return replace(
        meaning,
        exact=relabelled(exact, labels),
        sequence=tuple((hidden(name), family and hidden(family)) for name, family in meaning.sequence),
        context={(about, _labelled_path(field, labels)): value for (about, field), value in meaning.context.items()},
    )


def _labelled_path(field: KeyPath, labels: Labels) -> KeyPath:
    return tuple(labels.get(segment, segment) for segment in field)
