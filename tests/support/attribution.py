"""Start a daemon that can say who writes, and write as someone."""

import ctypes
import os
import subprocess
from pathlib import Path

import pytest

from tests.support.commands import ask
from tests.support.daemon import samples

_CAP_SYS_ADMIN, _PR_CAPBSET_DROP = 21, 24
#: Every Linux has a user with this id, usually `daemon` or `bin`.
LOGIN_UID = 1

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="fanotify names writers only to CAP_SYS_ADMIN")


def without_the_capability():
    ctypes.CDLL(None).prctl(_PR_CAPBSET_DROP, _CAP_SYS_ADMIN, 0, 0, 0)


def attributing(watch, *arguments, preexec_fn=None):
    daemon = watch(*arguments, preexec_fn=preexec_fn)

    def states():
        return {sample.value for sample in samples(daemon.scrape()) if sample.name == "driftline_attribution_up"}

    daemon.wait(lambda: states() == {1})
    return daemon


def children_of(daemon):
    tasks = Path(f"/proc/{daemon.process.pid}/task")
    return [int(pid) for file in tasks.glob("*/children") for pid in file.read_text().split()]


def log_in():
    with open("/proc/self/loginuid", "w") as file:
        file.write(str(LOGIN_UID))


def logged_in(*command, **options):
    """Run a command as root, in a session of the user LOGIN_UID."""
    return subprocess.run(command, preexec_fn=log_in, **{"check": True, **options})


def change_sets(*arguments):
    return ask("activity", *arguments).json["change_sets"]
