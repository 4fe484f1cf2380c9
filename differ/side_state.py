"""Keep one side of a target up to date. A reading costs in proportion to its scope, not to the target's size."""

from collections.abc import Iterator

from driftline.schemas.history import Change
from driftline.schemas.keys import CONTENT, EXTENDED, Key, KeyPath, prefixes
from driftline.schemas.observation import Reading, Resources
from driftline.schemas.traits import LayoutTraits
from driftline.schemas.values import Items

_ABSENT: Items = {}


class SideState:
    """The resources of one side. Their items are replaced and never edited, so a Change can hold both versions."""

    def __init__(self, layout: LayoutTraits, resources: Resources) -> None:
        self.resources = resources
        self._layout = layout
        self._children: dict[KeyPath, set[KeyPath]] | None = None

    def absorb(self, reading: Reading) -> dict[KeyPath, Change]:
        """Take a reading as the truth for its scopes, and return what that changed."""
        if not self.resources and self._children is None:
            self.resources.update((resource, items) for resource, items in reading.resources.items() if items)
            return {resource: Change(_ABSENT, items) for resource, items in self.resources.items()}
        scopes = set(reading.scopes)
        touched = dict.fromkeys(reading.resources)
        for scope in scopes:
            touched.update(dict.fromkeys(self.reached_by(scope)))
        is_complete = () in scopes and not reading.blind
        changes = {}
        for resource in touched:
            before, after = self.resources.get(resource, {}), reading.resources.get(resource, {})
            if before != after and not is_complete:
                after = self._unseen(resource, before, after, scopes, reading) | after
            if before != after:
                changes[resource] = Change(before, after)
                self._set(resource, after)
        return changes

    def _unseen(self, resource: KeyPath, before: Items, seen: Items, scopes: set[KeyPath], reading: Reading) -> Items:
        """The items that the reading says nothing about: outside its scopes, or in a blind spot."""
        if self._layout.whole_resources and seen:
            unopened = (CONTENT, *EXTENDED) if resource in reading.blind else ()
            return {attribute: before[attribute] for attribute in unopened if attribute in before}
        return {
            attribute: value
            for attribute, value in before.items()
            if attribute not in seen and not _was_read(self._layout.place(Key(resource, attribute)), scopes, reading)
        }

    def reached_by(self, scope: KeyPath) -> Iterator[KeyPath]:
        """The resources that may have items within a scope."""
        if not scope:
            yield from self.resources
            return
        if not self._layout.whole_resources:
            yield from (parent for parent in prefixes(scope[:-1]) if parent in self.resources)
        children, stack = self.index(), [scope]
        while stack:
            path = stack.pop()
            stack.extend(children.get(path, ()))
            if path in self.resources:
                yield path

    def index(self) -> dict[KeyPath, set[KeyPath]]:
        """The paths one level below each path. It is built on first use: a single check never needs it."""
        if self._children is None:
            self._children = {}
            for resource in self.resources:
                _link(self._children, resource)
        return self._children

    def _set(self, resource: KeyPath, items: Items) -> None:
        if items:
            self.resources[resource] = items
            if self._children is not None:
                _link(self._children, resource)
            return
        del self.resources[resource]
        while self._children and resource and resource not in self.resources and resource not in self._children:
            siblings = self._children[resource[:-1]]
            siblings.discard(resource)
            resource = resource[:-1]
            if not siblings:
                del self._children[resource]


def _link(children: dict[KeyPath, set[KeyPath]], path: KeyPath) -> None:
    """Add a path, and the paths above it, to the index."""
    while path and path not in (siblings := children.setdefault(path[:-1], set())):
        siblings.add(path)
        path = path[:-1]


def _was_read(place: KeyPath, scopes: set[KeyPath], reading: Reading) -> bool:
    above = list(prefixes(place))
    if place in reading.audited:
        return True
    return not scopes.isdisjoint(above) and reading.blind.keys().isdisjoint(above)
