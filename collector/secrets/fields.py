"""Keep a text and its fields in step: what is secret in the text is sealed in the fields, and the reverse."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from driftline.collector.formats.base import Fields, Format, Splice, Spot, Spots, spliced, spot_path
from driftline.collector.secrets.detection import looks_secret
from driftline.collector.secrets.looks import looks_generated
from driftline.collector.secrets.named_values import Span
from driftline.collector.secrets.names import is_trivial
from driftline.collector.secrets.sealer import Sealer
from driftline.collector.secrets.secret_names import is_label
from driftline.schemas.errors import ParseError
from driftline.schemas.keys import Key, KeyPath, bare_name
from driftline.schemas.nodes import item_over
from driftline.schemas.values import Items, Node, decode, encode, masked, scalars, without_digests
from driftline.system.decoding import MAX_TEXT_BYTES

#: With more secrets than this, searching a whole text for each would take too long.
_MOST_SEARCHES = 200
#: A shorter secret is not searched for outside its own field, where it would match by chance.
_SHORTEST_COPY = 6


class SecretFields(NamedTuple):
    """The fields of one text, with their places in it."""

    sealer: Sealer
    resource: KeyPath
    format: Format
    text: str
    spots: Spots

    def sealed(self, fields: Items, spans: Sequence[Span], inspected: Items | None = None) -> Items:
        """The fields with all secrets sealed: their own, copies of those, and the text's, which are at `spans`.

        `inspected` is the fields with their own secrets sealed, if the caller has worked that out already.
        """
        inspected = inspected or self.sealer.inspect_and_seal(self.resource, fields, self.format)
        copies = {leaf for _, leaf in _sealed_scalars(fields, inspected) if len(leaf) >= _SHORTEST_COPY}
        if not spans and not copies:
            return inspected
        sealed = {}
        for field, value in inspected.items():
            node, words = decode(value), self._secret_words(field, spans)
            if isinstance(node, str) and _contains_secret(node, words, copies):
                self.sealer.mark([Key(self.resource, field)])
            elif isinstance(node, list | dict) and (inside := self._sealed_inside(node, words, copies)) != node:
                value = encode(inside)
            sealed[field] = value
        return self.sealer.seal(self.resource, sealed)

    def with_masks(self, fields: Items, spans: Sequence[Span]) -> Items:
        """The fields, with a digest for each secret that is only a part of a value, such as a command's password."""
        result = dict(fields)
        for field, value in fields.items():
            if 0 < len(secrets := self._secrets(field, spans)) <= _MOST_SEARCHES:
                digests = {secret: self.sealer.digest(self.resource, secret) for secret in secrets}
                result[field] = encode(_masked_inside(decode(value), digests))
        return result

    def _spot(self, path: KeyPath) -> Spot | None:
        """The place of a value, or else of the nearest one that holds it."""
        nearest = item_over(self.spots, spot_path(path))
        return self.spots[nearest] if nearest else None

    def _secrets(self, field: KeyPath, spans: Sequence[Span]) -> list[str]:
        """The secrets of the text that may lie in a field: at most one more than can be searched for."""
        if spot := self._spot(field):
            first = bisect_right(spans, spot.value_start, key=lambda span: span[1])
            spans = spans[first : bisect_left(spans, spot.end, key=lambda span: span[0])]
        return [self.text[start:end] for start, end in spans[: _MOST_SEARCHES + 1]]

    def _secret_words(self, field: KeyPath, spans: Sequence[Span]) -> list[str]:
        """The longest word of each secret that may lie in a field. It survives any quoting and escaping."""
        secrets = self._secrets(field, spans) if spans else []
        if len(secrets) > _MOST_SEARCHES:
            return [""]  # Every value contains the empty word, so the whole field is sealed.
        return list(map(longest_word, secrets))

    def _sealed_inside(self, node: Node, words: list[str], copies: set[str]) -> Node:
        if isinstance(node, dict):
            return {name: self._sealed_inside(member, words, copies) for name, member in node.items()}
        if isinstance(node, list):
            return [self._sealed_inside(element, words, copies) for element in node]
        return (
            decode(self.sealer.seal_value(self.resource, node))
            if node and _contains_secret(node, words, copies)
            else node
        )

    def spans(self, fields: Items, sealed: Items) -> list[Span] | None:
        """Where the text holds what was sealed of its fields. None if one of those cannot be found."""
        lost = list(_sealed_scalars(fields, sealed))
        searched = {leaf for path, leaf in lost if len(leaf) >= _SHORTEST_COPY or not self._spot(path)}
        if len(searched) * len(self.text) > _MOST_SEARCHES * MAX_TEXT_BYTES:
            return None
        found = [span for leaf in searched for span in _occurrences(self.text, leaf, 0, len(self.text))]
        for path, leaf in lost:
            spot = self._spot(path)
            start, end = (spot.value_start, spot.end) if spot else (0, len(self.text))
            parts = [leaf] if self.text.find(leaf, start, end) >= 0 else [line.strip() for line in leaf.splitlines()]
            places = [list(_occurrences(self.text, part, start, end)) for part in parts if part]
            if all(places):
                found += chain(*places)
            elif spot:
                found.append((start, start + len(self.text[start:end].rstrip())))
            else:
                return None
        return found


