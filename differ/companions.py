"""Files that only work together: the account databases, and a certificate with its key."""

import re
from collections import defaultdict
from collections.abc import Iterable

from driftline.schemas.keys import LINK, METADATA, Key, KeyPath

_ACCOUNTS = ("passwd", "shadow", "group", "gshadow", "subuid", "subgid")
_KEY_FILE = re.compile(r".*\.(?:crt|cer|cert|pem|key|pub)|ssh_host_\w+_key|id_(?:rsa|dsa|ecdsa|ed25519)\w*")
#: The words of a name that say which half of a pair it is.
_ROLES = re.compile(r"\b(?:crt|cer|cert|certificate|pem|key|pub|public|private|privkey|chain|fullchain|bundle)\b")
_ROLE_FOLDERS = ("certs", "crt", "private", "keys", "key")


def has_companions(path: KeyPath) -> bool:
    return bool(path) and (path[-1] in _ACCOUNTS or _KEY_FILE.fullmatch(path[-1]) is not None)


def is_of_content(key: Key) -> bool:
    """Whether a key is about what a file holds. Its mode and its owner concern no other file."""
    return key.attribute == LINK or key.attribute not in METADATA


def sets_among(paths: Iterable[KeyPath]) -> list[set[KeyPath]]:
    """The sets of two or more of these paths that belong together."""
    accounts: dict[KeyPath, set[KeyPath]] = defaultdict(set)
    pairs: dict[KeyPath, dict[str, set[KeyPath]]] = defaultdict(lambda: defaultdict(set))
    for path in filter(has_companions, paths):
        folder, name = path[:-1], path[-1]
        if name in _ACCOUNTS:
            accounts[folder].add(path)
        else:
            home = folder[:-1] if folder and folder[-1] in _ROLE_FOLDERS else folder
            pairs[home][" ".join(_ROLES.sub("", re.sub(r"[._-]", " ", name)).split())].add(path)
    sets = list(accounts.values())
    for by_stem in pairs.values():
        # A name such as privkey.pem does not say which certificate it is for, so it may belong with any file beside it.
        sets += [set[KeyPath]().union(*by_stem.values())] if "" in by_stem else by_stem.values()
    return [members for members in sets if len(members) > 1]
