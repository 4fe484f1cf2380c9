"""One process as the helper remembers it, and which of its programs made a write."""

import time
from collections.abc import Collection, Sequence
from typing import NamedTuple

from msgspec import Struct

from driftline.collector.attribution import procfs
from driftline.collector.attribution.images import Image, image_of
from driftline.collector.attribution.messages import Process

_ROOT = (0, 0)
_MOST_RUNS, _MOST_PATHS = 8, 16


class Window(NamedTuple):
    """When the writes of one read of fanotify's queue were made, by the monotonic clock."""

    #: The beginning of the read before it. All these writes came later.
    since: int
    read_began: int
    read_ended: int
    #: The processes that are known to have written before an exec.
    wrote_first: Collection[int] = ()


class Run(Struct):
    """A process from one exec to the next."""

    #: What /proc has shown, and when.
    seen: Image = Image()
    seen_at: int = 0
    #: The time of its exec. It is 0 for the first run that is known of a process.
    began: int = 0
    #: Whether it began with a fork, and so runs the parent's program.
    is_inherited: bool = False
    #: The run whose image it has inherited. That image may yet turn out to have been read too late.
    original: "Run | None" = None
    #: The protected paths of the runs before it: what a trusted program execs is trusted, as what it forks is.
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
    #: It has at most so many ancestors in memory.
    depth: int = 0
    uids: tuple[int, int] | None = None
    login_uid: int | None = None
    unit: str | None = None
    #: When the process that had its id before it exited.
    vacated_at: int = 0
    exited_at: int | None = None
    #: It ran before the helper listened, so it is no command that has just been given.
    is_old: bool = False
    has_called_setsid: bool = False
    #: It was found in /proc, in another session than its parent's.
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
        """Begin as a copy of the parent. A daemon's first process has often gone unseen, and then /proc is asked."""
        first = Run(original=run.original or run) if run.image.program else self.read_run()
        first.is_inherited = True
        self.runs = [first]

    def end_run(self, at: int) -> None:
        """If /proc was asked only after the last run had ended, it has told of the next one."""
        if self.runs[-1].seen_at > at:
            self.runs[-1].seen = Image()

    def executed(self, at: int) -> None:
        self.end_run(at)
        self.exited_at = None  # An exec from a thread is first reported as an exit.
        self.uids = None  # The program may be setuid.
        previous, run = self.runs[-1], self.read_run(at)
        if not (previous.is_inherited or run.image.is_service or run.image.is_prompt):
            run.earlier = tuple(dict.fromkeys(previous.protected))[-_MOST_PATHS:]
        self.runs.append(run)
        if len(self.runs) > _MOST_RUNS:
            self.runs[:2] = [Run()]

    def run_that_wrote(self, window: Window) -> Run:
        """The run that made a write. If that may be any of several, only what is true of them all."""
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
        """Whether it has left the command that started it as a daemon does: by a new session and a parent's exit."""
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
            is_launcher=image.is_service or image.reads_commands or self.is_old,
            has_exited=self.has_exited(window),
            is_service=image.is_service or self._is_detached(image, window),
            is_prompt=image.is_prompt,
            may_be_detached=self.is_in_other_session and not image.is_job,
        )
