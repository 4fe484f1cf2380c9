"""Work out whose edits a difference may hold.

An edit does not always stay at its key: an insertion shifts a list's elements, and a field can be renamed.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from driftline.differ.expected_changes import HeldChange
from driftline.schemas.actors import Writer, combine_actors
from driftline.schemas.history import Difference, Episode
from driftline.schemas.keys import BRACKET, CONTENT, METADATA, TYPE, KeyPath, prefixes

Writers = tuple[Writer, ...]

#: The differences at these keys hold all the edits that a resource has had, and not the last value of one field.
_WHOLE = ((), TYPE, CONTENT)
_WORD = re.compile(r"\w+")
_MAX_WRITERS = 8


def writer_of(episode: Episode) -> Writer:
    return Writer(episode.change_set, episode.changed_by)


def actual_token(difference: Difference | None) -> str | None:
    return difference.actual_token if difference else None


def distinct(writers: Iterable[Writer]) -> Writers:
    """Each writer once, in the order of their latest edits. If there are too many, keeps the first and the latest."""
    unique = list(dict.fromkeys(reversed(list(writers))))[::-1]
    return tuple(unique if len(unique) <= _MAX_WRITERS else [unique[0], *unique[1 - _MAX_WRITERS :]])


def joint_writer(writers: Writers) -> Writer:
    """Merge writers into one. An item of several change sets is in none: adopting one would take the rest."""
    if len({writer.change_set for writer in writers}) == 1:
        return writers[-1]
    return Writer(None, combine_actors(writer.changed_by for writer in writers))


def replaces_whole_value(attribute: KeyPath, old: Difference, new: Difference) -> bool:
    """Whether no word of a field's earlier value is left, as when a port is changed twice but not when a list grows."""
    if attribute in _WHOLE or old.sensitive or new.sensitive or old.actual is None or new.actual is None:
        return False
    earlier = set(_WORD.findall(old.actual))
    return bool(earlier) and earlier.isdisjoint(_WORD.findall(new.actual))


class EarlierEdits:
    """The edits that one resource held before a change, and the keys to which that change may have moved them."""

    def __init__(
        self, earlier: Mapping[KeyPath, HeldChange], found: Mapping[KeyPath, Difference], is_tree: bool
    ) -> None:
        self._earlier = earlier
        #: The writers of any earlier edit of the content.
        self._of_content: list[Writer] = []
        #: The writers of a whole-file difference that has changed or gone, perhaps into differences of fields.
        self._of_changed_whole: list[Writer] = []
        #: The same for a resource that was added, or had another type.
        self._of_changed_entry: list[Writer] = []
        #: The writers of fields that have gone, perhaps to reappear under another name.
        self._of_vanished: list[Writer] = []
        #: The writers of edits in each list, and of each value that has left its key.
        self._by_list: defaultdict[KeyPath, list[Writer]] = defaultdict(list)
        self._by_value: defaultdict[str, list[Writer]] = defaultdict(list)
        for attribute, (old, writers, _) in earlier.items():
            if old is None or attribute in METADATA or old.severity == "info" or _is_removal(attribute, old):
                continue
            _add(self._of_content, writers)
            is_in_place = bool(attribute) and old.actual_token == actual_token(found.get(attribute))
            # A field of an element may seem in place although its element has shifted, and another has its value.
            for path in _lists_above(attribute[:-1] if is_in_place else attribute):
                _add(self._by_list[path], writers)
            if is_in_place:
                continue
            if attribute in _WHOLE:
                _add(self._of_changed_whole if attribute == CONTENT else self._of_changed_entry, writers)
            elif old.actual is not None:
                _add(self._by_value[old.actual_token], writers)
            if is_tree and _has_vanished(attribute, old, found):
                _add(self._of_vanished, writers)

    def writers_of(self, attribute: KeyPath, new: Difference) -> Writers:
        """The earlier writers whose edits a new or changed difference may hold."""
        if _is_removal(attribute, new):
            return ()
        writers = list(self._of_changed_entry)
        if attribute in _WHOLE:
            writers += self._of_content
        elif attribute not in METADATA:
            writers += self._of_changed_whole + self._by_value.get(new.actual_token, [])
            writers += (writer for path in _lists_above(attribute) for writer in self._by_list.get(path, ()))
            if new.record is None:
                writers += self._of_vanished
        same_key = self._earlier.get(attribute)
        if same_key and not _is_removal(attribute, same_key.difference):
            writers += same_key.writers
        return distinct(writers)


def _add(gathered: list[Writer], writers: Writers) -> None:
    gathered[:] = distinct((*gathered, *writers))


def _is_removal(attribute: KeyPath, difference: Difference | None) -> bool:
    """Whether the whole resource is gone, so that no edit is left in it."""
    return attribute == () and difference is not None and difference.actual is None


def _has_vanished(attribute: KeyPath, old: Difference, found: Mapping[KeyPath, Difference]) -> bool:
    """Whether an edit has left its key without being reverted, as it does when its field is renamed."""
    if old.record is None and attribute not in found:
        return True
    return any(path in found and found[path].actual is None for path in prefixes(attribute))


def _lists_above(attribute: KeyPath) -> Iterator[KeyPath]:
    """The lists in which a key is known only by its position."""
    for index, segment in enumerate(attribute):
        if segment.startswith(BRACKET) and segment[1:].isdigit():
            yield attribute[:index]
