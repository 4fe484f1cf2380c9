"""Read an Ansible run. In its diffs `before` is the actual state."""

import re
from collections.abc import Mapping

from driftline.collector.feeds.unpacking import Text
from driftline.collector.layouts.ansible.options import AnsibleOptions
from driftline.collector.layouts.ansible.runs import (
    PARTIAL_EDITS,
    Task,
    TaskStep,
    blind_hosts,
    load_run,
    steps_of,
    tasks_of,
)
from driftline.collector.layouts.ansible.same_names import (
    IDENTITY,
    TaskIdentity,
    known_identities,
    numbered,
    numbers_for,
)
from driftline.collector.layouts.feed_source import Feed, FeedSource, last_document, note_on_unread, parse_timestamp
from driftline.collector.source import Prior, Request
from driftline.collector.tree.file_reader import checksum
from driftline.schemas.errors import DriftlineError
from driftline.schemas.keys import CONTENT, GROUP, LINK, MODE, OWNER, TYPE, Key, KeyPath, named, printable
from driftline.schemas.nodes import as_map, as_maps, dig
from driftline.schemas.observation import Reading, Verdict
from driftline.schemas.values import Items, encode

#: These actions change only Ansible's own state, and nothing on a host.
_CONTROLLER_ACTIONS = ("debug", "group_by", "add_host", "set_stats", "meta")
_RESULT = ("@result",)
_FILE_ATTRIBUTES = {"mode": MODE, "owner": OWNER, "group": GROUP, "src": LINK, "state": TYPE}


class AnsibleSource(FeedSource):
    def _parse_record(self, texts: list[Text]) -> Reading:
        raise DriftlineError("an Ansible run is its own record: leave out --record")

    def _capture(self, request: Request) -> tuple[Reading, Request]:
        raise DriftlineError("an Ansible run is its own record, so it takes no baseline")

    def _explains_failure(self, feed: Feed) -> bool:
        return bool(feed.actual.blind)

    def _parse(self, texts: list[Text], prior: Prior) -> Feed:
        run = last_document(texts).parse(load_run)
        tasks = self._numbered(list(tasks_of(run)), prior.sides.record)
        steps = [step for task in tasks for step in steps_of(task)]
        hosts = {*as_map(run["stats"]), *(step.host for step in steps)}
        blind = dict(blind_hosts(run, steps))
        has_all_hosts = hosts >= {resource[0] for resource in prior.sides.record}
        scopes: list[KeyPath] = [()] if has_all_hosts else [(host,) for host in sorted(hosts)]
        record, actual = Reading(scopes=list(scopes)), Reading(scopes=scopes, blind=blind)
        not_audited, checked = [], set[Key]()
        for step in steps:
            if step.action in _CONTROLLER_ACTIONS or self._is_handler(step):
                continue
            if (step.host,) in blind:  # What was found before the failure is shown, and nothing is closed.
                if step.has_checked_host and step.result.get("changed") == "true":
                    checked.update(self._add(step, record, actual))
                    actual.audited.add(step.file or (step.host, *step.task))
            elif step.has_checked_host:
                checked.update(self._add(step, record, actual))
            elif not {"skip_reason", "skipped_reason", "false_condition"} & step.result.keys():
                not_audited.append(printable(f"{step.host}: {' / '.join(step.task)}"))
        for reading, known in zip((record, actual), prior.sides, strict=True):
            _carry_over(reading, known, checked, hosts)
        for task in (task for task in tasks if task.action not in _CONTROLLER_ACTIONS):
            resource, identity = (task.host, task.name), self._identity(task)
            earlier = prior.sides.record.get(resource, {}).get(IDENTITY, "")
            identity = identity._replace(subject=identity.subject or earlier.partition(" ")[0])  # It was skipped.
            for reading in (record, actual):
                reading.resources[resource] = reading.resources.get(resource, {}) | {IDENTITY: str(identity)}
        actual.verdicts.update(dict.fromkeys(record.resources, lambda _: Verdict(True)))
        ends = [
            parse_timestamp(dig(play, "play", "duration", name))
            for play in as_maps(run["plays"])
            for name in ("start", "end")
        ]
        note = "an Ansible run sees only what its tasks manage"
        return Feed(actual, record, max(filter(None, ends), default=None), [note, *note_on_unread(texts)], not_audited)

    def _identity(self, task: Task) -> TaskIdentity:
        subject = task.subject and self.setup.sealer.digest((task.host,), task.subject)[-8:]
        return TaskIdentity(subject, printable(task.place))

    def _numbered(self, tasks: list[Task], record: Mapping[KeyPath, Items]) -> list[Task]:
        by_name: dict[tuple[str, str], list[int]] = {}
        for index, task in enumerate(tasks):
            by_name.setdefault((task.host, task.name), []).append(index)
        for (host, name), indexes in by_name.items():
            identities = [self._identity(tasks[index]) for index in indexes]
            for index, number in zip(
                indexes, numbers_for(identities, known_identities(record, host, name)), strict=True
            ):
                tasks[index] = tasks[index]._replace(name=numbered(name, number))
        return tasks

    def _is_handler(self, step: TaskStep) -> bool:
        name = re.sub(r" \(\d+\)$", "", step.task[0])
        return not {name, name.partition(" : ")[2]}.isdisjoint(AnsibleOptions.of(self.setup.target).handlers)

    def _add(self, step: TaskStep, record: Reading, actual: Reading) -> list[Key]:
        """Add a step to both sides. Returns the keys that it has checked: resources, or parts named after the task."""
        by_task = (step.host, *step.task)
        resource = step.file or by_task
        suffix = tuple(map(named, step.task)) if step.file and step.action in PARTIAL_EDITS else ()
        wanted, found = self._sides(step, resource) if step.result.get("changed") == "true" else ({}, {})
        missing = not suffix and (found.get(TYPE) == "absent" and wanted.get(TYPE) != "absent")
        if step.result.get("changed") != "true" or wanted == found:
            wanted, found = {_RESULT: "ok"}, {_RESULT: "changed" if step.result.get("changed") == "true" else "ok"}
        earlier = [reading.resources.get(resource, {}) for reading in (record, actual)]
        if any(earlier[0].get(name + suffix) != earlier[1].get(name + suffix) for name in found):
            suffix = tuple(map(named, step.task))  # Another task has already found this attribute changed.
        was_missing = resource in record.resources and resource not in actual.resources
        record.resources.setdefault(resource, {}).update({name + suffix: value for name, value in wanted.items()})
        if missing:
            actual.resources.pop(resource, None)
        elif not was_missing:
            actual.resources.setdefault(resource, {}).update({name + suffix: value for name, value in found.items()})
        return [Key(by_task), Key(resource, suffix), Key(resource, tuple(map(named, step.task)))]

    def _sides(self, step: TaskStep, resource: KeyPath) -> tuple[Items, Items]:
        """The wanted and the found items that a step's diffs show."""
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


def _carry_over(reading: Reading, known: Mapping[KeyPath, Items], checked: set[Key], hosts: set[str]) -> None:
    """Keep what this run did not look at: a task that it skipped, or that --tags left out."""
    for resource, items in known.items():
        if resource[0] in hosts:
            kept = {name: value for name, value in items.items() if Key(resource, name[1:]) not in checked}
            if kept:
                reading.resources[resource] = kept | reading.resources.get(resource, {})
