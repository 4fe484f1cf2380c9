"""Read an Ansible run. In its diffs `before` is the actual state."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from driftline.collector.feeds.unpacking import Text
from driftline.collector.formats import json
from driftline.collector.layouts.feed_source import Feed, FeedSource, only, own_time
from driftline.collector.secrets.detection import looks_secret
from driftline.collector.secrets.names import is_secret_name
from driftline.collector.source import Prior, Request
from driftline.collector.tree.file_reader import checksum
from driftline.schemas.errors import DriftlineError, ParseError
from driftline.schemas.keys import CONTENT, GROUP, LINK, MODE, OWNER, TYPE, Key, KeyPath, named, printable
from driftline.schemas.nodes import as_map, as_maps, as_text, dig
from driftline.schemas.observation import Reading, Verdict
from driftline.schemas.values import Items, Node, encode

Output = dict[str, Node]

_RESULT = ("@result",)
_FILE_ATTRIBUTES = {"mode": MODE, "owner": OWNER, "group": GROUP, "src": LINK, "state": TYPE}
#: Several tasks may edit one file with these, so each is a finding of its own.
_PARTIAL_EDITS = ("lineinfile", "blockinfile", "replace", "ini_file", "authorized_key", "xml")
_FILE_ACTIONS = ("copy", "template", "file", "assemble", "get_url", *_PARTIAL_EDITS)


class _Step(NamedTuple):
    """One task, or one item of its loop, on one host."""

    host: str
    #: The task's name, then the item's label.
    task: KeyPath
    action: str
    result: Output

    @property
    def file(self) -> KeyPath | None:
        if self.action not in _FILE_ACTIONS:
            return None
        holders = (self.result, dig(self.result, "invocation", "module_args"), self.result.get("invocation"))
        names = [dig(holder, name) for holder in holders for name in ("dest", "path")]
        names += [as_text(diff.get("before_header")).removesuffix(" (content)") for diff in self.diffs]
        path = next((name for name in names if as_text(name).startswith("/")), None)
        return (self.host, *filter(None, as_text(path).split("/"))) if path else None

    @property
    def diffs(self) -> list[Output]:
        diff = self.result.get("diff")
        return [diff] if isinstance(diff, dict) else as_maps(diff)


class AnsibleSource(FeedSource):
    def _parse_record(self, texts: list[Text]) -> Reading:
        raise DriftlineError("an Ansible run is its own record: leave out --record")

    def _capture(self, request: Request) -> tuple[Reading, Request]:
        raise DriftlineError("an Ansible run is its own record, so it takes no baseline")

    def _explains_failure(self, feed: Feed) -> bool:
        return bool(feed.actual.blind)

    def _parse(self, texts: list[Text], prior: Prior) -> Feed:
        run = only(texts).parse(_load)
        steps = list(_steps(run))
        hosts = {*as_map(run["stats"]), *(step.host for step in steps)}
        blind = dict(_blind_hosts(run, steps))
        everyone = hosts >= {resource[0] for resource in prior.sides.record}
        scopes: list[KeyPath] = [()] if everyone else [(host,) for host in sorted(hosts)]
        record, actual = Reading(scopes=list(scopes)), Reading(scopes=scopes, blind=blind)
        not_audited, judged = [], set[Key]()
        for step in steps:
            if (step.host,) in blind or step.action == "debug" or self._is_handler(step):
                continue
            if step.result.get("skipped") != "true" and step.result.get("failed") != "true":
                judged.update(self._add(step, record, actual))
            elif not {"skip_reason", "skipped_reason", "false_condition"} & step.result.keys():
                not_audited.append(printable(f"{step.host}: {' / '.join(step.task)}"))
        for reading, known in zip((record, actual), prior.sides, strict=True):
            _carry_over(reading, known, judged, hosts)
        actual.verdicts.update(dict.fromkeys(record.resources, lambda _: Verdict(True)))
        ends = [
            own_time(dig(play, "play", "duration", name)) for play in as_maps(run["plays"]) for name in ("start", "end")
        ]
        note = "an Ansible run sees only what its tasks manage"
        return Feed(actual, record, max(filter(None, ends), default=None), [note], not_audited)

    def _is_handler(self, step: _Step) -> bool:
        name = re.sub(r" \(\d+\)$", "", step.task[0])
        return not {name, name.partition(" : ")[2]}.isdisjoint(self.setup.target.handlers)

    def _add(self, step: _Step, record: Reading, actual: Reading) -> list[Key]:
        """Add a step to both sides. Returns what it speaks for: resources, or the parts of one that carry its name."""
        by_task = (step.host, *step.task)
        resource = step.file or by_task
        own = tuple(map(named, step.task)) if step.file and step.action in _PARTIAL_EDITS else ()
        wanted, found = self._sides(step, resource) if step.result.get("changed") == "true" else ({}, {})
        missing = not own and (found.get(TYPE) == "absent" and wanted.get(TYPE) != "absent")
        if step.result.get("changed") != "true" or wanted == found:
            wanted, found = {_RESULT: "ok"}, {_RESULT: "changed" if step.result.get("changed") == "true" else "ok"}
        earlier = [reading.resources.get(resource, {}) for reading in (record, actual)]
        if any(earlier[0].get(name + own) != earlier[1].get(name + own) for name in found):
            own = tuple(map(named, step.task))  # Another task has already found this attribute changed.
        was_missing = resource in record.resources and resource not in actual.resources
        record.resources.setdefault(resource, {}).update({name + own: value for name, value in wanted.items()})
        if missing:
            actual.resources.pop(resource, None)
        elif not was_missing:
            actual.resources.setdefault(resource, {}).update({name + own: value for name, value in found.items()})
        return [Key(by_task), Key(resource, own), Key(resource, tuple(map(named, step.task)))]

    def _sides(self, step: _Step, resource: KeyPath) -> tuple[Items, Items]:
        wanted: Items = {}
        found: Items = {}
        for diff in step.diffs:
            before, after = diff.get("before"), diff.get("after")
            if isinstance(before, dict) and isinstance(after, dict):
                for name in before.keys() & after.keys():
                    if before[name] != after[name]:
                        attribute = _FILE_ATTRIBUTES.get(name, (named(name),)) if step.file else (named(name),)
                        wanted[attribute], found[attribute] = encode(after[name]), encode(before[name])
                        if attribute not in _FILE_ATTRIBUTES.values():
                            self.setup.sealer.mark([Key(resource, attribute)])
            elif isinstance(before, str) and isinstance(after, str) and before != after:
                if step.file and not before and "before_header" not in diff:
                    wanted[TYPE], found[TYPE] = "file", "absent"
                self.setup.sealer.mark([Key(resource, CONTENT)])
                for items, text in ((wanted, after), (found, before)):
                    items[CONTENT] = checksum(text.encode())
                    if self.setup.rules.settings(Key(resource, CONTENT)).sensitive is False:
                        self.setup.texts.add(resource, items[CONTENT], text.encode())
        if wanted.get(TYPE) == "absent":
            return {TYPE: "absent"}, {TYPE: found[TYPE]}
        return wanted, found


def _load(text: str) -> Output:
    start = re.search(r"^\s*\{", text, re.MULTILINE)  # Warnings may come first.
    run = json.load(text[start.start() :] if start else text)
    if not isinstance(run, dict) or not isinstance(run.get("plays"), list) or not isinstance(run.get("stats"), dict):
        raise ParseError("not recognised: run Ansible with ANSIBLE_STDOUT_CALLBACK=ansible.posix.json")
    if not run["stats"]:
        raise ParseError("the run is empty: it reached no host")
    return run


def _steps(run: Output) -> Iterator[_Step]:
    seen: Counter[tuple[str, str]] = Counter()
    for task in (task for play in as_maps(run["plays"]) for task in as_maps(play.get("tasks"))):
        for host, outcome in as_map(task.get("hosts")).items():
            result = as_map(outcome)
            action = as_text(result.get("action")).rpartition(".")[2]
            name = as_text(dig(task, "task", "name")) or action
            seen[host, name] += 1
            name = name if seen[host, name] == 1 else f"{name} ({seen[host, name]})"
            items = [item for item in as_maps(result.get("results")) if "changed" in item or "skipped" in item]
            labels = [_label(name, item, index) for index, item in enumerate(items)]
            for index, (label, item) in enumerate(zip(labels, items, strict=True)):
                yield _Step(host, (name, label if labels.count(label) == 1 else f"{label} ({index + 1})"), action, item)
            if not items or (result.get("changed") == "true" and all(item.get("changed") != "true" for item in items)):
                yield _Step(host, (name,), action, result)


def _label(task: str, result: Output, index: int) -> str:
    """The name of a loop's item. It may be, or hold, a secret, so one that is not plain gets its number."""
    label = result.get("_ansible_item_label", result.get(as_text(result.get("ansible_loop_var")) or "item"))
    if isinstance(label, dict):
        label = next((label[name] for name in ("name", "dest", "path", "key") if name in label), None)
    hidden = result.get("_ansible_no_log") == "true" or any(map(is_secret_name, task.split()))
    plain = isinstance(label, str) and 0 < len(label) <= 100 and not hidden and not looks_secret(label)
    return as_text(label) if plain else f"item {index + 1}"


def _blind_hosts(run: Output, steps: list[_Step]) -> Iterator[tuple[KeyPath, str]]:
    for host, counts in as_map(run["stats"]).items():
        if dig(counts, "unreachable") not in (None, "0"):
            yield (host,), "the host was unreachable"
        elif dig(counts, "failures") not in (None, "0"):
            failed = [step.task[0] for step in steps if step.host == host and step.result.get("failed") == "true"]
            yield (host,), printable(f"a task failed: {failed[-1]}" if failed else "a task failed")


def _carry_over(reading: Reading, known: Mapping[KeyPath, Items], judged: set[Key], hosts: set[str]) -> None:
    """Keep what this run did not look at: a task that it skipped, or that --tags left out."""
    for resource, items in known.items():
        if resource[0] in hosts:
            kept = {name: value for name, value in items.items() if Key(resource, name[1:]) not in judged}
            if kept:
                reading.resources[resource] = kept | reading.resources.get(resource, {})
