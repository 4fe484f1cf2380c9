"""One process as the helper remembers it, and which of its programs made a write."""

import time
from collections.abc import Collection, Sequence
from typing import NamedTuple

from msgspec import Struct

from driftline.collector.attribution import procfs
from driftline.collector.attribution.images import Image, image_of
from driftline.collector.attribution.messages import Process

_ROOT = (0, 0)
_MAX_RUNS, _MAX_PATHS = 8, 16


class Window(NamedTuple):
    """The period in which one batch of fanotify's notifications arose, on the monotonic clock."""

    #: When the previous read of the queue began. All writes of this batch came later.
    since: int
    read_began: int
    read_ended: int
    #: The processes that are known to have written before an exec.
    wrote_first: Collection[int] = ()


class Run(Struct):
    """A process from one exec to the next."""

    #: What /proc showed of the process, and when it was read.
    seen: Image = Image()
    seen_at: int = 0
    #: The time of its exec. It is 0 for the first run that is known of a process.
    began: int = 0
    #: Whether it began with a fork, and so runs the parent's program.
    is_inherited: bool = False
    #: The run whose image it has inherited. That image may yet turn out to have been read too late.
    original: "Run | None" = None
    #: The protected paths of the process's earlier runs. What a trusted program execs is trusted too.
    earlier: tuple[str, ...] = ()

    @property
    def image(self) -> Image:
        return self.original.seen if self.original else self.seen

    @property
    def protected(self) -> tuple[str, ...]:
        return (*self.image.protected, *self.earlier)


class KnownProcess(Struct, kw_only=True):
    pid: int
    serial: str
    runs: list[Run]
    parent: "KnownProcess | None" = None
    #: What the parent was when it forked this process.
    parent_run: Run | None = None
    #: An upper bound on the number of its ancestors that are in memory.
    depth: int = 0
    uids: tuple[int, int] | None = None
    login_uid: int | None = None
    unit: str | None = None
    #: When the previous process with this pid exited.
    pid_freed_at: int = 0
    exited_at: int | None = None
    #: Whether it started before the helper did. Such a process is taken to launch commands, not to be one.
    predates_helper: bool = False
    has_called_setsid: bool = False
    #: Whether it was found through /proc, in a session other than its parent's.
    is_in_other_session: bool = False
    #: The last programs and scripts that it has opened in order to run them.
    opened: Sequence[str] = ()

    def refresh(self) -> None:
        if uids := procfs.uids_of(self.pid):
            self.uids = uids
            if (login_uid := procfs.login_of(self.pid)) is not None:
                self.login_uid = login_uid
            self.unit = procfs.unit_of(self.pid) or self.unit

    def read_run(self, began: int = 0) -> Run:
        """Ask /proc what the process runs now."""
        self.refresh()
        image = image_of(self.pid, is_root=self.uids == _ROOT)
        return Run(image, time.monotonic_ns(), began)

    def inherit(self, run: Run) -> None:
        """Start with the parent's program. If that is unknown, as for a daemon's short-lived parent, ask /proc."""
        first = Run(original=run.original or run) if run.image.program else self.read_run()
        first.is_inherited = True
        self.runs = [first]

    def end_run(self, at: int) -> None:
        """End the last run. If /proc was read only after that time, it showed the next program, so discard it."""
        if self.runs[-1].seen_at > at:
            self.runs[-1].seen = Image()

    def note_exec(self, at: int) -> None:
        self.end_run(at)
        self.exited_at = None  # An exec from a thread is first reported as an exit.
        self.uids = None  # The program may be setuid.
        previous, run = self.runs[-1], self.read_run(at)
        if not (previous.is_inherited or run.image.is_service or run.image.is_prompt):
            run.earlier = tuple(dict.fromkeys(previous.protected))[-_MAX_PATHS:]
        self.runs.append(run)
        if len(self.runs) > _MAX_RUNS:
            self.runs[:2] = [Run()]

    def run_that_wrote(self, window: Window) -> Run:
        """The run that made a write. If several could have, a run that holds only what they have in common."""
        earlier = [run for run in self.runs if run.began <= window.since]
        candidates = [earlier[-1], *(run for run in self.runs if window.since < run.began <= window.read_ended)]
        if len(candidates) == 1 or self._wrote_after_exec(candidates, window):
            return candidates[-1]
        images = [run.image for run in candidates]
        image = Image(
            name=images[-1].name if len({image.name for image in images}) == 1 else None,
            program=images[-1].program if len({image.program for image in images}) == 1 else None,
            protected=tuple(set.intersection(*(set(run.protected) for run in candidates))),
            is_service=any(image.is_service for image in images),
            is_prompt=any(image.is_prompt for image in images),
        )
        return Run(image)

    def _wrote_after_exec(self, candidates: Sequence[Run], window: Window) -> bool:
        last = candidates[-1]
        if self.pid in window.wrote_first or last.began > window.read_began:
            return False
        if last.image.script in self.opened:
            return True
        # The kernel merges two unread openings of one interpreter into the first, which may have run another script.
        is_ambiguous = last.image.script is not None and len(candidates) > 2
        return last.image.program in self.opened and not is_ambiguous

    def has_exited(self, window: Window) -> bool:
        return self.exited_at is not None and self.exited_at < window.since

    def _is_detached(self, image: Image, window: Window) -> bool:
        """Whether it has daemonised: it or its parent has started a new session, and its parent has exited."""
        if image.is_job or self.has_exited(window) or self.parent is None or not self.parent.has_exited(window):
            return False
        return self.has_called_setsid or self.parent.has_called_setsid

    def describe(self, run: Run, window: Window) -> Process:
        image = run.image
        return Process(
            pid=self.pid,
            serial=self.serial,
            name=image.name,
            program=image.program,
            root_programs=tuple(sorted(set(run.protected))) if self.uids == _ROOT else (),
            uid=self.uids[1] if self.uids else None,
            login_uid=self.login_uid,
            unit=self.unit,
            is_launcher=image.is_service or image.reads_commands or self.predates_helper,
            has_exited=self.has_exited(window),
            is_service=image.is_service or self._is_detached(image, window),
            is_prompt=image.is_prompt,
            may_be_detached=self.is_in_other_session and not image.is_job,
        )
