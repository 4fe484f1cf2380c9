"""Recognise secrets by their name or their look. When in doubt, it is one."""

import re
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise

_SECRET_WORDS = re.compile(
    r"\w*(?:passwords?|passwd|passphrase|secrets?|tokens?|credentials?|apikey|privatekey|accesskey|secretkey|authkey)\d*"
    r"|(?:root|bind|db|admin|require|user|smtp|key|store|ssh)?(?:pass|pw)|pwd|psk|creds|authorization|masterauth"
)
# A name that ends in one of these says something about a secret without being one.
_ABOUT = frozenset(
    "age algorithm allowed at attempts auth authentication bits changes cmd command count days dir directory enable "  # noqa: SIM905
    "enabled encryption endpoint env expiration expiry file files format header helper interval len length lifetime "
    "limit location login max method min mode name names namespace path period policy prompt provider ref required "
    "retries rotation rounds seconds size store timeout tries ttl type uri url arn version".split()
)
_HARMLESS_KEYS = frozenset(
    "authorized cache foreign gpg hash host hot idempotency index list partition primary pub public range routing "  # noqa: SIM905
    "row shard sort topology unique".split()
)
_NOT_A_VALUE = frozenset(("", "true", "false", "yes", "no", "on", "off", "none", "null", "x", "*", "!", "{}", "[]"))
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")

_HINTS: tuple[str, ...] = ("pass", "secret", "token", "key", "cred", "pw", "psk", "auth", "://", "$", "bearer")
_HINTS += ("akia", "asia", "_pat_", "ghp_", "gho_", "ghs_", "glpat-", "xox", "eyj", "sk_live")
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z0-9 ]*(?:PRIVATE KEY|Static key)|PuTTY-User-Key-File|AGE-SECRET-KEY-")
_CREDENTIAL = re.compile(
    r"(?<=://)[^\s/@:]{0,200}:[^\s@]{1,500}(?=@)|(?<=://)[\w-]{16,500}(?=@)"  # in a URL
    r"|(?<=hooks\.slack\.com/)\S+"
    r"|\$(?:[156y7]|2[abxy]|apr1|argon2\w{1,2}|gy)\$[^\s:]{8,}"  # a password hash
    r"|(?<=[Bb]earer )[\w.~+/=-]{8,}"
    r"|\b(?:(?:AKIA|ASIA)[A-Z0-9]{16}|(?:gh[pos]_|github_pat_|glpat-|xox[abprs]-|sk_live_)[\w-]{10,})"
    r"|\beyJ[\w-]{8,4000}\.[\w-]{8,}\.[\w-]+"
)
_NAME_THEN_VALUE = re.compile(r"""(?<![\w.-])([\w.-]{2,100})(?=(["'\]]*[ \t]*(?:=>|[=:>(])[ \t]*|["']?[ \t]+)(\S+))""")
_COMMENT = re.compile(r"\s*(?:#|;|//|/?\*|<!--)")
_SECRET_FILE = re.compile(
    r".*\.(?:key|p12|pfx|jks|keytab)|\.?(?:netrc|pgpass|htpasswd|opasswd|g?shadow-?)|id_[a-z0-9]+"
)
#: A name without one of these is neither a secret's name nor that of a secret file.
_SECRET_FILE_HINT = re.compile("pass|secret|token|key|cred|pw|psk|auth|p12|pfx|jks|netrc|shadow|id_")


@lru_cache(maxsize=65536)
def is_secret_name(name: str, last: bool = True) -> bool:
    """`last` is false for the name of a section, where `key` says too little: kms_key.main.rotation."""
    words = [word.lower() for word in _WORDS.findall(name)]
    if not words or words[-1] in _ABOUT:
        return False
    if last and words[-1] in ("key", "keys") and not _HARMLESS_KEYS.intersection(words[-2:-1]):
        return True
    return any(map(_SECRET_WORDS.fullmatch, words)) or any(
        word == "key" and before in ("private", "api", "access") for before, word in pairwise(words)
    )


def is_secret_file(path: tuple[str, ...]) -> bool:
    name = path[-1]
    if not _SECRET_FILE_HINT.search(name.lower()) or name in ("passwd", "passwd-") or "pam.d" in path:
        return False
    return bool(_SECRET_FILE.fullmatch(name)) or is_secret_name(name, last=False) or name.endswith(("_key", "-key"))


def is_trivial(value: str) -> bool:
    """A switch or a placeholder, as in `PermitEmptyPasswords no`."""
    return value.strip("\"',;").lower() in _NOT_A_VALUE


def may_hold_secret(text: str) -> bool:
    """A quick test that is never wrong when it says no."""
    return any(map(text.lower().__contains__, _HINTS))


def holds_private_key(text: str) -> bool:
    return _PRIVATE_KEY.search(text) is not None


def looks_secret(value: str) -> bool:
    """Whether a value holds a credential, whatever it is called."""
    if not may_hold_secret(value):
        return False
    if holds_private_key(value) or _CREDENTIAL.search(value):
        return True
    return any(_secret_starts(line, prose="\n" not in value) is not None for line in value.split("\n"))


def _secret_starts(line: str, prose: bool) -> int | None:
    """Where the value of a secret-looking name begins. In prose, a space alone does not make an assignment."""
    if "pam_" in line and "=" not in line:
        return None
    for match in _NAME_THEN_VALUE.finditer(line):
        name, separator, value = match.groups()
        if not is_secret_name(name) or is_trivial(value):
            continue
        if separator.strip("\"' \t") or name.startswith("--"):
            return match.start(3)
        commented_out = bool(_COMMENT.match(line)) and len(line.lstrip("#;/ \t").split()) == 2
        if (not prose or commented_out) and "pam_" not in line:
            return match.start(3)
    return None


def redact(text: str, seal: Callable[[str], str]) -> str:
    """Replace each secret in a text by its digest, so that a line diff still shows which line changed."""
    if not may_hold_secret(text):
        return text
    lines = text.split("\n")
    opened = False
    for number, line in enumerate(lines):
        if opened and line.strip():
            # The line above ended with a secret's name, or continued a secret's value.
            lines[number], opened = seal(line.strip()), line.rstrip().endswith("\\")
        elif may_hold_secret(line):
            start = _secret_starts(line, prose=bool(_COMMENT.match(line)))
            head, tail = (line, "") if start is None else (line[:start], line[start:].rstrip())
            lines[number] = _CREDENTIAL.sub(lambda match: seal(match[0]) + " ", head) + (tail and seal(tail))
            name = re.search(r"([\w.-]{2,100})[\"']?\s*[=:]\s*$", line[-200:])
            opened = tail.endswith(("\\", "|", ">")) or bool(
                name and not _COMMENT.match(line) and is_secret_name(name[1])
            )
    return "\n".join(lines)
