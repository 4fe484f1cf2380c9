"""Answer the differ's look-ups from a target's source."""

from collections.abc import Mapping
from typing import NamedTuple

from driftline.collector.setup import Setup
from driftline.differ.episodes import Episodes
from driftline.engine.causes import ChangeTimes
from driftline.engine.obstacles import Obstacles
from driftline.schemas.documents import Document
from driftline.schemas.keys import Key, KeyPath
from driftline.schemas.observation import Verdict, Verdicts


class SourceLookups(NamedTuple):
    setup: Setup
    episodes: Episodes
    #: What the source has said in this cycle.
    verdicts: Mapping[KeyPath, Verdicts]
    change_times: ChangeTimes
    obstacles: Obstacles

    def verdict(self, key: Key) -> Verdict | None:
        """The source's word now or, where it has not spoken in this cycle, what it said before."""
        if key.resource in self.verdicts:
            return self.verdicts[key.resource](key.attribute)
        episode = None if self.setup.layout.is_tree else self.episodes.of(key.resource).get(key.attribute)
        if episode is None:
            return None
        return Verdict(episode.difference.in_scope, episode.difference.kind == "provider_default" or None)

    def obstacle(self, key: Key, is_secret: bool) -> str | None:
        return self.obstacles.at(key, is_secret)

    def seal(self, resource: KeyPath, value: str) -> str:
        return self.setup.sealer.seal_value(resource, value)

    def document(self, resource: KeyPath, content: str) -> Document | None:
        return self.setup.texts.get(resource, content)

    def change_time(self, key: Key) -> int | None:
        return self.change_times(key)
