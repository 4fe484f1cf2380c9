"""Answer the differ's look-ups from a target's source."""

from collections.abc import Mapping
from typing import NamedTuple

from driftline.collector.source import Source
from driftline.differ.episodes import Episodes
from driftline.engine.causes import ChangeTimes
from driftline.engine.obstacles import Obstacles
from driftline.schemas.documents import Document
from driftline.schemas.keys import Key, KeyPath
from driftline.schemas.observation import Verdict, Verdicts

_MOST_WHOLE_FILES = 300


class SourceLookups(NamedTuple):
    source: Source
    episodes: Episodes
    #: What the source has said in this cycle.
    verdicts: Mapping[KeyPath, Verdicts]
    change_times: ChangeTimes
    obstacles: Obstacles
    #: The files that are new or gone, and have been looked into in this cycle.
    wholes: dict[tuple[KeyPath, str], Document | None]

    def verdict(self, key: Key) -> Verdict | None:
        """The source's word now or, where it has not spoken in this cycle, what it said before."""
        if key.resource in self.verdicts:
            return self.verdicts[key.resource](key.attribute)
        episode = None if self.source.setup.layout.is_tree else self.episodes.of(key.resource).get(key.attribute)
        if episode is None:
            return None
        found = episode.difference
        is_default = found.kind == "provider_default"
        return Verdict(found.in_scope, is_default or None, is_managed_elsewhere=is_default and found.record is not None)

    def obstacle(self, key: Key, is_secret: bool) -> str | None:
        return self.obstacles.at(key, is_secret)

    def seal(self, resource: KeyPath, value: str) -> str:
        return self.source.setup.sealer.seal_value(resource, value)

    def document(self, resource: KeyPath, content: str) -> Document | None:
        return self.source.setup.texts.get(resource, content)

    def whole_document(self, resource: KeyPath, content: str) -> Document | None:
        key = (resource, content)
        if key not in self.wholes and len(self.wholes) < _MOST_WHOLE_FILES:
            # A look that stores nothing has kept no such text, and a source that stores has kept each one.
            read = self.document if self.source.setup.texts.persistent else self.source.document
            self.wholes[key] = read(resource, content)
        return self.wholes.get(key)

    def overrides(self, resource: KeyPath) -> str | None:
        return self.source.overrides(resource)

    def change_time(self, key: Key) -> int | None:
        return self.change_times(key)
