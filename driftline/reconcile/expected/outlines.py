"""Read the outlines of a target's kept texts."""

from collections import defaultdict
from functools import cached_property

from driftline.engine.open_change_set import DriftedVersion
from driftline.engine.view import TargetView
from driftline.reconcile.expected.resemblance import DriftedText, Outline, Rewrite
from driftline.schemas.keys import CONTENT, KeyPath
from driftline.schemas.values import Items

#: How many recorded files of one folder are read, to learn which words of a file that was added there are usual.
_MAX_NEIGHBOURS = 200


class Outlines:
    """Each method gives None for a folder, a link, and a file of which no text is kept."""

    def __init__(self, view: TargetView) -> None:
        self._view = view
        self._of_folders: dict[KeyPath, Outline] = {}

    def of(self, path: KeyPath, items: Items) -> Outline | None:
        text = self._text(path, items)
        return None if text is None else Outline.of(text)

    def rewrite(self, path: KeyPath, before: Items, after: Items) -> Rewrite | None:
        written = self.of(path, after)
        if written is None:
            return None
        return Rewrite(self.of(path, before) or Outline.of(), written, is_new=not before)

    def drifted(self, origin: DriftedVersion) -> DriftedText | None:
        path = origin.path
        drifted = self.of(path, origin.actual)
        if drifted is None:
            return None
        recorded = self.of(path, origin.record) if origin.record else self._recorded_in(path[:-1])
        present = self.of(path, self._view.actual.get(path, {}))
        return DriftedText(origin, drifted, recorded or Outline.of(), present or Outline.of())

    def _recorded_in(self, folder: KeyPath) -> Outline:
        """What a folder's recorded files say. A file that is added by hand often starts as a copy of one of them."""
        if folder not in self._of_folders:
            paths = self._recorded_paths[folder][:_MAX_NEIGHBOURS]
            self._of_folders[folder] = Outline.of(*(self._text(path, self._view.record[path]) or "" for path in paths))
        return self._of_folders[folder]

    @cached_property
    def _recorded_paths(self) -> defaultdict[KeyPath, list[KeyPath]]:
        by_folder = defaultdict(list)
        for path in self._view.record:
            by_folder[path[:-1]].append(path)
        return by_folder

    def _text(self, path: KeyPath, items: Items) -> str | None:
        document = self._view.document(path, items[CONTENT]) if CONTENT in items else None
        return document.text if document else None
