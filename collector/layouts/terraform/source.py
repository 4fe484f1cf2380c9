"""Work out the record and the actual state from a plan or a state."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

from driftline.collector.feeds.unpacking import Text
from driftline.collector.layouts.feed_source import Feed, FeedSource, only, own_time
from driftline.collector.layouts.terraform import documents
from driftline.collector.layouts.terraform.documents import EchoRemover, Instance, Values
from driftline.collector.source import Prior
from driftline.schemas.errors import ParseError
from driftline.schemas.history import Episode
from driftline.schemas.keys import BRACKET, KeyPath, within
from driftline.schemas.nodes import as_map, as_maps, as_text, dig
from driftline.schemas.observation import Reading, RecordKind, Resources, Verdict
from driftline.schemas.values import Items, Node, canonical

_PARTIAL = "this plan does not cover the whole configuration, so what it leaves out is as it last was"
_NOTE = "a plan or a state cannot see unmanaged resources: only what Terraform tracks was compared"


class _Evidence(NamedTuple):
    """All that is known of one resource. Each side is sealed, and has no items where it is absent."""

    actual: Items
    #: What an apply would leave. None if the plan has no `resource_changes`.
    planned: Items | None
    #: The state before the refresh, where `resource_drift` lists the resource.
    refreshed_from: Items | None
    #: What the configuration says outright.
    configured: Items
    last_record: Items
    last_actual: Items
    open: Mapping[KeyPath, Episode]


class TerraformSource(FeedSource):
    def _parse_record(self, texts: list[Text]) -> Reading:
        return only(texts).parse(lambda text: _state_reading(documents.load(text)))

    def _parse_baseline(self, texts: list[Text]) -> Feed:
        return Feed(self._parse_record(texts))

    def _parse(self, texts: list[Text], prior: Prior) -> Feed:
        return only(texts).parse(lambda text: self._parse_document(documents.load(text), prior))

    def _parse_document(self, document: Values, prior: Prior) -> Feed:
        time = own_time(document.get("timestamp"))
        if self.record.kind is RecordKind.EMBEDDED and documents.is_plan(document):
            record, actual = self._read_plan(document, prior)
            return Feed(actual, record, time, [_NOTE] if () in actual.scopes else [_NOTE, _PARTIAL])
        if self.record.kind is RecordKind.EMBEDDED:
            raise ParseError(
                "a state holds no record: give an earlier one with --record, take a baseline, or use a plan"
            )
        actual = _state_reading(document)
        actual.verdicts.update(dict.fromkeys((*actual.resources, *prior.sides.record), lambda _: Verdict(None)))
        return Feed(actual, None, time, [_NOTE])

    def _read_plan(self, plan: Values, prior: Prior) -> tuple[Reading, Reading]:
        changes, drift = _listed(plan, "resource_changes"), _listed(plan, "resource_drift")
        present = {each.resource: each for each in documents.state_instances(as_map(plan.get("prior_state")))}
        for resource, change in changes.items():
            if before := documents.changed_instance(change, "before"):
                present.setdefault(resource, before)
        if not (present or changes or drift):
            raise ParseError("the plan is empty: it lists no resource")
        sides = [
            documents.changed_instance(c, side)
            for c in (*changes.values(), *drift.values())
            for side in ("before", "after")
        ]
        instances = [*present.values(), *filter(None, sides)]
        self.setup.sealer.mark(key for instance in instances for key in documents.sensitive_keys_of(instance))
        echoes, configuration = EchoRemover(instances), dict(_configured(plan))

        # A plan made with -target carries the whole state, but has looked only at what it lists.
        is_targeted = plan.get("complete") == "false" or (bool(changes) and bool(present.keys() - changes.keys()))
        listed = {*changes, *drift, *(() if is_targeted else present)}
        partial_run = is_targeted or not listed.issuperset(_single_resources(plan))
        looked_at = listed if partial_run else {*listed, *prior.sides.record}
        record, actual = (Reading(scopes=sorted(looked_at) if partial_run else [()]) for _ in range(2))
        for resource in looked_at:
            now = echoes.without(present[resource]) if resource in present else None
            earlier = documents.changed_instance(drift[resource], "before") if resource in drift else None
            plain = [now, _planned(changes.get(resource), now, echoes), earlier and echoes.without(earlier)]
            plain.append(configuration.get(tuple(name for name in resource if not name.startswith(BRACKET))) or None)
            seen, planned, refreshed_from, configured = self._sealed(resource, plain)
            evidence = _Evidence(
                seen,
                planned if changes else None,
                refreshed_from if earlier else None,
                configured,
                self.reseal(resource, prior.sides.record.get(resource, {})),
                self.reseal(resource, prior.sides.actual.get(resource, {})),
                prior.open.get(resource, {}),
            )
            _put(actual.resources, resource, seen)
            _put(record.resources, resource, _record_of(evidence))
            actual.verdicts[resource] = partial(_verdict, evidence)
        return record, actual

    def _sealed(self, resource: KeyPath, sides: list[Values | None]) -> list[Items]:
        """The sides as items, sealed before they are weighed against the history, which holds only digests."""
        inspected = [
            {} if values is None else self.setup.sealer.inspect(resource, documents.items_of(values))
            for values in sides
        ]
        return [self.setup.sealer.seal(resource, items) for items in inspected]


def _put(resources: Resources, resource: KeyPath, items: Items) -> None:
    if items:
        resources[resource] = items


def _state_reading(document: Values) -> Reading:
    instances = documents.state_instances(
        as_map(document.get("prior_state")) if documents.is_plan(document) else document
    )
    if not instances:
        raise ParseError("the state is empty: it holds no resource")
    echoes = EchoRemover(instances)
    return Reading(
        scopes=[()],
        resources={each.resource: documents.items_of(echoes.without(each)) for each in instances},
        marked={key for each in instances for key in documents.sensitive_keys_of(each)},
    )


def _listed(plan: Values, section: str) -> dict[KeyPath, Values]:
    entries = as_maps(plan.get(section))
    return {
        documents.address(e.get("address")): e for e in entries if e.get("mode") == "managed" and not e.get("deposed")
    }


def _planned(change: Values | None, now: Values | None, echoes: EchoRemover) -> Values | None:
    if change is None or dig(change, "change", "actions") in (["no-op"], ["read"], ["forget"]):
        return now
    after: Instance | None = documents.changed_instance(change, "after")
    if after is None:
        return None
    unknown = dig(change, "change", "after_unknown")
    # The id links echoes to their owners, and is unknown when a resource is replaced.
    after = after._replace(values={"id": dig(now, "id")} | after.values)
    return as_map(documents.fill_unknown(echoes.without(after), unknown, now))


def _configured(plan: Values) -> Iterator[tuple[KeyPath, Values]]:
    """The attributes that the configuration sets to a constant, or straight to a variable of the root module."""
    stack: list[tuple[KeyPath, Values]] = [((), as_map(dig(plan, "configuration", "root_module")))]
    while stack:
        prefix, module = stack.pop()
        stack += (
            ((*prefix, "module", name), as_map(dig(call, "module")))
            for name, call in as_map(module.get("module_calls")).items()
        )
        for resource in as_maps(module.get("resources")):
            values: Values = {}
            for name, expression in as_map(resource.get("expressions")).items():
                references = dig(expression, "references")
                variable = as_text(references[0]) if isinstance(references, list) and len(references) == 1 else ""
                if variable.startswith("var.") and not prefix:
                    values[name] = dig(plan, "variables", variable.removeprefix("var."), "value")
                else:
                    values[name] = dig(expression, "constant_value")
            if resource.get("mode") == "managed":
                yield (*prefix, as_text(resource.get("type")), as_text(resource.get("name"))), values


def _single_resources(plan: Values) -> Iterator[KeyPath]:
    """The resources that no count and no for_each can configure away, so that a whole plan must list them."""

    def is_single(block: Node) -> bool:
        return not as_map(block).keys() & {"count_expression", "for_each_expression"}

    def inside(module: Node, prefix: KeyPath) -> Iterator[KeyPath]:
        for resource in filter(is_single, as_maps(dig(module, "resources"))):
            if resource.get("mode") == "managed":
                yield *prefix, as_text(resource.get("type")), as_text(resource.get("name"))
        for name, call in as_map(dig(module, "module_calls")).items():
            yield from inside(dig(call, "module"), (*prefix, "module", name)) if is_single(call) else ()

    return inside(dig(plan, "configuration", "root_module"), ())


def _same(one: str | None, other: str | None) -> bool:
    return one == other or (one is not None and other is not None and canonical(one) == canonical(other))


def _record_of(evidence: _Evidence) -> Items:
    actual, planned = evidence.actual, evidence.planned
    if not actual:
        was = evidence.refreshed_from or (evidence.last_record if () in evidence.open else {})
        return was if planned is None else planned and (was or evidence.last_record or planned)
    if planned == {} or (planned is None and () in evidence.open and not evidence.last_record):
        return {}
    attributes = {*actual, *(planned or ()), *(evidence.refreshed_from or ()), *evidence.last_record}
    record = {attribute: _wanted(evidence, attribute) for attribute in sorted(attributes)}
    return {attribute: value for attribute, value in record.items() if value is not None}


def _wanted(evidence: _Evidence, attribute: KeyPath) -> str | None:
    """What one attribute should be. A refresh hides drift from a plan, so the history has a say."""
    now = evidence.actual.get(attribute)
    if evidence.planned is not None and not _same(planned := evidence.planned.get(attribute), now):
        return planned
    if now is not None and _same(evidence.configured.get(attribute), now):
        return now
    if episodes := [e for path, e in evidence.open.items() if path and within(path, attribute)]:
        # An apply would have closed it, and now would not touch it: the configuration has come to the value.
        adopted = evidence.planned is not None and all(e.difference.in_scope for e in episodes)
        return now if adopted else evidence.last_record.get(attribute)
    unchanged = bool(evidence.last_actual) and _same(evidence.last_actual.get(attribute), now)
    return now if unchanged or evidence.refreshed_from is None else evidence.refreshed_from.get(attribute)


def _verdict(evidence: _Evidence, attribute: KeyPath) -> Verdict:
    planned, actual = evidence.planned, evidence.actual
    if planned is None:
        return Verdict(None)
    related = (name for name in planned | actual if within(attribute, name) or within(name, attribute))
    return Verdict(any(not _same(planned.get(name), actual.get(name)) for name in related))
