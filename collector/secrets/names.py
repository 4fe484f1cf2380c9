"""Tell from a name whether its value, or its file, is a secret."""

import re
import string
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

from driftline.collector.secrets.tables import hits_in, listed_expression, listed_words
from driftline.schemas.keys import KeyPath

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_LETTERS = re.compile("[A-Za-z]+")
_PLAIN_WORD = re.compile(r"""[("'`]*(?:[A-Za-z][a-z]*(?:[-_'/][A-Za-z]?[a-z]+)*|[0-9.]{1,4})[)"'`.,;:!?]*""")
#: A quick test: a file of credentials has one of these in its name.
_FILE_HINT = re.compile(
    "pas|secret|token|key|cred|pw|psk|auth|p12|pfx|jks|netrc|shadow|id_|user|login|account|realm|cookie|digest|oath|pin"
    "|seed|kdbx|pcp|shiro|voicemail|server|^up"
)
_CONFIG_EXTENSIONS = (".conf", ".cfg", ".cnf", ".ini", ".json", ".yaml", ".yml", ".toml", ".xml", ".sh", ".py")
_LONGEST_SETTING = 200
_SHORTEST_PASSWORD = 6
_SENTENCE = re.compile(r"[A-Z][a-z]+(?:,? [A-Za-z][a-z']*)+[.?!:]?")
_LONG_NUMBER = re.compile("[0-9]{7}")
#: What marks a value as code, as a path, or as ports to publish.
_NO_PASSWORD = re.compile(r"\A[\[({</~%$&]|\$[{(]|%[{(]|\A[0-9.:]+/(?:tcp|udp)\Z")


def words_of(name: str) -> list[str]:
    return [word.lower() for word in _WORDS.findall(name)]


def has_secret_word(text: str) -> bool:
    """A quick test for a secret's name anywhere in a text. It is never wrong when it says no."""
    return any(map(text.lower().__contains__, listed_words("hints")))


@lru_cache(maxsize=65536)
def is_secret_name(name: str, last: bool = True) -> bool:
    """Whether a name announces a secret.

    `last` is false for the name of a section, where a final `key` is not evidence enough: kms_key.main.rotation.
    """
    words = words_of(name)
    if not words or words[-1] in listed_words("last_words_about"):
        return False
    if words[0] in listed_words("first_words_about") and len(words) > 1:
        return False
    pairs = list(pairwise(["", *words]))
    if last and _is_secret_at_the_end(*pairs[-1]):
        return True
    return any(_is_secret_word(before, word) for before, word in pairs)


def _is_secret_at_the_end(before: str, word: str) -> bool:
    if word == "community":
        return before in ("snmp", "ro", "rw", "read", "write", "trap")
    return word == "key" and before not in listed_words("harmless_keys")


def _is_secret_word(before: str, word: str) -> bool:
    if word in ("key", "keys"):
        return before in listed_words("secret_keys")
    # `server_tokens` sets whether a web server shows its version, and `imagePullSecrets` only names Secrets.
    if (before, word) in (("server", "tokens"), ("pull", "secrets")):
        return False
    if word == "pass" and before in listed_words("harmless_passes"):
        return False
    return listed_expression("secret_words").fullmatch(word) is not None


def is_secret_only_by_key(name: str) -> bool:
    """Whether a name is a secret's only by ending in `key`, as HandlePowerKey does too."""
    return is_secret_name(name) and not is_secret_name(name, last=False) and words_of(name)[-1] == "key"


def has_secret_keywords(format_name: str) -> bool:
    """Whether a keyword may announce a secret in a format. In nsswitch.conf, `passwd` does not."""
    return format_name not in listed_words("formats_without_secret_keywords")


def is_plain_word(value: str) -> bool:
    """Whether a value is a word of prose or a small number, perhaps with punctuation around it."""
    return _PLAIN_WORD.fullmatch(value) is not None


def is_public_name(name: str) -> bool:
    """Whether a name says that its value, however random, is no secret: a checksum, an id or a public key."""
    return not listed_words("public_words").isdisjoint(words_of(name))