def longest_word(secret: str) -> str:
    return max(re.findall(r"[A-Za-z0-9]+", re.sub(r"\\(?:u....|.)", " ", secret)), key=len, default=secret)


def _masked_inside(node: Node, digests: Mapping[str, str]) -> Node:
    if isinstance(node, dict):
        return {name: _masked_inside(member, digests) for name, member in node.items()}
    if isinstance(node, list):
        return [_masked_inside(element, digests) for element in node]
    return node if node is None or node.strip("\"'") in digests else masked(node, digests)


def _contains_secret(value: str, words: list[str], copies: set[str]) -> bool:
    """Whether a value that is not sealed yet is a copy of a secret, or contains a word of one."""
    value = without_digests(value)
    if value.startswith("\0") or is_trivial(value):
        return False
    return value in copies or any(word in value for word in words)


def _occurrences(text: str, part: str, start: int, end: int) -> Iterator[Span]:
    while (start := text.find(part, start, end)) >= 0:
        yield start, start + len(part)
        start += len(part)


def _sealed_scalars(fields: Items, sealed: Items) -> Iterator[tuple[KeyPath, str]]:
    """The scalars that sealing has taken out of the fields, each with its path."""
    for field, value in fields.items():
        if sealed[field] != value:
            left = {leaf for _, leaf in scalars(field, decode(sealed[field]))}
            yield from ((path, leaf) for path, leaf in scalars(field, decode(value)) if leaf not in left)


def distinctive_words(secrets: list[str]) -> set[str]:
    """The longest word of each secret, unless it could stand elsewhere by chance."""
    return {
        word for word in map(longest_word, secrets) if len(word) > 5 and (not word.isalpha() or looks_generated(word))
    }


def places_of_names(text: str, names: Collection[str]) -> list[Span] | None:
    """Where some names stand in a text. None if one is spelled otherwise there, or if they are too many."""
    if len(names) * len(text) > _MOST_SEARCHES * MAX_TEXT_BYTES:
        return None
    places = [list(_occurrences(text, bare_name(name), 0, len(text))) for name in names]
    return list(chain(*places)) if all(places) else None


def names_hold_secret(fields: Items, secrets: list[str], may_be_bare: bool) -> bool:
    """Whether a secret may have been parsed as a field's name, which is never sealed.

    With `may_be_bare`, any line of one word counts: it may be a token, or base64 whose padding passed for an `=`.
    """
    words = distinctive_words(secrets)
    for field, value in fields.items():
        name = ".".join(segment for segment in field if not is_label(segment))
        is_bare = value.strip("=") in ("", "(set)") and not re.fullmatch(r"[A-Z]{1,12}(?:_[A-Z0-9]+)*", field[-1])
        if (may_be_bare and is_bare) or looks_secret(name) or not words.isdisjoint(re.findall(r"[A-Za-z0-9]+", name)):
            return True
    return False


def names_depend_on(secrets: Sequence[Span], format: Format, text: str, parsed: Fields) -> bool:
    """Whether the names of a text's fields would change with its secrets, and so may give one away."""
    if not (secrets and format.names_are_data):
        return False
    others = (Splice(start, end, re.sub(r"[^\W_]", "x", text[start:end])) for start, end in secrets)
    try:
        changed = format.parse(spliced(text, others))
    except ParseError:
        return True
    return changed is None or changed.fields.keys() != parsed.fields.keys()
