"""Find the keys of a history that a user's pattern matches."""

from collections.abc import Sequence

from driftline.schemas.errors import NotFound, ParseError
from driftline.schemas.keys import TYPE, Key
from driftline.schemas.patterns import pattern_for
from driftline.schemas.traits import LayoutTraits
from driftline.store import rows
from driftline.store.reader import History

_NO_KEYS: dict[str, list[str]] = {"of_targets": [], "resources": [], "suffixes": []}


def selection(history: History, targets: Sequence[str], pattern: str | None) -> dict[str, object]:
    """The parameters by which a query picks the keys that a pattern matches or, without one, all keys."""
    keys = _matching(history, targets, pattern) if pattern else _NO_KEYS
    return {"targets": list(targets), "all_keys": not pattern, **keys}


def _matching(history: History, targets: Sequence[str], text: str) -> dict[str, list[str]]:
    alike: dict[tuple[LayoutTraits, str], list[str]] = {}
    for target in targets:
        if (own := history.pattern_in(target, text)) is not None:
            alike.setdefault((history.layouts[target], own), []).append(target)
    found: list[rows.Row] = []
    for (layout, own), names in alike.items():
        try:
            pattern = pattern_for(layout, own)
        except ParseError:
            if len({each.style for each, _ in alike}) == 1:
                raise
            continue
        word = max((name for name in pattern.stem if name.isalnum()), key=len, default="")
        for target, resource, suffix in history.named("keys", targets=names, word=word).rows:
            key = rows.key_of(layout.style, resource, suffix)
            if pattern.matches(key):
                found.append((target, resource, suffix))
            if key.attribute == TYPE and pattern.matches(Key(key.resource)):
                found.append((target, resource, ""))
    if not found and history.is_partial:
        return _NO_KEYS
    if not found:
        raise NotFound(f"no key in the history matches {text!r}")
    return dict(zip(_NO_KEYS, map(list, zip(*found, strict=True)), strict=True))
