"""The names that editors leave behind, and the folders in which a program reads such a file all the same."""

import re

#: What other tools keep beside the files. It is never a program's configuration.
_BOOKKEEPING = r"\.git|\.driftline|\.DS_Store"
LEFTOVERS = (
    rf"{_BOOKKEEPING}|.*~|.*\.sw[px]|\..*\.sw[a-o]|\.#.*|#.*#|.*\.kate-swp|\.goutputstream-.*|.*___jb_(?:tmp|old)___"
)

_NOT_HIDDEN = r"[^.].*"
_NONE = r"(?!)"
#: Pairs of the end of a folder's path, and the leftovers that its program reads. The first matching folder counts.
_READERS = [
    (re.compile(rf"(?:.*/)?(?:{folders})", re.DOTALL), re.compile(names, re.DOTALL))
    for folders, names in (
        # These take every name that `*` matches.
        (r"[^/]*[-_]enabled|interfaces\.d|pam\.d|cron\.d|monit/conf\.d|monit\.d|rc[0-6S]\.d|crontabs", _NOT_HIDDEN),
        (r"spool/cron|incron\.d", _NOT_HIDDEN),
        (r"sudoers\.d|xinetd\.d", r"[^.]*[^.~]"),
        # logrotate's own list of leftovers matches no name that starts with a dot.
        (r"logrotate\.d", rf"(?!(?:{_BOOKKEEPING})\Z)\..*|[^.].*(?<!~)(?<!\.swp)"),
        (r"dnsmasq\.d", r"(?!#.*#\Z)[^.].*(?<!~)"),
        # Red Hat's run-parts takes more than Debian's.
        (r"cron\.(?:hourly|daily|weekly|monthly|yearly)", r"[^.].*(?<!~)(?<!\.swp)"),
        (r"dispatcher\.d|system-connections|init\.d|apparmor\.d", r"[^.].*(?<!~)(?<!\.swp)"),
        (r"grub\.d|bash_completion\.d", r"(?!#.*#\Z)[^.].*(?<!~)"),
        # These take only letters, digits, `_` and `-`, or else a suffix.
        (r"apt\.conf\.d|preferences\.d|krb5\.conf\.d|update-motd\.d|if-[a-z-]+\.d|[a-z-]+-hooks\.d", r"[\w-]+"),
        (r"(?:pre|post)(?:inst|rm)\.d", r"[\w-]+"),
        # For any other folder of drop-ins, assume that its program picks files that have a suffix by that suffix.
        (r"[^/]*\.d", r"[^.]+|[^.]+\.sw[px]"),
        (r".*", _NONE),
    )
]


def is_read_anyway(folder: str, name: str) -> bool:
    """Whether the program that reads a folder would load this leftover. `folder` is the end of its path."""
    names = next(names for folders, names in _READERS if folders.fullmatch(folder))
    return names.fullmatch(name) is not None
