"""Find where a provider has copied a sensitive value without marking it, also in another encoding."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote as url_decoded

from driftline.collector.layouts.terraform.documents import Instance, items_of
from driftline.collector.secrets.names import is_plain_word, is_trivial
from driftline.schemas.keys import Key, within
from driftline.schemas.values import Node, decode

_WORD = re.compile(r"""[^\s"',:=\[\]{}\\]{4,}""")
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{8,}={0,2}")


def sensitive_keys_of(instance: Instance) -> set[Key]:
    """An instance's sensitive keys, and those that hold a copy of one, or of a part of one."""
    items = items_of(instance.values) if instance.sensitive else {}
    marked = [value for name, value in items.items() if any(within(name, path) for path in instance.sensitive)]
    # A list of blocks is marked whole, although most of its words are only the settings beside a secret.
    parts = {
        text
        for value in marked
        for text in _texts(decode(value))
        if _looks_generated(text) or not value.startswith("[{")
    }
    secrets = {text for text in (*marked, *parts) if not is_trivial(text)}
    secrets |= {decoded for secret in secrets for decoded in _decodings(secret)}
    # A document such as Helm's values comes back in another syntax, in which only its words are the same.
    words = {
        word
        for secret in secrets
        if _is_document(secret) and not secret.startswith("[")
        for word in _WORD.findall(secret)
    }
    copies = (name for name, value in items.items() if _contains_secret(value, secrets, words))
    return {Key(instance.resource, path) for path in (*instance.sensitive, *copies)}


def _texts(node: Node) -> Iterator[str]:
    """Every string inside a value."""
    if isinstance(node, str):
        yield node
    for member in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from _texts(member)


def _looks_generated(word: str) -> bool:
    return len(word) > 7 and not is_plain_word(word)


def _is_document(text: str) -> bool:
    return re.search(r"""[\w"']\s*[:=]\s*\S""", text) is not None


def _decodings(text: str) -> Iterator[str]:
    """The decoded forms of any base64, hexadecimal or URL escapes in a text."""
    if "%" in text:
        yield url_decoded(text)
    for word in _BASE64.findall(text):
        for decoder in (bytes.fromhex, lambda word: base64.urlsafe_b64decode(word + "==")):
            with suppress(ValueError):
                yield decoder(word).decode()


def _contains_secret(value: str, secrets: set[str], words: set[str]) -> bool:
    inside = {value, *_texts(decode(value))}
    for text in inside | {decoded for each in inside for decoded in _decodings(each)}:
        if any(secret == text or (len(secret) > 7 and secret in text) for secret in secrets):
            return True
        shared = words.intersection(_WORD.findall(text))
        # Driftline itself encodes a list of blocks as JSON, so the member names that it shares prove nothing.
        if any(map(_looks_generated, shared)) or (shared and _is_document(text) and not text.startswith("[")):
            return True
    return False
