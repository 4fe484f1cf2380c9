"""A target's ignore patterns and rules, compiled."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from driftline.schemas.config import Preset, Rule, Settings, Target
from driftline.schemas.keys import Key, KeyPath, Style, within
from driftline.schemas.patterns import Pattern, any_of, subject

_SILENT = Settings()


class Ignore(NamedTuple):
    pattern: Pattern
    negated: bool
    origin: str


class Match(NamedTuple):
    pattern: Pattern
    rule: Rule
    origin: str


class Rules:
    """Later entries win, and the target's own come after its preset's."""

    def __init__(self, style: Style, target: Target, presets: Mapping[str, Preset]) -> None:
        origins = [(f"preset {name}", preset) for name, preset in presets.items()]
        origins.append(("config", Preset(target.ignore, target.rule)))
        self._ignores = [
            Ignore(Pattern(style, text.removeprefix("!")), text.startswith("!"), origin)
            for origin, source in origins
            for text in source.ignore
        ]
        self._matches = [
            Match(Pattern(style, text), rule, origin)
            for origin, source in origins
            for rule in source.rule
            for text in rule.patterns
        ]
        self._any_ignore = any_of(ignore.pattern for ignore in self._ignores)
        self._any_rule = any_of(match.pattern for match in self._matches)
        self.has_ignores = bool(self._ignores)
        self.decides_secrets = any(match.rule.sensitive is not None for match in self._matches)

    def last_ignore(self, key: Key) -> Ignore | None:
        if not self._ignores or not self._any_ignore.fullmatch(text := subject(key)):
            return None
        return next(ignore for ignore in reversed(self._ignores) if ignore.pattern.matches_subject(text))

    def ignores(self, key: Key) -> bool:
        ignore = self.last_ignore(key)
        return ignore is not None and not ignore.negated

    def skips(self, key: Key, place: KeyPath, is_folder: bool) -> bool:
        """Whether a place need not be read: it is ignored, and no `!` pattern can bring back a part of it."""
        ignore = self.last_ignore(key)
        if ignore is None or ignore.negated or (is_folder and not ignore.pattern.covers_subtree):
            return False
        later = self._ignores[self._ignores.index(ignore) + 1 :]
        stems = (entry.pattern.stem for entry in later if entry.negated)
        return not any(within(place, stem) or within(stem, place) for stem in stems)

    def matching(self, key: Key) -> list[Match]:
        if not self._matches or not self._any_rule.fullmatch(text := subject(key)):
            return []
        return [match for match in self._matches if match.pattern.matches_subject(text)]

    def settings(self, key: Key) -> Settings:
        chosen = {
            name: value
            for match in self.matching(key)
            for name in Settings.__struct_fields__
            if (value := getattr(match.rule, name)) is not None
        }
        return Settings(**chosen) if chosen else _SILENT

    def hides_fields_of(self, resource: KeyPath) -> bool:
        """Whether a rule may make a field of a file sensitive."""
        return any(match.rule.sensitive and match.pattern.may_match_fields_of(resource) for match in self._matches)

    def own_patterns(self) -> Iterator[tuple[str, Pattern]]:
        """The patterns that the user wrote, each with the word for what it is."""
        yield from (("ignore pattern", entry.pattern) for entry in self._ignores if entry.origin == "config")
        yield from (("rule", entry.pattern) for entry in self._matches if entry.origin == "config")
