"""One entry of a folder, held in memory."""

from typing import NamedTuple

from driftline.system.inodes import CAPABILITY, LOCKS, Xattrs

#: These xattrs grant privileges to, or sign, one exact content, so new content must not inherit them.
_BOUND_TO_CONTENT = (CAPABILITY, "security.ima", "security.evm")


class TreeEntry(NamedTuple):
    """A file, a folder or a link, with all that is needed to write it again."""

    type: str
    mode: int
    #: A file's content, or a link's target.
    data: bytes = b""
    #: With -1 a new entry belongs to the user who writes it or, if that is root, to the owner of its folder.
    uid: int = -1
    gid: int = -1
    xattrs: Xattrs = ()
    #: The flags that chattr sets. None if they are not known.
    flags: int | None = None

    @property
    def is_locked(self) -> bool:
        return bool((self.flags or 0) & LOCKS)

    def holding(self, data: bytes) -> "TreeEntry":
        """The same entry with other content."""
        kept = tuple(xattr for xattr in self.xattrs if data == self.data or xattr[0] not in _BOUND_TO_CONTENT)
        return self._replace(data=data, xattrs=kept)
