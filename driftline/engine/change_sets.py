"""Sort a target's changes into change sets, by the act that made each, and know which acts are expected."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import NamedTuple

from msgspec import Struct

from driftline.collector.attribution.lineage import Lineage, actor_of, command_of, deploy_depth, trusted_ancestor
from driftline.collector.attribution.witness import Witness
from driftline.collector.source import Source
from driftline.engine.causes import ChangeTimes, CycleCause
from driftline.schemas.actors import Actor, ChangeSetPart, Credit, all_of
from driftline.schemas.history import Change
from driftline.schemas.keys import Key, KeyPath
from driftline.schemas.times import SECOND
from driftline.schemas.values import Items
from driftline.system.accounts import Accounts
from driftline.system.exits import ExitWatch

#: Changes with no known writer are one burst while each follows the last within this time.
_BURST = 2 * SECOND
#: A program that writes again after this long, as an agent does, begins another change set.
_LONGEST_PAUSE = 600 * SECOND
#: How long a cycle waits for a helper that is behind: briefly for a name, longer if a false alarm is at stake.
_PATIENCE, _PATIENCE_WHEN_TRUSTING = 0.1, 2.0
#: So many drifted files that expected acts have removed are remembered, in case another puts them back.
_MOST_DEPARTED = 1000


class Origin(NamedTuple):
    """A version of a resource that holds drift. An expected act may move or copy it, and must not adopt it so."""

    path: KeyPath
    actual: Items
    #: The same version without that drift.
    record: Items
    #: Who had made the drift.
    writers: tuple[Credit, ...] = ()
    #: Whether the act that is being settled has removed the resource.
    is_removed: bool = False
    #: Whether it may have held edits that were never read.
    is_unseen: bool = False


class OpenChangeSet(Struct, kw_only=True, eq=False):
    """One command with its descendants, or one burst."""

    changed_by: Actor | None = None
    reason: str | None = None
    #: Its change set, from its first change on.
    id: int | None = None
    started_at: int = 0
    last_at: int = 0
    #: For an expected act that has not been settled: the process whose end it waits for.
    running: ExitWatch | None = None
    is_deploy: bool = False
    #: Whether all its changes are known to be its own, so that they may be adopted.
    fully_attributed: bool = True
    expected: bool = False
    #: For a deploy: the change sets of what was written meanwhile by no known writer.
    unattributed_during: set[int] = set()
    #: For an expected act: each resource before and after its writes. Another writer in between starts a new pair.
    changes: dict[KeyPath, list[Change]] = {}
    #: For an expected act: what has vanished meanwhile with no single known writer.
    vanished: list[Origin] = []

    def add_change(self, resource: KeyPath, change: Change) -> None:
        changes = self.changes.setdefault(resource, [])
        if changes and changes[-1].after == change.before:
            change = Change(changes.pop().before, change.after)
        changes.append(change)


class ChangeSetTracker:
    """Implements the differ's `Credits`, for one cycle after the other."""

    def __init__(self, source: Source, new_id: Callable[[], int] | None, change_times: ChangeTimes) -> None:
        """Without `new_id` there is no history, and so there are no change sets."""
        self._source, self._new_id, self._change_times = source, new_id, change_times
        self._trusted = {path for program in source.setup.target.trust for path in (program, os.path.realpath(program))}
        self._accounts = Accounts()
        self.witness: Witness | None = None
        #: By the id of the process that runs the command.
        self.deploys: dict[int, OpenChangeSet] = {}
        self._commands: dict[tuple[str, bool], OpenChangeSet] = {}
        self._bursts: list[OpenChangeSet] = []
        self._awaited: dict[int, OpenChangeSet] = {}
        self._departed: deque[Origin] = deque(maxlen=_MOST_DEPARTED)
        self._new_keys: dict[OpenChangeSet, list[Key]] = {}
        self._now = 0
        self._own: OpenChangeSet | None = None
        self._is_synced: bool | None = None

    def take_over(self, earlier: "ChangeSetTracker") -> None:
        self.deploys, self._commands, self._awaited = earlier.deploys, earlier._commands, earlier._awaited
        self._departed = earlier._departed

    def begin_cycle(self, cause: CycleCause, now: int) -> None:
        self._now, self._is_synced = now, None
        self._own = OpenChangeSet(changed_by=cause.written_by, reason=cause.reason) if cause.written_by else None
        self._accounts.refresh()
        self._bursts = [burst for burst in self._bursts[-1:] if self._source.setup.layout.is_tree]
        self._commands = {
            name: act
            for name, act in self._commands.items()
            if self.is_awaited(act.id) or now - act.last_at < _LONGEST_PAUSE
        }

    def note_changes(self, changes: Mapping[KeyPath, Change]) -> None:
        if self._own or not (self.deploys or self._trusted) or not self._source.setup.layout.is_tree:
            return
        layout = self._source.setup.layout
        for resource, change in changes.items():
            before, after = change
            names = [name for name in before.keys() | after.keys() if before.get(name) != after.get(name)]
            places = {layout.place(Key(resource, name)) for name in names}
            acts = {self._act_behind(layout.key_at(place)) for place in places}
            for act in acts:
                if act and act.running:
                    act.add_change(resource, change)
            if None in acts and not after:
                for running in {*self.deploys.values(), *self._awaited.values()}:
                    running.vanished.append(Origin(resource, before, before, (Credit(),), True, is_unseen=True))

    def is_expected(self, key: Key) -> bool:
        if self._own or not (self.deploys or self._trusted):
            return False
        act = self._act_behind(key)
        return act is not None and act.running is not None

    def _act_behind(self, key: Key) -> OpenChangeSet | None:
        return self._witnessed(key)[0] or self._unwitnessed_deploy()

    def attribute(self, key: Key) -> Credit:
        if self._new_id is None:
            return Credit()
        act, actor = (self._own, self._own.changed_by) if self._own else self._witnessed(key)
        at, has_one_writer = self._now, act is not None
        if act is None:
            at = min(self._change_times(key) or at, at)
            act = self._unwitnessed(at)
        if act.id is None:
            act.id, act.started_at = self._new_id(), at
        if act.running:
            self._awaited[act.id] = act
        elif not has_one_writer:
            for deploy in self.deploys.values():
                deploy.unattributed_during.add(act.id)
        act.started_at, act.last_at = min(act.started_at, at), max(act.last_at, at)
        self._new_keys.setdefault(act, []).append(key)
        return Credit(act.id, actor)

    def is_awaited(self, change_set: int | None) -> bool:
        return change_set in self._awaited

    def _witnessed(self, key: Key) -> tuple[OpenChangeSet | None, Actor | None]:
        if manager := self._source.manager_of(key):
            act = self._commands.setdefault(
                (f"{manager} {self._now}", False), OpenChangeSet(changed_by=Actor(manager=manager))
            )
            return act, act.changed_by
        if lineage := self._source.maker_of(key):
            return self._act_of(lineage), actor_of(lineage, self._accounts)
        if self.witness is None:
            return None, None
        if self._is_synced is None:
            self._is_synced = self.witness.sync(_PATIENCE_WHEN_TRUSTING if self._trusted or self.deploys else _PATIENCE)
        writes = self._source.writes_behind(key, self.witness) if self._is_synced else []
        if not writes or not all(write.lineage for write in writes):
            return None, None
        lineages = list({write.lineage[0].serial: write.lineage for write in writes}.values())
        acts = list(map(self._act_of, lineages))
        actors = [actor_of(lineage, self._accounts) for lineage in lineages]
        # Two runs of a trusted program may both have written before the file is read.
        if len(set(acts)) > 1 and not all(act.running and not act.is_deploy for act in acts):
            return None, all_of(actors)
        return acts[-1], reduce(Actor.shared_with, actors)

    def _act_of(self, lineage: Lineage) -> OpenChangeSet:
        if (depth := deploy_depth(lineage, self.deploys)) is not None:
            deploy = self.deploys[lineage[depth].pid]
            deploy.changed_by = deploy.changed_by or actor_of(lineage[max(0, depth - 1) :], self._accounts)
            return deploy
        trusted = trusted_ancestor(lineage, self._trusted)
        command = command_of(lineage, trusted)
        if (act := self._commands.get(name := (command[0].serial, trusted is not None))) is None:
            act = self._commands[name] = OpenChangeSet(changed_by=actor_of(command, self._accounts), last_at=self._now)
        if trusted and (act.running is None or act.running.has_exited()):
            act.running = ExitWatch(trusted.pid)
        return act

    def _unwitnessed_deploy(self) -> OpenChangeSet | None:
        """Without attribution, all that changes during a deploy may be that deploy's."""
        if self.deploys and (self.witness is None or self.witness.why_off):
            return list(self.deploys.values())[-1]
        return None

    def _unwitnessed(self, at: int) -> OpenChangeSet:
        if deploy := self._unwitnessed_deploy():
            deploy.fully_attributed = False
            return deploy
        for burst in reversed(self._bursts[-100:]):
            if burst.started_at - _BURST <= at <= burst.last_at + _BURST:
                return burst
        self._bursts.append(OpenChangeSet())
        return self._bursts[-1]

    @property
    def are_running(self) -> bool:
        """Whether an expected act is under way."""
        return bool(self.deploys or self._awaited)

    def finished(self, now: int) -> list[OpenChangeSet]:
        """The trusted acts that have ended or long paused, and the deploys that ended without a word: by a kill."""
        unsettled = dict.fromkeys((*self.deploys.values(), *self._awaited.values()))
        paused = [act for act in unsettled if not act.is_deploy and now - act.last_at > _LONGEST_PAUSE]
        return [act for act in unsettled if act in paused or (act.running and act.running.has_exited())]

    def begin_deploy(self, pid: int, reason: str, failed_run: int | None = None) -> OpenChangeSet:
        """Expect the changes of a process and its descendants. A rerun goes on with its failed run's change set."""
        act = OpenChangeSet(reason=reason, running=ExitWatch(pid), is_deploy=True, id=failed_run, started_at=self._now)
        if failed_run is not None:
            self._awaited[failed_run] = act
        self.deploys[pid] = act
        return act

    def removed_by_others(self, act: OpenChangeSet) -> list[Origin]:
        """The drifted files that ended acts have taken out of the tree, and all that running ones have."""
        removed = list(self._departed)
        for other in set(self._awaited.values()) - {act}:
            for path, changes in other.changes.items():
                before, after = changes[-1]
                if before and not after:
                    removed.append(Origin(path, before, before, (Credit(),), is_unseen=True))
        return removed

    def end(self, act: OpenChangeSet, expected: bool, removed: Iterable[Origin]) -> None:
        """Wait no longer for an act. `removed` are the drifted files that it has taken out of the tree."""
        self._departed.extend(origin._replace(is_removed=False) for origin in removed)
        act.running, act.expected, act.changes, act.vanished = None, expected, {}, []
        self.deploys = {pid: deploy for pid, deploy in self.deploys.items() if deploy is not act}
        if act.id is not None:
            self._awaited.pop(act.id, None)
            self._new_keys.setdefault(act, [])

    def take_parts(self) -> list[ChangeSetPart]:
        """What has been added to change sets since the last call."""
        new_keys, self._new_keys = self._new_keys, {}
        return [
            ChangeSetPart(act.id, act.started_at, act.changed_by, act.reason, act.expected, keys)
            for act, keys in new_keys.items()
            if act.id is not None
        ]
