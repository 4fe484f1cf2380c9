"""Complete an entry from a backup of format 1, which holds neither chattr's flags nor a folder's xattrs."""

from driftline.system.entries import TreeEntry


def completed(saved: TreeEntry | None, present: TreeEntry | None) -> TreeEntry | None:
    """What the backup does not hold is taken from the present entry, so that an undo leaves it as it is."""
    if saved is None or present is None or saved.flags is not None or saved.type != present.type:
        return saved
    xattrs = saved.xattrs if saved.type == "file" else present.xattrs
    return saved._replace(flags=present.flags, xattrs=xattrs)
