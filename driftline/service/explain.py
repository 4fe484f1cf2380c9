"""Why a key is, or is not, a finding."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import msgspec
from msgspec import Struct

from driftline.differ.compare.normalise import normalise
from driftline.engine.view import TargetView
from driftline.schemas.actors import Actor
from driftline.schemas.config import Severity, Target
from driftline.schemas.errors import DriftlineError, ParseError
from driftline.schemas.history import Kind
from driftline.schemas.keys import CONTENT, FILE_ATTRIBUTES, Key, KeyPath, bare_name, printable, within
from driftline.schemas.observation import Sides
from driftline.schemas.patterns import Pattern, pattern_for
from driftline.schemas.results import Finding
from driftline.schemas.values import HIDDEN, UNMANAGED, Items, is_sealed, show, with_values_in_force
from driftline.service.dry_run import scan_unstored
from driftline.statedir.names import StateDir
from driftline.system.root_paths import below_root

_KINDS: dict[Kind, str] = {
    "manual_change": "the record declares it and the actual value differs, so an apply closes it",
    "missing_item": "the record declares it and it is absent, so an apply closes it",
    "out_of_record": "it is present, the record is silent on it and no default covers it, so no apply closes it",
    "provider_default": "it is present, the record is silent on it and the defaults list covers it",
    "pending": "the record moved, and the actual value is still the one last applied: this is not drift",
}


class Value(Struct, frozen=True):
    raw: str | None
    normalised: str | None
    file: str | None = None
    line: int | None = None


class MatchedRule(Struct, frozen=True):
    match: str
    origin: str
    sets: dict[str, Any]


class MatchedDefault(Struct, frozen=True):
    pattern: str
    value: str | None
    file: str
    line: int
    applies: bool


class Explanation(Struct, frozen=True, kw_only=True):
    target: str
    key: str
    kind: Kind | None
    severity: Severity | None
    in_scope: bool | None
    record: Value
    actual: Value
    compare: str
    rules: list[MatchedRule]
    defaults: list[MatchedDefault]
    ignored_by: str | None
    why: list[str]
    diff: str | None
    change_set: int | None
    changed_by: Actor | None


def explain_keys(
    state: StateDir, targets: Mapping[str, Target], text: str, limit: int
) -> tuple[list[Explanation], list[str]]:
    """The explanations of the keys that a pattern matches, and the targets' warnings."""
    found: list[Explanation] = []
    unread: list[Explanation] = []
    warnings: list[str] = []
    for name, target in targets.items():
        view = scan_unstored(state, name, target).view
        result = view.result()
        if result.error and len(targets) == 1:
            raise DriftlineError(result.error)
        warnings += [*result.warnings, *([f"{name}: {result.error}"] if result.error else [])]
        if (own := below_root(text, view.layout, target.actual)) is None:
            continue
        try:
            pattern = pattern_for(view.layout, own)
        except ParseError:
            if len(targets) == 1:
                raise
            continue
        findings = {finding.key: finding for finding in result.findings}
        found += (_explain(view, key, findings) for key in islice(_matching(view, pattern), limit))
        key = view.layout.key_at(pattern.stem)
        if pattern.is_literal and (view.rules.ignores(key) or view.is_blind_at(key)):
            unread.append(_explain(view, key, findings))
    # Of a file that one target watches, it is no news that another does not.
    return (found or unread)[:limit], warnings


def _with_fields(view: TargetView, resource: KeyPath, items: Items) -> Items:
    document = view.document(resource, items[CONTENT]) if CONTENT in items else None
    if document is None:
        return items
    attributes = {name: items[name] for name in FILE_ATTRIBUTES if name in items}
    return attributes | with_values_in_force(dict(document.fields or ()), items)


def _matching(view: TargetView, pattern: Pattern) -> Iterator[Key]:
    """The keys that a pattern matches: findings first, then the items that are in order."""
    open_keys = sorted((episode.key for episode in view.episodes()), key=lambda key: key.resource)
    seen = dict.fromkeys(key for key in open_keys if pattern.matches(key))
    yield from seen
    sides = Sides(view.record, view.actual)
    for resource in sorted({*sides.record, *sides.actual}):
        if any(bare_name(name) != wanted for name, wanted in zip(resource, pattern.stem, strict=False)):
            continue
        for items in (side.get(resource, {}) for side in sides):
            attributes = _with_fields(view, resource, items) if pattern.may_match_fields_of(resource) else items
            for key in (Key(resource, attribute) for attribute in attributes):
                covered = any(other.resource == resource and within(key.attribute, other.attribute) for other in seen)
                if not covered and pattern.matches(key):
                    seen[key] = None
                    yield key


