"""`keep` prunes the list of sensitive keys with the history."""

import os
from pathlib import Path

import pytest

from tests.support.commands import ask, run
from tests.support.files import write

pytestmark = pytest.mark.slow

CONFIG = 'keep = "1s"\n[target.t]\nactual = "actual"\n'


def listed():
    return "".join(path.read_text() for path in Path(".driftline/sensitive").iterdir())


def test_a_daemon_forgets_what_is_pruned_and_lists_it_again_when_it_returns(watch):
    write({"driftline.toml": CONFIG, "actual/once-closed.ini": "[s]\nx = CANARY1\n"})
    os.chmod("actual/once-closed.ini", 0o600)
    run("baseline")
    os.chmod("actual/once-closed.ini", 0o644)
    daemon = watch()
    write({"actual/gone.env": "PASSWORD=CANARY\n"})
    daemon.wait(lambda: "gone.env" in listed())
    os.unlink("actual/gone.env")
    daemon.wait(lambda: "gone.env" not in listed())
    assert "once-closed.ini" in listed()

    write({"actual/gone.env": "PASSWORD=CANARY\n", "actual/once-closed.ini": "[s]\nx = CANARY2\n"})
    daemon.wait(lambda: "gone.env" in listed())
    assert "CANARY" not in ask("scan").out
