"""Remember what was last applied at each key whose record has been edited since. Such an edit is pending, not drift."""

from collections.abc import Callable, Mapping

from msgspec.structs import replace

from driftline.schemas.history import Difference
from driftline.schemas.keys import CONTENT, TYPE, Key, KeyPath, within

Differences = Mapping[KeyPath, Difference]


class PendingChanges:
    """The last applied value of each key, as a token. A key without one counts as applied, as the first record does."""

    def __init__(self, tokens: Mapping[Key, str]) -> None:
        self._tokens: dict[KeyPath, dict[KeyPath, str]] = {}
        self._unsaved: dict[Key, str | None] = {}
        for key, token in tokens.items():
            self._tokens.setdefault(key.resource, {})[key.attribute] = token

    def __contains__(self, resource: KeyPath) -> bool:
        return resource in self._tokens

    def note_record_edit(self, resource: KeyPath, under_old: Differences, under_new: Differences) -> None:
        """Note an edit of the record, given how the same actual state differs from the old and the new record."""
        for attribute, new in under_new.items():
            old = under_old.get(attribute)
            if attribute in self._tokens.get(resource, ()) or (old and old.record_token == new.record_token):
                continue
            matched_old_record = old is None or old.kind == "provider_default"
            token = old.record_token if old and not matched_old_record else new.actual_token
            self._tokens.setdefault(resource, {})[attribute] = self._unsaved[Key(resource, attribute)] = token

    def note_unapplied(self, resource: KeyPath, found: Differences) -> None:
        """Note that the actual values of these differences are what was last applied."""
        for attribute, difference in found.items():
            token = self._unsaved[Key(resource, attribute)] = difference.actual_token
            self._tokens.setdefault(resource, {})[attribute] = token

    def follow_source(self, resource: KeyPath, found: Differences, says_pending: Callable[[Key], bool | None]) -> None:
        """Let the source decide which differences are pending. `says_pending` gives None where it does not know."""
        for attribute, difference in found.items():
            key, tokens = Key(resource, attribute), self._tokens.get(resource, {})
            if (is_pending := says_pending(key)) and tokens.get(attribute) != difference.actual_token:
                self.note_unapplied(resource, {attribute: difference})
            elif is_pending is False and tokens.pop(attribute, None) is not None:
                self._unsaved[key] = None

    def mark_pending(self, resource: KeyPath, found: Differences, hidden: Callable[[Key], bool]) -> Differences:
        """Mark as pending each difference that still has its last applied value, and forget keys that match again."""
        tokens = self._tokens.get(resource)
        if tokens is None:
            return found
        for attribute in tokens.keys() - found.keys():
            if not hidden(key := Key(resource, attribute)):
                del tokens[attribute]
                self._unsaved[key] = None
        if not tokens:
            del self._tokens[resource]
        return {
            attribute: replace(difference, kind="pending", severity="info", in_scope=_can_apply(difference))
            if tokens.get(attribute) == difference.actual_token
            else difference
            for attribute, difference in found.items()
        }

    def awaits(self, key: Key) -> bool:
        """Whether putting the record's value at a key would deploy an edit of the record."""
        edited = self._tokens.get(key.resource, {})
        if key.attribute in (TYPE, CONTENT):
            return bool(edited)
        return any(within(key.attribute, other) or within(other, key.attribute) for other in edited)

    def mark_all_applied(self) -> list[KeyPath]:
        """Count the whole record as applied. Returns the resources that this concerns."""
        tokens, self._tokens = self._tokens, {}
        self._unsaved |= {Key(resource, attribute): None for resource in tokens for attribute in tokens[resource]}
        return list(tokens)

    def take_unsaved(self) -> dict[Key, str | None]:
        unsaved, self._unsaved = self._unsaved, {}
        return unsaved


def _can_apply(difference: Difference) -> bool:
    """Whether a deploy would close a difference. That includes an item dropped from the record, which it removes."""
    is_out_of_scope = difference.kind in ("manual_change", "missing_item") and difference.in_scope is False
    return not (difference.immutable or is_out_of_scope)
