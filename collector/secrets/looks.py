"""Tell from its look alone whether a word was made to be hard to guess.

A name that a person chose splits into words, as ThinkPadX1 does. A generated password splits into many *odd* pieces:
numbers, and runs of letters that cannot be pronounced.
"""

import re
import string
from collections.abc import Iterator
from functools import lru_cache

from driftline.collector.formats.base import line_before
from driftline.collector.secrets.names import words_of
from driftline.collector.secrets.tables import listed_expression, listed_words

_SYMBOLS = "!#$%^&*~+@?"
_SHORTEST, _LONGEST = 8, 200
#: How many characters around a word are looked at.
_REACH = 80
_CLASSES = {
    **dict.fromkeys(string.ascii_lowercase, "a"),
    **dict.fromkeys(string.ascii_uppercase, "A"),
    **dict.fromkeys(string.digits, "0"),
    **dict.fromkeys(_SYMBOLS, "!"),
}
#: Turns each byte into its class, and one that ends a word into a space.
_CLASS_OF_BYTE = bytes(ord(_CLASSES.get(chr(code), " ")) for code in range(256))
#: In a text of classes: a word with one of the runs without which it is not worth judging.
_CANDIDATE = re.compile(rb" (?=[^ ]{%d,%d} )(?!a+ )[^ ]*?(?:0[aA!]|aAA|AaA)[^ ]*" % (_SHORTEST, _LONGEST))
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
_SPEAKABLE = re.compile(r"(?=.*[aeiouy])(?!.*[^aeiouy]{5})(?![^aeiouy]{4})(?!.*q[^ul]).{3,}")
_HEXADECIMAL = re.compile(r"(?:0x|[A-Za-z]{0,3})[0-9a-fA-F]+")
#: As in Winter2024!, which is what people choose where a digit and a symbol are demanded.
_DECORATED_WORD = re.compile(r"[A-Z][a-z]{2,}(?:[0-9]{1,4}[!#$%*@]+|[!#$*@][0-9]{2,4}!?)")
#: Signs of a format string, a shell's expansion or a URL's escapes, which only resemble a password.
_CODE = re.compile(r"%[A-Za-z]%|%[0-9A-F]{2}.*%[0-9A-F]{2}|%2[0-9A-F]|&0x|\A\$\w*\$|\A[$%@&!]\w*\Z")
_BASE32_KEY = re.compile("(?=.*[2-7][A-Z]+[2-7])(?:[A-Z2-7]{16}|[A-Z2-7]{26}|[A-Z2-7]{32}|[A-Z2-7]{52})")
_ALPHANUMERIC = re.compile("[A-Za-z0-9]+")
_BASE64 = re.compile("[A-Za-z0-9+/_-]*")
_PART_BEFORE = re.compile("([A-Za-z0-9+!#$%^&*~@?]+)[-_/]+")
_PART_AFTER = re.compile("[-_/]+([A-Za-z0-9+!#$%^&*~@?]+)")
_WORD_OR_NUMBER = re.compile("[A-Za-z][a-z]{2,}|v?[0-9]+")


def generated_words(text: str) -> Iterator[tuple[int, int]]:
    """Where the words of a text are that look generated, unless their names call them public."""
    for start, end in _candidates(text):
        word = text[start:end]
        if _CODE.search(word):
            parts = [part.span() for part in _ALPHANUMERIC.finditer(text, start, end)]
        else:
            parts = [(start, end)]
        for first, last in parts:
            if looks_generated(text[first:last]) and not _is_public(text, first, last):
                yield _with_neighbours(text, first, last)


def _candidates(text: str) -> list[tuple[int, int]]:
    """The words that mix classes of characters as a generated one does. This spares most words the full test."""
    classes = b" " + text.encode("ascii", "replace").translate(_CLASS_OF_BYTE) + b" "
    found = ((word.start(), word.end() - 1) for word in _CANDIDATE.finditer(classes))
    # Characters beyond ASCII were replaced by `?`, which passes for a symbol. A word that has them is probably prose.
    return [(start, end) for start, end in found if text[start:end].isascii()]


@lru_cache(maxsize=4096)
def looks_generated(word: str) -> bool:
    if len(word) < _SHORTEST or _HEXADECIMAL.fullmatch(word):  # Most hexadecimal words are ids and checksums.
        return False
    if _DECORATED_WORD.fullmatch(word) or _BASE32_KEY.fullmatch(word):
        return True
    odd, speakable = _count_pieces(word)
    has_digit, has_both_cases = any(map(str.isdigit, word)), word not in (word.lower(), word.upper())
    if has_digit and has_both_cases:
        has_symbol = any(symbol in word for symbol in "!#%^&*~")
        return odd + has_symbol >= 4 and odd > speakable
    if has_both_cases:
        return len(word) >= 12 and odd >= 4 and odd > speakable
    return has_digit and word.isalnum() and len(word) >= 12 and odd >= 6


def is_made_of_words(name: str) -> bool:
    """Whether a name is plainly one that a person gave, as `db_host` and `eth0` are."""
    for part in _ALPHANUMERIC.findall(name):
        is_noise = any(len(piece) > 7 and not _SPEAKABLE.match(piece.lower()) for piece in _PIECE.findall(part))
        if is_noise or _count_pieces(part)[0] > 2 or re.search("[0-9]{6}|[0-9a-f]{12}", part):
            return False
    return not _DECORATED_WORD.fullmatch(name)


def _count_pieces(word: str) -> tuple[int, int]:
    """How many pieces of a word are odd, and how many can be spoken. Terms such as SHA256 are neither."""
    pieces = _PIECE.findall(listed_expression("technical_terms").sub(" ", word))
    speakable = sum(_can_be_spoken(piece) for piece in pieces)
    return len(pieces) - speakable, speakable


def _can_be_spoken(piece: str) -> bool:
    is_acronym = piece.isupper() and len(piece) >= 3
    return is_acronym or _SPEAKABLE.match(piece.lower()) is not None


def _with_neighbours(text: str, start: int, end: int) -> tuple[int, int]:
    """A generated word with the rest of its token, which a dash or a slash of base64 may have cut off."""
    for part in reversed(list(_PART_BEFORE.finditer(text, max(0, start - _REACH), start))):
        if part.end() != start or _WORD_OR_NUMBER.fullmatch(part[1]):
            break
        start = part.start()
    limit = end + _REACH
    while (after := _PART_AFTER.match(text, end, limit)) and not _WORD_OR_NUMBER.fullmatch(after[1]):
        end = after.end()
    return start, end


def _is_public(text: str, start: int, end: int) -> bool:
    """Whether a word is part of a long key or certificate, or is named as an id, a checksum or the like."""
    before = line_before(text, start, _LONGEST)
    sides = (_BASE64.match(side) for side in (before[::-1], text[end : end + _LONGEST]))
    if end - start + sum(side.end() for side in sides if side) > _LONGEST:
        return True
    name = re.split(r"[\s,;&?]", before[-_REACH:].rstrip(" \t=:>\"'"))[-1]
    if before.endswith((" ", "\t")) and "=" in name:  # That is another setting, with its own value.
        return False
    words = words_of(name)
    is_in_a_path = "/" in name
    return not listed_words("public_last_words").isdisjoint(words if is_in_a_path else words[-1:])
