"""Find the drifted resources, if any, from which a deploy has moved or copied what it wrote."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from driftline.collector.tree.file_reader import checksum
from driftline.engine.open_change_set import DriftedVersion
from driftline.engine.view import TargetView
from driftline.reconcile.expected.outlines import Outlines
from driftline.reconcile.expected.resemblance import DriftedText, Outline, Rewrite
from driftline.schemas.history import Change
from driftline.schemas.keys import CONTENT, LINK, METADATA, TYPE, KeyPath
from driftline.schemas.traits import Unit
from driftline.schemas.values import Items, is_sealed
from driftline.system.decoding import MAX_TEXT_BYTES
from driftline.system.files import read_below

#: How many drifted files are compared word by word with each written file. All of them are compared by checksum.
_MAX_TEXTS = 2000
#: A word that this many drifted files share does not identify any one of them.
_TOO_COMMON = 100
#: How many of the drifted files that share most words with a written file are examined as its source.
_SHORTLIST = 20
_EMPTY_CHECKSUM = checksum(b"")
_DEFAULT_MODES = frozenset({"0644", "0755"})


class OriginFinder:
    """Searches the drifted versions that a deploy's files may have come from."""

    def __init__(
        self, view: TargetView, candidates: Sequence[DriftedVersion], from_other_targets: Sequence[DriftedText]
    ) -> None:
        self._view = view
        self._outlines = Outlines(view)
        self._from_other_targets = from_other_targets
        self._candidates = sorted(candidates, key=lambda origin: not origin.is_removed)
        self._removed = [origin for origin in self._candidates if origin.is_removed]
        self._by_content: defaultdict[str | None, list[DriftedVersion]] = defaultdict(list)
        for origin in self._candidates:
            self._by_content[origin.actual.get(CONTENT)].append(origin)
        self._sealed = [origin for origin in self._candidates if is_sealed(origin.actual.get(CONTENT))]

    def find(self, changes: Mapping[KeyPath, Change]) -> dict[KeyPath, DriftedVersion]:
        """The likeliest origin of each resource that has one."""
        if not self._candidates and not self._from_other_targets:
            return {}
        written = {path: change for path, change in changes.items() if change.after}
        origins = {path: origin for path, change in written.items() if (origin := self._origin_of(path, *change))}
        if self._view.layout.unit is Unit.FILE:
            found = {origin.path for origin in origins.values()}
            lost = [origin for origin in self._removed if origin.path not in found]
            new = {path: after for path, (before, after) in written.items() if not before and path not in origins}
            origins.update(self._with_drifted_metadata(lost, new))
        return origins

    def has_second_origin(self, path: KeyPath, before: Items, merged: Items, first: DriftedVersion) -> bool:
        """Whether a file holds other drift once that of its first origin is undone, as when two files are joined."""
        rewrite = self._outlines.rewrite(path, before, merged)
        if rewrite is None:
            return False
        others = (text for text in self._shortlist(path, rewrite) if text.origin.path != first.path)
        return any(text.has_lines_moved_to(rewrite) or text.was_copied_to(rewrite) for text in others)

    def _origin_of(self, path: KeyPath, before: Items, after: Items) -> DriftedVersion | None:
        if self._view.layout.unit is not Unit.FILE:
            return self._of_attributes(path, before, after)
        if CONTENT not in after:  # A folder or a link.
            alike = (origin for origin in self._by_content[None] if origin.is_removed and origin.actual == after)
            return None if before else _likeliest(path, list(alike))
        if before.get(CONTENT) == after[CONTENT]:
            return None
        same = [origin for origin in self._with_same_content(path, after[CONTENT]) if origin.path != path or not before]
        return _likeliest(path, same) or self._with_similar_words(path, before, after)

    def _of_attributes(self, path: KeyPath, before: Items, after: Items) -> DriftedVersion | None:
        """The origin in the attributes layout: a drifted value that has moved, or a drifted folder that was renamed."""
        added = {value for attribute, value in after.items() if attribute not in before}
        for origin in self._candidates if added else ():
            present = self._view.actual.get(origin.path, {})
            moved = {v for name, v in origin.actual.items() if name not in present and origin.record.get(name) != v}
            is_renamed = origin.is_removed and not before and origin.actual.keys() <= after.keys()
            if origin.path != path and (is_renamed or not moved.isdisjoint(added)):
                return origin
        return None

    # By checksum

    def _with_same_content(self, path: KeyPath, content: str) -> list[DriftedVersion]:
        """A sealed checksum depends on its file's path, so the file is read again for the plain one."""
        same = list(self._by_content[content]) if is_sealed(content) else []
        if is_sealed(content):
            with suppress(OSError):
                content = checksum(read_below(self._view.root, path, MAX_TEXT_BYTES))
        same += self._by_content[content]
        same += (each for each in self._sealed if self._view.stands_for(each.path, each.actual[CONTENT], content))
        return [origin for origin in same if origin.is_removed or self._has_telling_content(origin, content)]

    def _has_telling_content(self, origin: DriftedVersion, content: str) -> bool:
        """An empty file, or a backup of a recorded one, may equal a deploy's file by chance."""
        if content == _EMPTY_CHECKSUM:
            return False
        text = None if origin.record else self._outlines.drifted(origin)
        return text is None or text.has_own_words

    # By words

    def _with_similar_words(self, path: KeyPath, before: Items, after: Items) -> DriftedVersion | None:
        """The origin of a file that was edited as well as moved or copied."""
        rewrite = self._outlines.rewrite(path, before, after)
        if rewrite is None:  # With no text to go by, any such file that the deploy has removed may be this one.
            origin = None if before else self._removed_without_text
            return origin and origin._replace(is_inseparable=True)
        sources = [text for text in self._shortlist(path, rewrite) if text.is_source_of(rewrite)]
        best = max(sources, key=lambda text: (text.likeness(rewrite), text.origin.is_removed), default=None)
        return best.origin if best else None

    def _shortlist(self, path: KeyPath, rewrite: Rewrite) -> list[DriftedText]:
        """The texts that share most words with a file, and those that may have lost a line to it."""
        shared: Counter[DriftedText] = Counter()
        for word in rewrite.after.words:
            if len(holders := self._texts_by_word.get(word, ())) < _TOO_COMMON:
                shared.update(holders)
        gained = rewrite.after.pairs - rewrite.before.pairs
        texts = [text for text, _ in shared.most_common(_SHORTLIST)]
        for pair in gained:
            texts += self._texts_by_lost_start.get(pair, ())
            texts += self._texts_by_lost_start.get(pair[:1], ())
        return [text for text in dict.fromkeys(texts) if rewrite.is_new or text.origin.path != path]

    @cached_property
    def _texts(self) -> list[DriftedText]:
        own = filter(None, map(self._outlines.drifted, self._candidates[:_MAX_TEXTS]))
        return [*own, *self._from_other_targets]

    @cached_property
    def _texts_by_word(self) -> dict[str, list[DriftedText]]:
        index = defaultdict(list)
        for text in self._texts:
            for word in text.words:
                index[word].append(text)
        return index

    @cached_property
    def _texts_by_lost_start(self) -> dict[tuple[str, ...], list[DriftedText]]:
        """The texts that have lost a drifted line, by that line's first two words."""
        index = defaultdict(list)
        for text in self._texts:
            for start in {line[:2] for line in text.lines_taken_out}:
                index[start].append(text)
        return index

    @cached_property
    def _removed_without_text(self) -> DriftedVersion | None:
        files = (origin for origin in self._removed if CONTENT in origin.actual)
        return next((origin for origin in files if self._outlines.of(origin.path, origin.actual) is None), None)

    # By metadata

    def _with_drifted_metadata(
        self, removed: Sequence[DriftedVersion], new: Mapping[KeyPath, Items]
    ) -> Iterator[tuple[KeyPath, DriftedVersion]]:
        """Pair new resources with removed ones whose drifted mode, owner or link they have, whatever else changed."""
        by_value: dict[tuple[str, KeyPath, str], DriftedVersion] = {}
        for origin in removed:
            for attribute in METADATA:
                for value in self._drifted_values(origin, attribute):
                    by_value.setdefault((origin.actual[TYPE], attribute, value), origin)
        for path, items in new.items():
            marks = [(items[TYPE], attribute, value) for attribute in METADATA for value in _values(items, attribute)]
            if found := next((by_value[mark] for mark in marks if mark in by_value), None):
                yield path, found._replace(is_inseparable=True)

    def _drifted_values(self, origin: DriftedVersion, attribute: KeyPath) -> set[str]:
        """The values of an attribute that drift has brought, but for those that a new resource would have anyway."""
        drifted = _values(origin.actual, attribute) - _values(origin.record, attribute)
        if attribute == LINK:
            return drifted if origin.record else set()
        counts = self._recorded_values[origin.actual[TYPE], attribute]
        if origin.record:
            return drifted - {value for value, _ in counts.most_common(1)}
        return drifted - counts.keys() - _DEFAULT_MODES

    @cached_property
    def _recorded_values(self) -> defaultdict[tuple[str | None, KeyPath], Counter[str | None]]:
        counts: defaultdict[tuple[str | None, KeyPath], Counter[str | None]] = defaultdict(Counter)
        for items in self._view.record.values():
            for attribute in METADATA:
                counts[items.get(TYPE), attribute][items.get(attribute)] += 1
        return counts


def _values(items: Items, attribute: KeyPath) -> set[str]:
    """An attribute's value. A link's is taken as its words, since a deploy may rewrite a part of the path."""
    if attribute not in items:
        return set()
    if attribute == LINK:
        return set(Outline.of(items[LINK]).words)
    return {items[attribute]}


def _likeliest(path: KeyPath, origins: Sequence[DriftedVersion]) -> DriftedVersion | None:
    """Choose among origins with equal content: prefer one that was removed, then one with the same file name."""
    return min(origins, key=lambda origin: (not origin.is_removed, origin.path[-1:] != path[-1:]), default=None)
