"""Parse the JSON of an Ansible run into tasks and their steps."""

import re
from collections.abc import Iterator
from contextlib import suppress
from json import JSONDecoder
from typing import NamedTuple

from driftline.collector.formats import json
from driftline.collector.secrets.detection import looks_secret
from driftline.collector.secrets.names import is_secret_name
from driftline.schemas.errors import ParseError
from driftline.schemas.keys import KeyPath, printable
from driftline.schemas.nodes import as_map, as_maps, as_text, dig
from driftline.schemas.values import Node, encode

Output = dict[str, Node]
#: Several tasks may edit one file with these, so each is a finding of its own.
PARTIAL_EDITS = ("lineinfile", "blockinfile", "replace", "ini_file", "authorized_key", "xml")
_SUBJECTS = ("name", "path", "dest", "repo", "key", "option", "regexp")
_FILE_ACTIONS = ("copy", "template", "file", "assemble", "get_url", *PARTIAL_EDITS)


class TaskStep(NamedTuple):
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
    def has_checked_host(self) -> bool:
        """Whether its result says anything of the host. `failed_when: false` hides a module's failure."""
        result = self.result
        is_failure_suppressed = result.get("failed_when_result") == "false" and "msg" in result and "cmd" not in result
        has_failed = result.get("failed") == "true" or (is_failure_suppressed and result.get("rc") not in (None, "0"))
        return not (has_failed or "true" in (result.get("skipped"), result.get("unreachable")))

    @property
    def diffs(self) -> list[Output]:
        diff = self.result.get("diff")
        return [diff] if isinstance(diff, dict) else as_maps(diff)


def load_run(text: str) -> Output:
    """Warnings may come before the JSON, and what other callbacks print after it."""
    start = re.search(r"^\s*(?=\{)", text, re.MULTILINE)
    text = text[start.end() :] if start else text
    with suppress(ValueError, RecursionError):  # The loader below says what is wrong.
        first, end = JSONDecoder().raw_decode(text)
        if isinstance(first, dict) and "_event" in first:
            raise ParseError("this is what the jsonl callback prints: use ANSIBLE_STDOUT_CALLBACK=ansible.posix.json")
        if re.search(r'^\s*"custom_stats"\s*:|"plays"\s*:\s*\[', text[end:], re.MULTILINE):
            raise ParseError("it holds more than one run: feed each by itself")
        text = text[:end]
    run = json.load(text)
    if not isinstance(run, dict) or not isinstance(run.get("plays"), list) or not isinstance(run.get("stats"), dict):
        raise ParseError("not recognised: run Ansible with ANSIBLE_STDOUT_CALLBACK=ansible.posix.json")
    if not run["stats"]:
        raise ParseError("the run is empty: it reached no host")
    return run


class Task(NamedTuple):
    """One task on one host."""

    host: str
    name: str
    #: The file and the line at which the task is written.
    place: str
    result: Output

    @property
    def action(self) -> str:
        return as_text(self.result.get("action")).rpartition(".")[2]

    @property
    def subject(self) -> str:
        """What the task acts on, such as a path or a package, if its arguments say so."""
        arguments = as_map(dig(self.result, "invocation", "module_args"))
        return " ".join(encode(arguments[name]) for name in _SUBJECTS if arguments.get(name))


def tasks_of(run: Output) -> Iterator[Task]:
    for task in (task for play in as_maps(run["plays"]) for task in as_maps(play.get("tasks"))):
        place = "/".join(as_text(dig(task, "task", "path")).split("/")[-3:])
        for host, result in as_map(task.get("hosts")).items():
            found = Task(host, as_text(dig(task, "task", "name")), place, as_map(result))
            yield found._replace(name=found.name or found.action)


def steps_of(task: Task) -> Iterator[TaskStep]:
    host, name, _, result = task
    items = [item for item in as_maps(result.get("results")) if item.keys() & {"changed", "skipped", "unreachable"}]
    labels = [_label(name, item, index) for index, item in enumerate(items)]
    for index, (label, item) in enumerate(zip(labels, items, strict=True)):
        yield TaskStep(host, (name, label if labels.count(label) == 1 else f"{label} ({index + 1})"), task.action, item)
    if not items or (result.get("changed") == "true" and all(item.get("changed") != "true" for item in items)):
        yield TaskStep(host, (name,), task.action, result)


def _label(task: str, result: Output, index: int) -> str:
    """The name of a loop's item. It may be, or hold, a secret, so one that is not plain gets its number."""
    label = result.get("_ansible_item_label", result.get(as_text(result.get("ansible_loop_var")) or "item"))
    if isinstance(label, dict):
        label = next((label[name] for name in ("name", "dest", "path", "key") if name in label), None)
    hidden = result.get("_ansible_no_log") == "true" or any(map(is_secret_name, task.split()))
    plain = isinstance(label, str) and 0 < len(label) <= 100 and not hidden and not looks_secret(label)
    return as_text(label) if plain else f"item {index + 1}"


def blind_hosts(run: Output, steps: list[TaskStep]) -> Iterator[tuple[KeyPath, str]]:
    """The hosts that were not fully checked, with reasons. Under `ignore_unreachable` only the steps show that."""
    unreachable = {step.host for step in steps if step.result.get("unreachable") == "true"}
    for host, counts in as_map(run["stats"]).items():
        failed = [
            printable(step.task[0]) for step in steps if step.host == host and step.result.get("failed") == "true"
        ]
        if host in unreachable or dig(counts, "unreachable") not in (None, "0"):
            yield (host,), "the host was unreachable"
        elif dig(counts, "failures") not in (None, "0"):
            yield (host,), f"a task failed: {failed[-1]}" if failed else "a task failed"
        elif dig(counts, "rescued") not in (None, "0"):
            yield (
                (host,),
                f"a task failed and was rescued, so the rest of its block was not audited: {', '.join(failed)}",
            )
