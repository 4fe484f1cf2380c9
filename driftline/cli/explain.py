"""`driftline explain`: show both values of a key, the rules that match it, and the reasons for its verdict."""

import click

from driftline.cli.options import format_option, target_options
from driftline.cli.output import as_json, diff_lines, emit, value_text, warn
from driftline.cli.target_options import TargetOptions
from driftline.schemas.actors import DRIFTLINE, Actor
from driftline.schemas.errors import DriftlineError
from driftline.schemas.keys import printable
from driftline.service.explain import Explanation, Value, explain_keys

_MAX_KEYS = 20


@click.command()
@click.argument("pattern", metavar="KEY")
@target_options
@format_option("table", "json")
def explain(given: TargetOptions, pattern: str, form: str) -> None:
    """Say why a key is, or is not, a finding.

    KEY may be a pattern. The record and the actual state are read again for this.
    """
    chosen = given.to_compare()
    found, warnings = explain_keys(chosen.state, chosen.targets, pattern, _MAX_KEYS + 1)
    for warning in warnings:
        warn(f"warning: {warning}")
    if not found:
        raise DriftlineError(f"no key matches {pattern!r}")
    if len(found) > _MAX_KEYS:
        warn(f"only the first {_MAX_KEYS} keys are explained")
    emit(as_json(found[:_MAX_KEYS]) if form == "json" else "\n\n".join(map(_text, found[:_MAX_KEYS])))


def _value_text(value: Value) -> str:
    normalised = f"  (compared as {value_text(value.normalised, 200)})" if value.normalised != value.raw else ""
    place = "" if value.file is None else f"  at {value.file}" + (f":{value.line}" if value.line else "")
    return value_text(value.raw, 200) + normalised + place


def _writer_text(actor: Actor) -> str:
    """Such as `by alice, as root, with /usr/bin/sed (started by sudo, from bash)`. What is unknown is left out."""
    if actor.program == DRIFTLINE:
        return actor.in_words()
    text = f"by the field manager {actor.manager}" if actor.manager else f"by {actor.who}"
    if actor.user and actor.user != actor.name:
        text += f", as {actor.user}"
    if actor.program:
        text += f", with {actor.program}"
    if actor.via:
        text += f" (started by {', from '.join(actor.via)})"
    return text


def _text(found: Explanation) -> str:
    rows = [("record", _value_text(found.record)), ("actual", _value_text(found.actual)), ("compare", found.compare)]
    rows += [("rule", f"{rule.match} ({rule.origin}): {as_json(rule.sets)}") for rule in found.rules]
    if found.ignored_by:
        rows.append(("ignore", found.ignored_by))
    for default in found.defaults:
        verdict = "applies" if default.applies else "does not apply"
        wanted = "" if default.value is None else f" = {value_text(default.value)}"
        rows.append(("default", f"{default.pattern}{wanted} at {default.file}:{default.line}: {verdict}"))
    rows += [("why", line) for line in found.why]
    for actor in found.changed_by.writers if found.changed_by else ():
        rows.append(("changed", _writer_text(actor)))
        if actor.unit:
            rows.append(("unit", actor.unit))
    if found.change_set:
        rows.append(("part of", f"change set {found.change_set}"))
    verdict = f"{found.kind}, {found.severity}" if found.kind else "no finding"
    lines = [f"  {label:8}{printable(' '.join(text.split()) if label == 'rule' else text)}" for label, text in rows]
    diff = [f"    {line}" for line in diff_lines(found.diff)]
    return "\n".join([f"{found.key} in {found.target}: {verdict}", *lines, *diff])
