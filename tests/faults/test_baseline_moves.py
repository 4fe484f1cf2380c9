"""A baseline never moves without its audit event, and no event stands for a move that was not made."""

import subprocess
import sys

import pytest

from tests.support.commands import ask, run, sql
from tests.support.files import write

# Runs the command line with one method replaced: it is killed before or after that, or finds the disk full there.
FAULTY = """
import os, sys
from driftline.schemas.errors import StoreError
from driftline.store.writer import Store
method, fault = sys.argv.pop(1), sys.argv.pop(1)
original, calls = getattr(Store, method), []
def faulty(*arguments):
    calls.append(method)
    if method == "append" and not os.path.exists("moved"):
        return original(*arguments)
    if fault == "full":
        raise StoreError("no space left on device")
    if fault == "killed after":
        original(*arguments)
    os.kill(os.getpid(), 9)
def marking(*arguments):
    add_events(*arguments)
    open("moved", "w").close()
setattr(Store, method, faulty)
add_events, Store.add_events = Store.add_events, marking
from driftline.cli import main
main()
"""


@pytest.fixture(autouse=True)
def drifted():
    write({"t/a": "1\n"})
    run("baseline", "t")
    write({"t/a": "2\n"})


def faulty(method, fault, *arguments):
    return subprocess.run([sys.executable, "-c", FAULTY, method, fault, *arguments], capture_output=True, text=True)


@pytest.mark.parametrize("command", [["adopt", "a"], ["baseline"]])
@pytest.mark.parametrize(
    ("method", "fault", "has_moved"),
    [
        ("add_events", "killed before", False),
        ("add_events", "full", False),
        ("add_events", "killed after", True),
        ("append", "killed before", True),
    ],
)
def test_the_move_and_its_event_stand_or_fall_together(command, method, fault, has_moved):
    assert faulty(method, fault, *command).returncode != 0
    assert bool(ask("scan").findings) != has_moved
    assert len(sql("FROM audit_events WHERE event IN ('adopt', 'baseline')")) == 1 + has_moved


def test_adopt_reports_what_it_has_written_although_the_disk_is_then_full():
    adopt = faulty("append", "full", "adopt", "a")
    assert adopt.returncode == 2
    assert "1 adopted" in adopt.stdout
    assert "no space left" in adopt.stderr
