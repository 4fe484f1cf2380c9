"""Give an entry the record's value of one attribute: its mode, an owner, a link's target or an extended attribute."""

import os
import stat

from driftline.collector.extended.acl import parse_acl, with_acl
from driftline.collector.extended.capabilities import parse_capabilities
from driftline.collector.extended.items import parse_flags, with_listed_xattrs
from driftline.engine.obstacles import DIGEST_ONLY
from driftline.schemas.errors import SkipFinding
from driftline.schemas.keys import ACL, FLAGS, GROUP, LINK, MODE, OWNER, XATTRS, KeyPath
from driftline.schemas.values import NO_VALUE, Items, is_sealed, wanted_mode
from driftline.system.accounts import group_number, user_number
from driftline.system.entries import TreeEntry
from driftline.system.inodes import CAPABILITY


def with_attribute(entry: TreeEntry, attribute: KeyPath, record: Items) -> TreeEntry:
    """Raises SkipFinding."""
    value = record.get(attribute, NO_VALUE)
    if is_sealed(value):
        raise SkipFinding(DIGEST_ONLY)
    try:
        if attribute == LINK:
            return entry._replace(data=os.fsencode(value))
        if attribute == MODE:
            return entry._replace(mode=wanted_mode(value, entry.mode))
        if attribute == OWNER:
            return entry._replace(uid=user_number(value))
        if attribute == GROUP:
            return entry._replace(gid=group_number(value))
        return _with_extended(entry, attribute, "" if value == NO_VALUE else value, record.get(MODE))
    except ValueError as error:
        raise SkipFinding(str(error)) from None


def _with_extended(entry: TreeEntry, attribute: KeyPath, text: str, recorded_mode: str | None) -> TreeEntry:
    if attribute == FLAGS:
        return entry._replace(flags=parse_flags(text))
    xattrs, mode = dict(entry.xattrs), entry.mode
    if attribute == ACL:
        xattrs, mode = with_acl(xattrs, mode, parse_acl(text))
        if recorded_mode:  # The group's bits of a mode are the mask of its ACL.
            mode = mode & ~stat.S_IRWXG | int(recorded_mode, 8) & stat.S_IRWXG
    elif attribute == XATTRS:
        xattrs = with_listed_xattrs(xattrs, text)
    elif text:
        xattrs[CAPABILITY] = parse_capabilities(text)
    else:
        xattrs.pop(CAPABILITY, None)
    return entry._replace(xattrs=tuple(sorted(xattrs.items())), mode=mode)


def raises_privilege(before: TreeEntry, after: TreeEntry) -> bool:
    """Whether a file would gain a capability, or the setuid or setgid bit."""
    gains_capability = dict(after.xattrs).get(CAPABILITY) not in (None, dict(before.xattrs).get(CAPABILITY))
    return after.type == "file" and (
        gains_capability or bool(after.mode & ~before.mode & (stat.S_ISUID | stat.S_ISGID))
    )
