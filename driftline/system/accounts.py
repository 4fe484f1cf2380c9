"""The names of users and groups."""

import grp
import pwd
from functools import lru_cache

from driftline.schemas.values import storable


@lru_cache(maxsize=4096)
def user_name(uid: int) -> str:
    try:
        return storable(pwd.getpwuid(uid).pw_name)
    except (KeyError, OverflowError):
        return str(uid)


@lru_cache(maxsize=4096)
def group_name(gid: int) -> str:
    try:
        return storable(grp.getgrgid(gid).gr_name)
    except (KeyError, OverflowError):
        return str(gid)