def is_secret_file(path: KeyPath) -> bool:
    """Whether a file exists to hold credentials, to judge by its path."""
    name = path[-1]
    if not _FILE_HINT.search(name.lower()):
        return False
    end = "/".join(path[-3:])
    if listed_expression("files_named_after_jobs").search(end):
        return False
    if listed_expression("secret_files").search(end):
        return True
    stem = name.rpartition(".")[0] if name.endswith(_CONFIG_EXTENSIONS) else name
    words = words_of(stem)
    if name in ("passwd", "passwd-") or not listed_words("verbs").isdisjoint(words[:1] + words[-1:]):
        return False
    return is_secret_name(stem, last=False)


def is_setting(name: str, value: str) -> bool:
    """Whether a value only configures what deals with secrets, as in `password server = dc1.example.org`.

    A name that ends in a word such as `password` is never a setting's, unless it counts: `max_tokens = 4096`.
    """
    words, value = words_of(name), value.lstrip("\"' ").rstrip("\"',;}] ")
    if not words or len(value) > _LONGEST_SETTING:
        return False
    if value.lower() in listed_words("choices"):
        return True
    if words[0] in listed_words("first_words_of_messages") and _SENTENCE.fullmatch(value):
        return True
    if words == ["key"] and listed_expression("shortcuts").fullmatch(value):
        return True
    if words[-1] in ("tokens", "keys"):
        return value.isdigit() and len(value) < 8
    before, last = ["", *words][-2:]
    if _is_secret_word(before, last) or last in ("key", "value", "community"):
        return False
    if last in listed_words("last_words_of_settings") and not (_mixes_classes(value) or _LONG_NUMBER.search(value)):
        return True
    return listed_expression("settings").fullmatch(value) is not None


def is_secret_section(section: str, name: str) -> bool:
    """Whether a value is a secret for standing in a section, as in `secrets: {db: hunter2}`."""
    return not is_about_secrets(section) and is_secret_name(f"{section}_{name}", last=False)


def is_about_secrets(section: str) -> bool:
    """Whether a section's name says that it points to secrets or sets rules for them."""
    return not listed_words("sections_about").isdisjoint(words_of(section)[-1:])


def looks_like_password(value: str) -> bool:
    """Whether a value mixes letters with digits or symbols, as no word, number, port or address does."""
    value = value.strip("\"',;")
    is_configuration = listed_expression("settings").fullmatch(value[:_LONGEST_SETTING]) or _NO_PASSWORD.search(value)
    return not is_configuration and _mixes_classes(value)


def _mixes_classes(value: str) -> bool:
    others = listed_expression("technical_terms").sub("", value).strip(string.ascii_letters + "_-./:, ")
    return len(value) >= _SHORTEST_PASSWORD and bool(others) and _LETTERS.search(value) is not None


def is_trivial(value: str) -> bool:
    """Whether a value is empty or a switch, as in `PermitEmptyPasswords no`."""
    word = value.strip("\"',;").lower()
    return not word or word in listed_words("switches")


def is_reference(value: str) -> bool:
    """Whether a value only says where a secret is: a variable, a template, a call or a path."""
    return listed_expression("references").fullmatch(value[:300].strip("\"',;) ")) is not None


def secret_words_in(text: str) -> Iterator[int]:
    """The offset after each word of a text that may announce a secret. `Turkey` contains `key`, but is no such word."""
    for at in hits_in(text).of_names:
        start = at - len(letters[0]) if (letters := _LETTERS.match(text[max(0, at - 60) : at][::-1])) else at
        end = letters.end() if (letters := _LETTERS.match(text, at, at + 100)) else at
        if _holds_secret_word(text[start:end]):
            yield end


@lru_cache(maxsize=4096)
def _holds_secret_word(letters: str) -> bool:
    return any(word in ("key", "keys", "community") or _is_secret_word("", word) for word in words_of(letters))
