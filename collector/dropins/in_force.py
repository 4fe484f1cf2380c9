"""Add to a declared file the values that are really in force, and say what a new drop-in overrides."""

import os
import stat
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from driftline.collector.dropins.base import Family, Setting
from driftline.collector.dropins.host_files import HostFiles
from driftline.collector.dropins.sshd import SshdFamily
from driftline.collector.dropins.sysctl import SysctlFamily
from driftline.collector.dropins.systemd import SystemdFamily
from driftline.collector.formats.statements import LineEntry, field_value
from driftline.collector.secrets.sealer import Sealer
from driftline.collector.signatures import signature_at
from driftline.collector.tree.reader import TreeReading
from driftline.schemas.errors import Unreadable
from driftline.schemas.keys import CONTENT, FILE_ATTRIBUTES, WINNER, Key, KeyPath, prefixes, printable, show_attribute
from driftline.schemas.nodes import as_text
from driftline.schemas.values import UNMANAGED, Items, Node, decode, encode, storable

_FAMILIES: tuple[Family, ...] = (SshdFamily(), SysctlFamily(), SystemdFamily())
#: The other files raise no event for the declared one, and may lie outside the tree, so they are polled this often.
_POLL = 1.0
_MOST_NAMED, _MOST_ASKED = 10, 500


class _Member(NamedTuple):
    """A file of a family."""

    family: Family
    files: HostFiles
    place: str

    def is_own(self, setting: Setting) -> bool:
        return self.files.path(setting.file) == self.files.path(self.place)

    def means(self, field: KeyPath, wanted: str, winners: Sequence[Setting]) -> bool:
        """Whether the program makes the same of a declared value as of some settings."""
        node = decode(wanted)
        declared = list(map(as_text, node)) if isinstance(node, list) else [wanted]
        present = [setting.value for setting in winners]
        return bool(winners) and self.family.meaning(field, declared) == self.family.meaning(field, present)


class InForce:
    def __init__(self, root: str, sealer: Sealer) -> None:
        self._root, self._sealer = os.path.abspath(root), sealer
        self._consulted: dict[KeyPath, dict[str, int | None]] = {}
        self._polled_at = 0.0

    def _member(self, resource: KeyPath) -> _Member | None:
        path = os.path.join(self._root, *resource)
        for family in _FAMILIES:
            if place := family.place(path):
                return _Member(family, HostFiles(self._root, path, place), place)
        return None

    def outdated(self) -> list[KeyPath]:
        """The declared files of which another file that counts has changed."""
        current = cache(signature_at)
        return [
            resource
            for resource, consulted in self._consulted.items()
            if any(current(path) != signature for path, signature in consulted.items())
        ]

    def poll(self) -> bool:
        if not self._consulted or time.monotonic() - self._polled_at < _POLL:
            return False
        self._polled_at = time.monotonic()
        return bool(self.outdated())

    def add_to(self, found: TreeReading, declared: Mapping[KeyPath, Items]) -> None:
        """Give each declared file that was read an item for each field that is not what its own text says."""
        scopes = set(found.scopes)
        self._consulted = {path: each for path, each in self._consulted.items() if scopes.isdisjoint(prefixes(path))}
        for resource, items in found.resources.items():
            fields = {name: value for name, value in declared.get(resource, {}).items() if name not in FILE_ATTRIBUTES}
            if not (fields and CONTENT in items and (member := self._member(resource))):
                continue
            self._consulted[resource] = member.files.consulted
            try:
                format = member.family.format.with_declared(fields)
                own = format.entries_by_field(member.files.entries(member.place, format))
            except Unreadable:
                continue  # That is the finding.
            try:
                found.resources[resource] = items | self._items(resource, member, fields, own)
            except Unreadable as error:
                found.blind[resource] = f"the value in force is not known: {error}"

    def _items(
        self, resource: KeyPath, member: _Member, declared: Items, own: Mapping[KeyPath, list[LineEntry]]
    ) -> Items:
        settings, items = member.family.settings(member.files, member.place), {}
        for field, wanted in declared.items():
            winners = [
                setting
                for setting in member.family.in_force(settings, field, member.place)
                if not (setting.is_partial and setting.field in declared and member.is_own(setting))  # That is meant.
            ]
            value = wanted if member.means(field, wanted, winners) else _value(winners)
            written = encode(field_value(own[field]) if field in own else None)
            others = [setting for setting in winners if setting.through or not member.is_own(setting)]
            is_read = any(map(member.is_own, settings))
            # A declaration may spell out the lines of its own file, as in `ExecStart: ["", "/bin/app"]`.
            is_spelled_out = is_read and not others and wanted == written
            if wanted == UNMANAGED or is_spelled_out or (not others and value == written):
                continue
            items[field] = value
            if others:
                items[*WINNER, *field] = (
                    ", ".join(dict.fromkeys(self._words(member, each) for each in others)) + " wins"
                )
            elif not winners:
                items[*WINNER, *field] = "its program does not read this file"
            if value != wanted and any(self._is_closed(member, setting) for setting in others):
                self._sealer.mark([Key(resource, field)])
        return items

    def _relative(self, member: _Member, setting: Setting) -> str:
        return member.files.path(setting.file).removeprefix(os.path.join(self._root, ""))

    def _words(self, member: _Member, setting: Setting) -> str:
        file = printable(self._relative(member, setting))
        return f"`{printable(setting.through)}` in {file}" if setting.through else file

    def _is_closed(self, member: _Member, setting: Setting) -> bool:
        if self._sealer.hides_only_secrets(tuple(self._relative(member, setting).split("/"))):
            return False
        with suppress(OSError):
            return not os.stat(member.files.path(member.files.resolved(setting.file))).st_mode & stat.S_IROTH
        return True

    def overrides(self, resource: KeyPath) -> str | None:
        """In words, the settings of other files that would be in force without this one. It names no value."""
        if (member := self._member(resource)) is None:
            return None
        try:
            settings = member.family.settings(member.files, member.place)
        except Unreadable:
            return None
        others = [setting for setting in settings if not member.is_own(setting)]
        lost: list[str] = []
        # A line may also change a field of another name. Each field costs a pass over all the settings.
        fields = [setting.field for setting in (*filter(member.is_own, settings), *others)]
        for field in list(dict.fromkeys(fields))[:_MOST_ASKED]:
            before, after = (member.family.in_force(each, field, "") for each in (others, settings))
            if _value(before) != _value(after):
                lost += (f"{self._relative(member, s)}:{show_attribute(s.field)}" for s in before if s not in after)
        names = list(map(printable, dict.fromkeys(lost)))
        more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
        return f"overrides {', '.join(names[:_MOST_NAMED])}{more}" if names else None


def _value(winners: Sequence[Setting]) -> str:
    values: list[Node] = [storable(setting.value) for setting in winners]
    return encode(values if len(values) > 1 else values[0] if values else None)
