"""For targets that Driftline does not write to: tell the user what to run in the tool that owns them."""

import shlex
from collections.abc import Sequence

from driftline.collector.layouts.base import Remedy
from driftline.collector.targets import remedy_for
from driftline.engine.view import TargetView
from driftline.reconcile.selection import leave, outcome_of, subject_of
from driftline.schemas.history import Episode
from driftline.schemas.keys import printable
from driftline.schemas.plans import Advice, Outcome


def advise(view: TargetView, episodes: Sequence[Episode]) -> Outcome:
    outcome = outcome_of(view)
    for episode in episodes:
        if episode.difference.kind == "provider_default":
            leave(view, outcome, [episode], "it is a provider default")
        elif episode.is_acknowledged(view.now()):
            leave(view, outcome, [episode], "it is acknowledged")
        else:
            outcome.advice.append(_advice(view, episode))
    return outcome


def _advice(view: TargetView, episode: Episode) -> Advice:
    if episode.difference.immutable:
        words, command = Remedy("it is immutable, so it needs a person")
    else:
        words, command = remedy_for(view.layout, view.target, episode)
    if episode.returns:
        words += "; it came back after a revert, so it is likely a live fix"
    found = subject_of(view, episode)
    return Advice(found.key, found.kind, found.record, found.actual, words, printable(shlex.join(command)) or None)
