"""For the layouts that another tool writes: what to run in that tool."""

import os
import shlex
from collections.abc import Sequence

from driftline.cycle import Tracker
from driftline.reconcile.selection import leave, outcome_of, subject_of
from driftline.schemas.history import Episode
from driftline.schemas.keys import printable, show_resource
from driftline.schemas.plans import Advice, Outcome


def advise(tracker: Tracker, episodes: Sequence[Episode]) -> Outcome:
    outcome = outcome_of(tracker)
    for episode in episodes:
        if episode.difference.kind == "provider_default":
            leave(tracker, outcome, [episode], "it is a provider default")
        elif episode.is_acknowledged(tracker.clock()):
            leave(tracker, outcome, [episode], "it is acknowledged")
        else:
            found, (words, command) = subject_of(tracker, episode), _remedy(tracker, episode)
            words += "; it came back after a revert, so it is likely a live fix" * bool(episode.returns)
            pasted = printable(shlex.join(command)) or None
            outcome.advice.append(Advice(found.key, found.kind, found.record, found.actual, words, pasted))
    return outcome


def _remedy(tracker: Tracker, episode: Episode) -> tuple[str, list[str]]:
    setup, found, resource = tracker.setup, episode.difference, episode.key.resource
    if found.immutable:
        return "it is immutable, so it needs a person", []
    match setup.layout.name:
        case "terraform" if found.in_scope is False:
            return "no apply closes it: change the configuration, or undo it by hand", []
        case "terraform":
            tool = "terraform" if "terraform" in map(os.path.basename, setup.target.command) else "tofu"
            return "apply its resource", [tool, "apply", f"-target={show_resource(setup.layout.style, resource)}"]
        case "kubernetes" if found.in_scope and setup.target.record:
            namespace = [f"--namespace={setup.target.namespace}"] * bool(setup.target.namespace)
            return "apply the manifests", ["kubectl", "apply", *namespace, "--recursive", "-f", setup.target.record]
        case "kubernetes":
            verb = "delete" if found.record is None and not episode.key.attribute else "edit"
            namespace = [f"--namespace={name}" for name in resource[1:-1]]
            return f"put it in the manifests, or {verb} it", [
                "kubectl",
                verb,
                *namespace,
                f"{resource[0]}/{resource[-1]}",
            ]
        case "ansible":
            playbook = next((a for a in reversed(setup.target.command) if a.endswith((".yml", ".yaml"))), "PLAYBOOK")
            return "run the playbook without --check", ["ansible-playbook", f"--limit={resource[0]}", playbook]
    return "change it in the system that printed the row", []
