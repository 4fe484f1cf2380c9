"""The names of users and groups."""

import grp
import pwd
from collections.abc import Callable

from driftline.schemas.values import storable


def user_name(uid: int) -> str:
    try:
        return storable(pwd.getpwuid(uid).pw_name)
    except (KeyError, OverflowError):
        return str(uid)


def group_name(gid: int) -> str:
    try:
        return storable(grp.getgrgid(gid).gr_name)
    except (KeyError, OverflowError):
        return str(gid)


def user_number(name: str) -> int:
    """Raises ValueError if this host has no such user."""
    try:
        return int(name) if name.isdecimal() else pwd.getpwnam(name).pw_uid
    except KeyError:
        raise ValueError(f"this host has no user named {name}") from None


def group_number(name: str) -> int:
    """Raises ValueError if this host has no such group."""
    try:
        return int(name) if name.isdecimal() else grp.getgrnam(name).gr_gid
    except KeyError:
        raise ValueError(f"this host has no group named {name}") from None


class Accounts:
    """A cache of user and group names that can tell when a name that it returned has changed."""

    def __init__(self) -> None:
        self._returned: set[tuple[Callable[[int], str], int, str]] = set()
        self._current: dict[tuple[Callable[[int], str], int], str] = {}

    def user(self, uid: int) -> str:
        return self._name(user_name, uid)

    def group(self, gid: int) -> str:
        return self._name(group_name, gid)

    def _name(self, look_up: Callable[[int], str], number: int) -> str:
        if (look_up, number) not in self._current:
            self._current[look_up, number] = name = look_up(number)
            self._returned.add((look_up, number, name))
        return self._current[look_up, number]

    def refresh(self) -> None:
        """Look each name up again at its next use."""
        self._current.clear()

    def take_renamed(self) -> bool:
        """Whether a name has changed since it was returned. If so, whatever holds names must be read again."""
        self.refresh()
        if all(look_up(number) == name for look_up, number, name in self._returned):
            return False
        self._returned.clear()
        return True
