"""Seal what was known in the clear of values that have turned out to be sensitive."""

from itertools import chain

from driftline.collector.secrets.sensitive_keys import append_sensitive_keys
from driftline.collector.source import Source
from driftline.differ.ledger import Ledger
from driftline.schemas.history import Scrub
from driftline.schemas.keys import Key, KeyPath


class LateSecrets:
    """The keys of one target that became sensitive since its last commit."""

    def __init__(self, source: Source, ledger: Ledger) -> None:
        self._source, self._setup = source, source.setup
        self._sides = (ledger.record.resources, ledger.actual.resources)
        self._keys: list[Key] = []
        #: The resources of which the history may hold a secret in the clear.
        self._exposed: set[KeyPath] = set()

    def seal_known(self, everything: bool) -> None:
        """Seal both sides in memory. `everything` is for new rules, which may concern any resource."""
        keys = self._setup.sealer.take_fresh()
        self._keys += keys
        self._exposed |= {key.resource for key in keys if any(key.resource in side for side in self._sides)}
        for resource in set(chain(*self._sides)) if everything else set(self._exposed):
            for side in self._sides:
                if resource in side and (sealed := self._source.reseal(resource, side[resource])) != side[resource]:
                    side[resource] = sealed
                    self._exposed.add(resource)

    def any_unsaved(self) -> bool:
        self._keys += self._setup.sealer.take_fresh()
        return bool(self._keys or self._exposed)

    def scrub(self) -> Scrub | None:
        """Seal the kept texts, and say what the store must seal of the history."""
        for resource in self._exposed:
            self._setup.texts.reseal(resource)
        return Scrub(self._exposed, self._seal, self._setup.sealer.hides) if self._exposed else None

    def _seal(self, key: Key, value: str) -> str:
        return self._source.reseal(key.resource, {key.attribute: value})[key.attribute]

    def save(self) -> None:
        """Called after the commit: if a crash comes between, the keys are found and scrubbed again."""
        setup = self._setup
        if setup.texts.persistent:
            append_sensitive_keys(setup.state.sensitive_keys(setup.name), setup.layout.style, self._keys)
        self._keys, self._exposed = [], set()
