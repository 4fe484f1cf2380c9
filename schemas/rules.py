"""A target's ignore patterns and rules, compiled."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from driftline.schemas.config import Escalation, Preset, Rule, Settings, Target, listed
from driftline.schemas.keys import CONTENT, FILE_ATTRIBUTES, Key, KeyPath, Style
from driftline.schemas.patterns import Pattern, PatternIndex, subject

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
        self._ignore_index = PatternIndex([ignore.pattern for ignore in self._ignores])
        self._rule_index = PatternIndex([match.pattern for match in self._matches])
        self._negations = [(at, ignore.pattern) for at, ignore in enumerate(self._ignores) if ignore.negated]
        #: The settings that each combination of rules gives.
        self._settings: dict[tuple[int, ...], Settings] = {(): _SILENT}
        self.has_ignores = bool(self._ignores)
        self.decides_secrets = any(match.rule.is_sensitive is not None for match in self._matches)
        self.marks_secrets = any(match.rule.is_sensitive for match in self._matches)
        self.opens_files = any(match.rule.sensitive == "secrets" for match in self._matches)
        self._escalations = [
            (PatternIndex([Pattern(style, text) for text in listed(each.match)]), each)
            for preset in presets.values()
            for each in preset.critical
        ]
        self._omitted_zeros = [
            Ignore(Pattern(style, text.removeprefix("!")), text.startswith("!"), "")
            for preset in presets.values()
            for text in preset.omitted_zeros
        ]
        #: Where the tree is, which may say what its files are.
        self.root = target.actual or ""
        self._was_text: dict[KeyPath, bool] = {}

    def note_format(self, resource: KeyPath, was_text: bool) -> None:
        """Learn whether a file's format is one that an earlier release compared whole."""
        self._was_text[resource] = was_text and self._was_text.get(resource, True)

    def was_text(self, resource: KeyPath) -> bool:
        return self._was_text.get(resource, False)

    def aliases(self, key: Key) -> list[Key]:
        """A key, and the `@content` that stood for it while its file was compared whole."""
        if self.was_text(key.resource) and key.attribute not in ((), *FILE_ATTRIBUTES):
            return [key, Key(key.resource, CONTENT)]
        return [key]

    def _ignores_at(self, key: Key) -> list[int]:
        return self._ignore_index.matching(map(subject, self.aliases(key))) if self._ignores else []

    def last_ignore(self, key: Key) -> Ignore | None:
        return self._ignores[found[-1]] if (found := self._ignores_at(key)) else None

    def ignores(self, key: Key) -> bool:
        ignore = self.last_ignore(key)
        return ignore is not None and not ignore.negated

    def skips(self, key: Key, place: KeyPath, is_folder: bool) -> bool:
        """Whether a place need not be read: it is ignored, and no `!` pattern can bring back a part of it."""
        if not (found := self._ignores_at(key)):
            return False
        ignore = self._ignores[found[-1]]
        if ignore.negated or (is_folder and not ignore.pattern.covers_subtree):
            return False
        return not any(pattern.may_reach(place) for at, pattern in self._negations if at > found[-1])

    def only_places(self) -> list[list[str]] | None:
        """If `**` ignores all but a few places: for each of those, an expression for each segment of its path."""
        everything = [at for at, entry in enumerate(self._ignores) if entry.pattern.text == "**" and not entry.negated]
        if not everything:
            return None
        places = [entry.pattern.path_expressions for entry in self._ignores[everything[-1] :] if entry.negated]
        return None if None in places else [place for place in places if place]

    def _rules_at(self, key: Key) -> tuple[int, ...]:
        return tuple(self._rule_index.matching(map(subject, self.aliases(key)))) if self._matches else ()

    def matching(self, key: Key) -> list[Match]:
        return [self._matches[at] for at in self._rules_at(key)]

    def settings(self, key: Key) -> Settings:
        if (found := self._rules_at(key)) not in self._settings:
            chosen = {
                name: value
                for at in found
                for name in Settings.__struct_fields__
                if (value := getattr(self._matches[at].rule, name)) is not None
            }
            self._settings[found] = Settings(**chosen)
        return self._settings[found]

    def omits_zero(self, key: Key) -> bool:
        return next((not entry.negated for entry in reversed(self._omitted_zeros) if entry.pattern.matches(key)), False)

    def escalations(self, key: Key) -> list[Escalation]:
        return [each for index, each in self._escalations if index.matching([subject(key)])]

    @property
    def has_escalations(self) -> bool:
        return bool(self._escalations)

    def has_own_severity(self, key: Key) -> bool:
        """Whether the user has given a key its severity, which then holds whatever happens to it."""
        return any(match.origin == "config" and match.rule.severity for match in self.matching(key))

    def hides_fields_of(self, resource: KeyPath) -> bool:
        """Whether a rule may make a field of a file sensitive."""
        return any(match.rule.is_sensitive and match.pattern.may_match_fields_of(resource) for match in self._matches)

    def own_patterns(self) -> Iterator[tuple[str, Pattern]]:
        """The user's patterns, each with the word for what it is. Those that lie in wait for files are left out."""
        is_sparse = self.only_places() is not None
        for ignore in self._ignores:
            if ignore.origin == "config" and not is_sparse:
                yield "ignore pattern", ignore.pattern
        for match in self._matches:
            if match.origin == "config" and match.rule.sensitive != "secrets":
                yield "rule", match.pattern