def _explain(view: TargetView, key: Key, findings: Mapping[str, Finding]) -> Explanation:
    target, shown = view.target, view.show(key)
    finding, settings, ignore = findings.get(shown), view.rules.settings(key), view.rules.last_ignore(key)
    declared, present = (
        _with_fields(view, key.resource, side.get(key.resource, {})).get(key.attribute)
        for side in (view.record, view.actual)
    )
    if finding and declared is None and present is None:  # It lies inside a value, or is a whole resource.
        declared, present = finding.record, finding.actual
    hidden = is_sealed(declared) or is_sealed(present) or view.is_sensitive(key)

    def value(raw: str | None, *place: Any) -> Value:
        if hidden and raw is not None:
            return Value(HIDDEN, HIDDEN, *place)
        return Value(show(raw), show(raw and normalise(raw, settings.compare)), *place)

    return Explanation(
        target=view.name,
        key=shown,
        kind=finding.kind if finding else None,
        severity=finding.severity if finding else None,
        in_scope=finding.in_scope if finding else None,
        record=value(declared, *(view.place_in_record(key) if declared is not None else ())),
        actual=value(present),
        compare=settings.compare or "default",
        rules=[
            MatchedRule(
                m.pattern.text, m.origin, {k: v for k, v in msgspec.to_builtins(m.rule).items() if k != "match"}
            )
            for m in view.rules.matching(key)
        ],
        defaults=[
            MatchedDefault(
                entry.pattern.text,
                HIDDEN if hidden and entry.value else entry.value,
                "the preset" if entry.is_preset else printable(target.defaults or ""),
                entry.line,
                applies=declared is None and present is not None and view.accepts(entry, key, present),
            )
            for entry in view.defaults_for(key)
        ],
        ignored_by=ignore and f"{'!' if ignore.negated else ''}{ignore.pattern.text} ({ignore.origin})",
        why=list(_why_finding(view, key, finding)) if finding else [_why_not(view, key, declared, present)],
        diff=finding.diff if finding else None,
        change_set=finding.change_set if finding else None,
        changed_by=finding.changed_by if finding else None,
    )


def _why_finding(view: TargetView, key: Key, finding: Finding) -> Iterator[str]:
    if finding.kind in ("manual_change", "missing_item") and not finding.in_scope and not finding.immutable:
        if obstacle := view.obstacle(key, finding.sensitive):
            yield f"{finding.kind}: no apply closes it, because {obstacle}"
            return
        closes = (
            "the input does not say whether an apply closes it" if finding.in_scope is None else "no apply closes it"
        )
        yield f"{finding.kind}: it changed outside its tool, and {closes}"
        return
    added = finding.kind == "manual_change" and finding.record is None
    yield f"{finding.kind}: " + (
        "it was added to something that the record declares whole" if added else _KINDS[finding.kind]
    )
    yield from filter(None, [finding.note])
    deciding = [match for match in view.rules.matching(key) if match.rule.severity]
    if finding.immutable and finding.severity == "critical":
        yield "critical: a rule says that it is immutable, so it needs a person"
    elif deciding and deciding[-1].rule.severity == finding.severity:
        yield f"{finding.severity}: set by the last rule that matches, {deciding[-1].pattern.text}"
    elif finding.severity == "info":
        yield "info: it changes no meaning or needs no action, and no rule raises that"
    else:
        yield f"{finding.severity}: the default for {finding.kind}"
    if finding.sensitive:
        yield "it is sensitive, so it is compared by a keyed digest"


def _why_not(view: TargetView, key: Key, declared: str | None, present: str | None) -> str:
    if view.rules.ignores(key):
        return "it is ignored"
    if view.is_blind_at(key):
        return "it lies in a blind spot, so it is neither clean nor missing"
    if declared == UNMANAGED:
        return "the record says null, which leaves it unmanaged"
    if declared is None:
        return "the record does not declare it, and it is empty or not compared"
    if declared == present:
        return "both sides are the same"
    inside = any(within(other, key.attribute) or key.attribute == CONTENT for other in view.episodes_of(key.resource))
    return "its differences are reported as findings of their own" if inside else "both sides are equal once normalised"
