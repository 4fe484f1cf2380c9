"""When a key turns out to be secret, seal the values of it that were stored in the clear before that was known."""

from contextlib import suppress
from hashlib import sha256
from itertools import chain
from typing import TYPE_CHECKING

from driftline.collector.secrets.sensitive_keys import append_sensitive_keys, prune_sensitive_keys
from driftline.collector.source import Source
from driftline.differ.ledger import Ledger
from driftline.schemas.history import Scrub
from driftline.schemas.keys import CONTENT, METADATA, TYPE, Key, KeyPath
from driftline.schemas.traits import Unit
from driftline.statedir.writing import store_file

if TYPE_CHECKING:
    from driftline.store.writer import Store

#: Raise this in each release that detects more secrets than the one before, so that old history is searched again.
_DETECTION = 4


class LateSecrets:
    """The keys of one target that became sensitive since its last commit."""

    def __init__(self, source: Source, ledger: Ledger) -> None:
        self._source, self._setup = source, source.setup
        self._sides = (ledger.record.resources, ledger.actual.resources)
        self._keys: list[Key] = []
        #: The resources whose secrets the history may hold in the clear.
        self._exposed: set[KeyPath] = set()
        #: The words that have been taken out of each file's kept texts. Its findings may still quote them.
        self._removed_words: dict[KeyPath, set[str]] = {}
        self._unsaved_fingerprint: bytes | None = None

    def search_history(self, store: "Store") -> None:
        """If the rules have changed, look for secrets in every stored value, even those of deleted resources."""
        setup = self._setup
        rules = [rule for rule in setup.target.rule if rule.sensitive is not None or rule.format or rule.ignore_lines]
        rules_fingerprint = sha256(repr((_DETECTION, rules)).encode()).hexdigest().encode()
        with suppress(OSError), open(setup.state.sealed_by(setup.name), "rb") as file:
            if file.read() == rules_fingerprint:
                return
        self._unsaved_fingerprint = rules_fingerprint
        stored = list(store.values(setup.name, setup.layout.style))
        self._source.renew_texts()
        for resource in {key.resource for key, _ in stored if key.attribute[:1] == CONTENT}:
            self._reseal_texts(resource)
        if setup.layout.unit is Unit.FILE:  # The text of a closed finding may be gone.
            for resource, lines in store.shown_lines(setup.name, setup.layout.style):
                if words := setup.texts.secret_words(resource, lines):
                    self._expose(resource, words)
        self._exposed |= {key.resource for key, value in stored if self._seal(key, value) != value}
        if setup.rules.decides_secrets:  # A value that was sealed all along may have had its lines shown.
            self._exposed |= {key.resource for key, _ in stored if setup.rules.settings(key).is_sensitive}

    def seal_in_memory(self, everything: bool) -> None:
        """Seal both sides in memory. `everything` is for new rules, which may concern any resource."""
        keys = self._setup.sealer.take_fresh()
        self._keys += keys
        self._exposed |= {key.resource for key in keys if any(key.resource in side for side in self._sides)}
        for resource in set(chain(*self._sides)) if everything else set(self._exposed):
            for side in self._sides:
                if resource in side and (sealed := self._source.reseal(resource, side[resource])) != side[resource]:
                    side[resource] = sealed
                    self._exposed.add(resource)

    @property
    def has_new_rules(self) -> bool:
        """Whether the rules by which texts are parsed and sealed have changed since the last commit."""
        return self._unsaved_fingerprint is not None

    def has_unsaved(self) -> bool:
        self._keys += self._setup.sealer.take_fresh()
        return bool(self._keys or self._exposed)

    def scrub(self) -> Scrub | None:
        """Seal the kept texts and the baseline, and say what the store must seal of the history."""
        for resource in self._exposed:
            self._reseal_texts(resource)
        if not self._exposed:
            return None
        if self._setup.texts.persistent:
            self._source.record.reseal(self._exposed, self._source.reseal)
        return Scrub(self._exposed, self._seal, self._is_hidden, self._removed_words)

    def _reseal_texts(self, resource: KeyPath) -> None:
        if (words := self._setup.texts.reseal(resource)) is not None:
            self._expose(resource, words)

    def _expose(self, resource: KeyPath, words: set[str]) -> None:
        self._exposed.add(resource)
        self._removed_words.setdefault(resource, set()).update(words)

    def _is_hidden(self, key: Key) -> bool:
        is_secret_by_rule = key.attribute not in (TYPE, *METADATA) and self._setup.rules.settings(key).is_sensitive
        return bool(is_secret_by_rule) or self._setup.sealer.hides(key)

    def _seal(self, key: Key, value: str) -> str:
        return self._source.reseal(key.resource, {key.attribute: value})[key.attribute]

    def prune(self, stored: set[KeyPath]) -> None:
        """Forget the sensitive keys of the resources that are not in the history, the record or the actual state."""
        setup = self._setup
        path = setup.state.sensitive_keys(setup.name)
        setup.sealer.forget(prune_sensitive_keys(path, setup.layout, stored.union(*self._sides)))

    def save(self) -> None:
        """Store the new sensitive keys. Call it after the commit: after a crash in between they are scrubbed again."""
        setup = self._setup
        self._keys += setup.sealer.take_fresh()
        if setup.texts.persistent:
            append_sensitive_keys(setup.state.sensitive_keys(setup.name), setup.layout.style, self._keys)
        if self._unsaved_fingerprint is not None:
            store_file(setup.state.sealed_by(setup.name), self._unsaved_fingerprint)
        self._keys, self._exposed, self._removed_words, self._unsaved_fingerprint = [], set(), {}, None
