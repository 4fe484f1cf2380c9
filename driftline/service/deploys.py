"""Open and close the window of a `deploy` on one target."""

from collections.abc import Sequence

from driftline.collector.source import Request
from driftline.engine.acts import Act
from driftline.engine.causes import CycleCause
from driftline.engine.tracker import Tracker
from driftline.reconcile.expected import settle
from driftline.schemas.errors import DriftlineError, Refusal
from driftline.service.requests import Deploy, Deployed
from driftline.service.runner import Runner
from driftline.system.exits import ExitWatch


def announce_deploy(runners: Sequence[Runner], message: Deploy, pid: int) -> list[Deployed]:
    """Tell the trees and the facts that a deploy begins, or has ended. A broken target stops no other."""
    results: list[Deployed] = []
    has_any = False
    for runner in runners:
        try:
            if runner.target.facts is None and not runner.run(lambda tracker: tracker.view.layout.is_tree):
                continue
            if message.succeeded is None:
                _begin(runner, message, pid)
            else:
                results.append(_end(runner, message, pid))
        except DriftlineError as error:
            results.append(Deployed(runner.name, error=str(error)))
        has_any = True
    if not has_any and message.succeeded is None:
        raise Refusal("a deploy is for trees and host facts, and there is none")
    return results


def _begin(runner: Runner, message: Deploy, pid: int) -> None:
    """What has changed so far is seen first, so that it does not pass for the deploy's."""
    runner.scan(Request(), CycleCause(), full=False)
    if runner.watches:
        runner.run(lambda tracker: _window(tracker, message, pid))


def _end(runner: Runner, message: Deploy, pid: int) -> Deployed:
    was_open, act = runner.run(lambda tracker: (pid in tracker.acts.deploys, _window(tracker, message, pid)))
    act.is_witnessed = act.is_witnessed and was_open
    runner.scan(Request(), CycleCause("deploy"), full=False)

    def close(tracker: Tracker) -> Deployed:
        if act.running:
            settle(tracker, act, bool(message.succeeded), message.actor)
        why = None
        if runner.target.facts and act.id is None:
            return Deployed(runner.name, None, 0, None)
        if not act.is_witnessed and runner.watches and tracker.source.witnessed() is None:
            why = "nothing shows who has changed this fact"
        elif not act.is_witnessed:
            absent = "the daemon was restarted meanwhile" if runner.watches else "no daemon is running"
            why = (runner.live.attribution_off or "it was off for a while") if was_open else absent
        still_open = sum(episode.change_set == act.id for episode in tracker.view.episodes()) if act.id else 0
        unexplained = sum(episode.change_set in act.beside for episode in tracker.view.episodes())
        return Deployed(runner.name, act.id, still_open, why, unexplained)

    return runner.run(close)


def _window(tracker: Tracker, message: Deploy, pid: int) -> Act:
    act = Act(reason=message.reason, running=ExitWatch(pid), is_deploy=True)
    return tracker.acts.deploys.setdefault(pid, act)
