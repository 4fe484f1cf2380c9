"""Turn a file's xattrs and flags into its items @acl, @capabilities, @xattrs and @flags, and back."""

import os
import re
import shlex
import string
from collections.abc import Mapping
from urllib.parse import quote, unquote_to_bytes

from driftline.collector.extended.acl import entries_of, parse_acl, show_acl, with_numbers_named
from driftline.collector.extended.capabilities import parse_capabilities, show_capabilities
from driftline.schemas.errors import nearest
from driftline.schemas.keys import ACL, CAPABILITIES, FLAGS, XATTRS, KeyPath
from driftline.schemas.values import NO_VALUE, Items
from driftline.system.accounts import Accounts
from driftline.system.inodes import ACCESS_ACL, CAPABILITY, DEFAULT_ACL, FLAG_NAMES, Xattrs

#: These have items of their own, follow the content, or are a file system's bookkeeping.
_NOT_LISTED = (ACCESS_ACL, DEFAULT_ACL, CAPABILITY, "security.ima", "security.evm", "trusted.overlay.", "user.overlay.")
_PLAIN_CHARACTERS = " " + string.punctuation.replace("%", "")


def extended_items(xattrs: Xattrs, flags: int, accounts: Accounts) -> Items:
    by_name = dict(xattrs)
    texts = {
        ACL: show_acl(entries_of(by_name, accounts)),
        CAPABILITIES: show_capabilities(by_name[CAPABILITY]) if CAPABILITY in by_name else "",
        XATTRS: _show_xattrs(by_name),
        FLAGS: _show_flags(flags),
    }
    return {attribute: text for attribute, text in texts.items() if text}


def as_read(attribute: KeyPath, declared: str, accounts: Accounts) -> str:
    """A declared value, spelled as it would be read from a file. Raises ValueError."""
    if declared.strip() in ("", NO_VALUE):
        return NO_VALUE
    if attribute == ACL:
        return show_acl(with_numbers_named(parse_acl(declared), accounts)) or NO_VALUE
    if attribute == CAPABILITIES:
        return show_capabilities(parse_capabilities(declared))
    if attribute == XATTRS:
        return _show_xattrs(_parse_xattrs(declared))
    return _show_flags(parse_flags(declared))


def with_listed_xattrs(xattrs: Mapping[str, bytes], text: str) -> dict[str, bytes]:
    """A file's xattrs once its @xattrs item is this text."""
    return {name: value for name, value in xattrs.items() if name.startswith(_NOT_LISTED)} | _parse_xattrs(text)


def _show_xattrs(xattrs: Mapping[str, bytes]) -> str:
    """NAME=VALUE, quoted as for a shell, with %XX for each byte that is not printable ASCII."""
    return shlex.join(
        f"{quote(os.fsencode(name))}={quote(value, _PLAIN_CHARACTERS)}"
        for name, value in sorted(xattrs.items())
        if not name.startswith(_NOT_LISTED)
    )


def _parse_xattrs(text: str) -> dict[str, bytes]:
    xattrs = {}
    for name, _, value in (word.partition("=") for word in shlex.split(text)):
        if not name.startswith(("user.", "trusted.", "security.", "system.")) or name.startswith(_NOT_LISTED):
            raise ValueError("an xattr is a name with its namespace and a value, such as user.origin=build")
        xattrs[os.fsdecode(unquote_to_bytes(name))] = unquote_to_bytes(value)
    return xattrs


def _show_flags(flags: int) -> str:
    return ",".join(name for name, (_, bit) in FLAG_NAMES.items() if flags & bit)


def parse_flags(text: str) -> int:
    """Read flags by their names or by chattr's letters. Raises ValueError."""
    letters, flags = dict(FLAG_NAMES.values()), 0
    for word in re.findall(r"[^\s,+]+", text):
        if word in FLAG_NAMES:
            flags |= FLAG_NAMES[word][1]
        elif letters.keys() >= set(word):
            flags |= sum(map(letters.__getitem__, set(word)))
        else:
            raise ValueError(f"unknown flag {word!r}{nearest(word, FLAG_NAMES)}")
    return flags
