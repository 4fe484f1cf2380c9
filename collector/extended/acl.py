"""POSIX ACLs in the words of getfacl, without the entries that only repeat the mode."""

import re
import stat
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from driftline.system.accounts import Accounts, group_number, user_number
from driftline.system.inodes import ACCESS_ACL, DEFAULT_ACL

_ENTRY = struct.Struct("<HHI")
_HEADER = struct.pack("<I", 2)
_NOBODY = 0xFFFFFFFF
_OWNER, _USER, _OWNING_GROUP, _GROUP, _MASK, _OTHER = 1, 2, 4, 8, 16, 32
_WORDS = {_OWNER: "user", _USER: "user", _OWNING_GROUP: "group", _GROUP: "group", _MASK: "mask", _OTHER: "other"}
_UNNAMED_TAGS = {"u": _OWNER, "g": _OWNING_GROUP, "m": _MASK, "o": _OTHER}
_WRITTEN = re.compile(r"(d(?:efault)?:)?(u(?:ser)?|g(?:roup)?|m(?:ask)?|o(?:ther)?):(?:([^:]*):)?([rwx-]{1,3}|[0-7])")
_BITS = (("r", 4), ("w", 2), ("x", 1))


class AclEntry(NamedTuple):
    """One entry. Entries sort in the order in which they are shown."""

    is_default: bool
    tag: int
    #: Empty, unless it names a user or a group.
    name: str
    permissions: int

    def __str__(self) -> str:
        letters = "".join(letter if self.permissions & bit else "-" for letter, bit in _BITS)
        return f"{'default:' if self.is_default else ''}{_WORDS[self.tag]}:{self.name}:{letters}"


def entries_of(xattrs: Mapping[str, bytes], accounts: Accounts) -> list[AclEntry]:
    entries = []
    for name in (ACCESS_ACL, DEFAULT_ACL):
        for tag, permissions, number in _ENTRY.iter_unpack(xattrs.get(name, _HEADER)[len(_HEADER) :]):
            who = accounts.user(number) if tag == _USER else accounts.group(number) if tag == _GROUP else ""
            entries.append(AclEntry(name == DEFAULT_ACL, tag, who, permissions))
    return entries


def show_acl(entries: Iterable[AclEntry]) -> str:
    """With an ACL the mode holds the mask, so `group::` is the one unnamed entry that it does not show."""
    return ",".join(str(e) for e in sorted(entries) if e.is_default or e.tag not in (_OWNER, _MASK, _OTHER))


def parse_acl(text: str) -> list[AclEntry]:
    """Read entries as setfacl takes them, short or long. Raises ValueError."""
    entries = []
    for written in filter(None, map(str.strip, re.split(r"[,\n]", re.sub("#.*", "", text)))):
        if (match := _WRITTEN.fullmatch(written)) is None:
            raise ValueError(f"{written!r} is no entry of an ACL, such as user:alice:r--")
        default, word, name, letters = match.groups()
        tag = {"u": _USER, "g": _GROUP}.get(word[0], 0) if name else _UNNAMED_TAGS[word[0]]
        if not tag:
            raise ValueError(f"{written!r}: only a user or a group has a name")
        permissions = int(letters) if letters.isdigit() else sum(bit for letter, bit in _BITS if letter in letters)
        entries.append(AclEntry(bool(default), tag, name or "", permissions))
    return entries


def with_numbers_named(entries: Iterable[AclEntry], accounts: Accounts) -> Iterator[AclEntry]:
    for entry in entries:
        name_of = accounts.user if entry.tag == _USER else accounts.group
        yield entry._replace(name=name_of(int(entry.name))) if entry.name.isdecimal() else entry


def with_acl(xattrs: Mapping[str, bytes], mode: int, entries: Sequence[AclEntry]) -> tuple[dict[str, bytes], int]:
    """A file's xattrs and mode once it has these entries. What they leave open is filled in as setfacl does."""
    present = {e.tag: e.permissions for e in entries_of(xattrs, Accounts()) if not e.is_default}
    group = present.get(_OWNING_GROUP, 7) & mode >> 3 & 7
    from_mode = {_OWNER: mode >> 6 & 7, _OWNING_GROUP: group, _OTHER: mode & 7}
    changed = {name: value for name, value in xattrs.items() if name not in (ACCESS_ACL, DEFAULT_ACL)}
    if access := [entry for entry in entries if not entry.is_default]:
        changed[ACCESS_ACL], group = _packed(access, from_mode, always_masked=True)
    if default := [entry for entry in entries if entry.is_default]:
        changed[DEFAULT_ACL], _ = _packed(default, from_mode, always_masked=False)
    return changed, mode & ~stat.S_IRWXG | group << 3


def _packed(entries: Sequence[AclEntry], unnamed: Mapping[int, int], always_masked: bool) -> tuple[bytes, int]:
    """An ACL as the kernel takes it, and its mask."""
    rows = {(tag, _NOBODY): permissions for tag, permissions in unnamed.items()}
    for entry in entries:
        number_of = user_number if entry.tag == _USER else group_number
        rows[entry.tag, number_of(entry.name) if entry.name else _NOBODY] = entry.permissions
    mask = 0
    for (tag, _), permissions in rows.items():
        if tag in (_USER, _OWNING_GROUP, _GROUP):
            mask |= permissions
    if always_masked or any(entry.name for entry in entries):
        mask = rows.setdefault((_MASK, _NOBODY), mask)
    return _HEADER + b"".join(_ENTRY.pack(tag, rows[tag, number], number) for tag, number in sorted(rows)), mask
