"""Keep a text and its fields in step: what is secret in the one is secret in the other."""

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
    text: str
    spots: Spots

    def sealed(self, fields: Items, spans: Sequence[Span], inspected: Items | None = None) -> Items:
        """The fields, with their own secrets sealed, as in `inspected`, and with those that hold one of the text's."""
        inspected = inspected or self.sealer.seal(self.resource, self.sealer.inspect(self.resource, fields))
        copies = {leaf for _, leaf in _lost_leaves(fields, inspected) if len(leaf) >= _SHORTEST_COPY}
        if not spans and not copies:
            return inspected
        sealed = {}
        for field, value in inspected.items():
            node, pieces = decode(value), self._pieces(field, spans)
            if isinstance(node, str) and _holds(node, pieces, copies):
                self.sealer.mark([Key(self.resource, field)])
            elif isinstance(node, list | dict) and (inside := self._sealed_inside(node, pieces, copies)) != node:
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
        """The secrets that may lie in a field. Of too many, only the first."""
        if spot := self._spot(field):
            first = bisect_right(spans, spot.value_start, key=lambda span: span[1])
            spans = spans[first : bisect_left(spans, spot.end, key=lambda span: span[0])]
        return [self.text[start:end] for start, end in spans[: _MOST_SEARCHES + 1]]

    def _pieces(self, field: KeyPath, spans: Sequence[Span]) -> list[str]:
        """The longest word of each secret that may lie in a field. It survives any quoting and escaping."""
        secrets = self._secrets(field, spans) if spans else []
        return [""] if len(secrets) > _MOST_SEARCHES else list(map(longest_word, secrets))

    def _sealed_inside(self, node: Node, pieces: list[str], copies: set[str]) -> Node:
        if isinstance(node, dict):
            return {name: self._sealed_inside(member, pieces, copies) for name, member in node.items()}
        if isinstance(node, list):
            return [self._sealed_inside(element, pieces, copies) for element in node]
        return decode(self.sealer.seal_value(self.resource, node)) if node and _holds(node, pieces, copies) else node

    def spans(self, fields: Items, sealed: Items) -> list[Span] | None:
        """Where the text holds what was sealed of its fields. None if one of those cannot be found."""
        lost = list(_lost_leaves(fields, sealed))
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


def _holds(value: str, pieces: list[str], copies: set[str]) -> bool:
    value = without_digests(value)
    return not value.startswith("\0") and not is_trivial(value) and (value in copies or any(p in value for p in pieces))


def _occurrences(text: str, part: str, start: int, end: int) -> Iterator[Span]:
    while (start := text.find(part, start, end)) >= 0:
        yield start, start + len(part)
        start += len(part)


def _lost_leaves(fields: Items, sealed: Items) -> Iterator[tuple[KeyPath, str]]:
    """The scalars that sealing has taken out of the fields, each with its path."""
    for field, value in fields.items():
        if sealed[field] != value:
            left = {leaf for _, leaf in scalars(field, decode(sealed[field]))}
            yield from ((path, leaf) for path, leaf in scalars(field, decode(value)) if leaf not in left)


def telling_words(secrets: list[str]) -> set[str]:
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
    """Whether a secret may have parsed as a field's name, which is never sealed. A bare token or base64 can."""
    words = telling_words(secrets)
    for field, value in fields.items():
        name = ".".join(segment for segment in field if not is_label(segment))
        is_bare = value.strip("=") in ("", "(set)") and not re.fullmatch(r"[A-Z]{1,12}(?:_[A-Z0-9]+)*", field[-1])
        if (may_be_bare and is_bare) or looks_secret(name) or not words.isdisjoint(re.findall(r"[A-Za-z0-9]+", name)):
            return True
    return False


def names_depend_on(secrets: Sequence[Span], format: Format, text: str, parsed: Fields) -> bool:
    """Whether a text would have other fields if its secrets were others."""
    if not (secrets and format.was_text):
        return False
    others = (Splice(start, end, re.sub(r"[^\W_]", "x", text[start:end])) for start, end in secrets)
    try:
        changed = format.parse(spliced(text, others))
    except ParseError:
        return True
    return changed is None or changed.fields.keys() != parsed.fields.keys()
