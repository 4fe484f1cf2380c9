"""Find the secrets in a text: beside their names, by their surroundings, and by their randomness."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import lru_cache

from driftline.collector.formats.base import line_before, line_end
from driftline.collector.secrets.arguments import commands_on_one_line, end_of_argument, follows_an_option
from driftline.collector.secrets.columns import secret_cells
from driftline.collector.secrets.looks import generated_words
from driftline.collector.secrets.named_values import Span, block_below, is_in_comment, named_values
from driftline.collector.secrets.names import is_public_name, is_reference, looks_like_password
from driftline.collector.secrets.tables import hits_in, listed_words, matches_of, needs_password_like_value
from driftline.schemas.values import SEALED

_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z0-9 ]*(?:PRIVATE KEY|Static key)|PuTTY-User-Key-File|AGE-SECRET-KEY-")
_PUBLIC_BLOCK = re.compile(r"-----BEGIN [A-Z0-9 ]{1,40}-----[^-]*(?:-(?!----)[^-]*)*")
#: Turns each character that a token may hold into x, and all others into a space.
_WORD_CLASSES = bytes(ord("x" if re.match(rb"[A-Za-z0-9+/_-]", bytes([code])) else " ") for code in range(256))
_SHORTEST_WORD, _LONGEST_WORD = b"x" * 24, 200
_LONGEST_REMEMBERED = 2000
#: How many characters before a word are searched for a name that calls it public.
_CONTEXT = 80
_DIGIT_OR_HEX = re.compile(r"[0-9]|[a-fA-F]{24}")
_CHARACTER_RUN = re.compile(r"[a-z]+|[A-Z]+|[0-9]+")
_SPOKEN_WORD = re.compile(r"(?=[A-Za-z][a-z]{0,2}[aeiouy]|[AEIOU])[A-Za-z][a-z]{2,}")
_KUBERNETES_SECRET = re.compile(r"""^[ \t]*"?kind"?:[ \t]*["']?Secret["']?,?[ \t]*$""", re.MULTILINE)
_SECRET_DATA = re.compile(r"""^[ \t]*"?(?:data|stringData)"?:[ \t]*""", re.MULTILINE)
#: Values that are short, plain words, which nothing but their names can give away.
_PLAIN_WORDS = re.compile(r"(?:[\w.-]{0,15}\n)*[\w.-]{0,15}")


def secrets_in(text: str, keywords: bool = True) -> list[Span]:
    """Where the secrets of a file's text are, in order and without overlaps.

    `keywords` is false for a format in which no keyword announces a secret.
    """
    by_place = (*_kubernetes_secrets(text), *secret_cells(text))
    known = merged([*recognised_secrets(text, True, keywords), *_random_tokens(text), *by_place])
    # Where both find a secret, its syntax says better than its look where it ends.
    return merged([*known, *(span for span in _generated(text) if not _overlaps(span, known))])


def _overlaps(span: Span, others: list[Span]) -> bool:
    """Whether a span overlaps any of `others`, which are sorted."""
    following = bisect_right(others, span[0], key=lambda other: other[1])
    return following < len(others) and others[following][0] < span[1]


def looks_secret(value: str, name: str = "") -> bool:
    """Whether a value holds a credential. Its `name` can only clear a random word, as a checksum or an id."""
    if not may_look_secret(value):
        return False
    is_recognised, is_random = _remembered_looks(value) if len(value) <= _LONGEST_REMEMBERED else _looks(value)
    return is_recognised or (is_random and not is_public_name(name))


def _looks(value: str) -> tuple[bool, bool]:
    """Whether a value holds a secret that a name or a pattern gives away, or else whether it holds a random word."""
    # A value of one line may be prose, in which "password expired" assigns nothing.
    is_recognised = holds_private_key(value) or any(recognised_secrets(value, spaced="\n" in value))
    return is_recognised, not is_recognised and (any(_random_tokens(value)) or any(_generated(value)))


#: Most values occur both in the record and in the actual state, and in many resources.
_remembered_looks = lru_cache(maxsize=16384)(_looks)


def may_look_secret(values: str) -> bool:
    """A quick test of values, one on each line, that is never wrong when it says no."""
    return _PLAIN_WORDS.fullmatch(values) is None


def holds_private_key(text: str) -> bool:
    return ("KEY" in text or "Key-" in text or "Static key" in text) and _PRIVATE_KEY.search(text) is not None


def merged(spans: Iterable[Span]) -> list[Span]:
    """Spans in order, with those that overlap joined and the empty ones dropped."""
    result: list[Span] = []
    for start, end in sorted(spans):
        if result and start < result[-1][1]:
            result[-1] = (result[-1][0], max(end, result[-1][1]))
        elif start < end:
            result.append((start, end))
    return result


def recognised_secrets(text: str, spaced: bool, keywords: bool = True) -> Iterator[Span]:
    """The secrets that a name or a pattern gives away. `spaced` says whether a space alone may make an assignment."""
    yield from _on_their_lines(text, spaced, keywords)
    for offset, command in commands_on_one_line(text):
        for start, end in _on_their_lines(command, spaced=False, keywords=False):
            if follows_an_option(command, start):
                yield offset + start, end_of_argument(text, offset + start, offset + end)


def _on_their_lines(text: str, spaced: bool, keywords: bool) -> Iterator[Span]:
    hits = hits_in(text)
    yield from named_values(text, hits.of_names, spaced, keywords)
    for number, places in hits.of_patterns.items():
        for match in matches_of(number, text, places):
            start, end = match.span(match.lastindex or 0)
            value = text[start:end]
            if is_reference(value) or _is_example(text, start, value):
                continue
            if not needs_password_like_value(number) or looks_like_password(value):
                yield start, end


def _is_example(text: str, start: int, value: str) -> bool:
    """Whether a value such as `secret` stands in a comment. Anywhere else it may well be the password."""
    return value.lower() in listed_words("placeholders") and is_in_comment(text, start)


def _without_public_blocks(text: str) -> str:
    return _PUBLIC_BLOCK.sub(lambda block: " " * len(block[0]), text) if "-----BEGIN " in text else text


def _generated(text: str) -> Iterator[Span]:
    """Words that look like passwords. A long one is public if anything on its line says so."""
    text = _without_public_blocks(text)
    for start, end in generated_words(text):
        before = line_before(text, start, _CONTEXT)
        is_long_and_public = end - start >= len(_SHORTEST_WORD) and is_public_name(before + text[start : start + 7])
        if not (is_long_and_public or before.endswith(SEALED)):
            yield start, end


def _random_tokens(text: str) -> Iterator[Span]:
    """Long random words, unless their line says that they are a checksum, an id or a public key."""
    if len(text) < len(_SHORTEST_WORD):
        return
    text = _without_public_blocks(text)
    for start, end in _long_words(text):
        word, before = text[start:end], line_before(text, start, _CONTEXT)
        if before.endswith(SEALED):
            continue
        if _is_random(word, before) and not is_public_name(before + "".join(re.findall("^sha[0-9]+-", word))):
            yield start, end


def _long_words(text: str) -> Iterator[Span]:
    """The words of 24 to 200 characters that are not plainly made of names."""
    classes = text.encode("ascii", "replace").translate(_WORD_CLASSES)
    end = 0
    while (start := classes.find(_SHORTEST_WORD, end)) >= 0:
        end = classes.find(b" ", start)
        end = len(classes) if end < 0 else end
        if end - start <= _LONGEST_WORD and _DIGIT_OR_HEX.search(text, start, end):
            yield start, end


def _is_random(word: str, before: str) -> bool:
    if re.fullmatch(r"[0-9a-f]+|[0-9A-F]+", word):  # Most are checksums, so only one that is assigned counts.
        return 32 <= len(word) <= 128 and re.search(r"""\w["']?[ \t]*[=:][ \t]*["']?\Z""", before) is not None
    separators = sum(map(word.count, "+/_-"))
    if word.isupper() or separators / len(word) > 1 / 8:
        return False
    runs = _CHARACTER_RUN.findall(word)
    if not any(map(str.isdigit, runs)) or not any(map(str.islower, runs)):
        return False
    # A random word switches often between lower case, upper case and digits, so its runs of one class are short.
    mean_run_length = len(word) / len(runs)
    if not any(map(str.isupper, runs)):
        return not separators and len(word) >= 32 and mean_run_length <= 4
    # In camelCase most letters are in words that can be spoken.
    share_in_words = sum(map(len, _SPOKEN_WORD.findall(word))) / len(word)
    return mean_run_length <= 2.5 and share_in_words < 0.6


def _kubernetes_secrets(text: str) -> Iterator[Span]:
    """All the data of a manifest whose kind is Secret."""
    if "Secret" not in text:
        return
    start = 0
    for document in re.split(r"(?m)^(?=---)", text):
        if _KUBERNETES_SECRET.search(document):
            for heading in _SECRET_DATA.finditer(document):
                inline = (heading.end(), line_end(document, heading.end()))
                spans = list(block_below(document, heading.end())) or [inline]
                yield from ((start + first, start + last) for first, last in spans if last - first > 2)
        start += len(document)
