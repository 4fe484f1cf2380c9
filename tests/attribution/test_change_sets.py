"""Change sets without attribution, and the commands that take one."""

from pathlib import Path

import pytest

from tests.support.attribution import change_sets
from tests.support.commands import ask, run, spawn
from tests.support.files import write


@pytest.fixture
def two_sets():
    """Two scans that each found one edit of the same file, and the first one more."""
    write({"etc/a.ini": "[s]\nx = 1\ny = 1\n", "etc/b": "1\n"})
    run("baseline", "etc")
    write({"etc/a.ini": "[s]\nx = 2\ny = 1\n", "etc/b": "2\n"})
    run("scan")
    write({"etc/a.ini": "[s]\nx = 2\ny = 2\n"})
    run("scan")
    second, first = change_sets()
    assert (first["keys"], first["open"], first["changed_by"], second["keys"]) == (
        ["a.ini:s.x", "b:@content"],
        2,
        None,
        ["a.ini:s.y"],
    )
    return first["id"]


@pytest.mark.parametrize(("command", "x"), [(["apply", "--yes"], 1), (["adopt"], 2)])
def test_a_command_touches_nothing_outside_its_change_set(two_sets, command, x):
    assert ask("plan", "--change-set", two_sets).out.count("s.y") == 0
    assert (run(*command, "--change-set", two_sets).code, set(ask("status").findings)) == (0, {"a.ini:s.y"})
    assert Path("etc/a.ini").read_text() == f"[s]\nx = {x}\ny = 2\n"
    assert [each["open"] for each in change_sets() if each["id"] == two_sets] == [0]
    ran = run(*command, "--change-set", two_sets)
    assert (ran.code, "has no open finding" in ran.err) == (2, True)


def test_a_change_set_is_acknowledged(two_sets):
    assert run("ack", "--change-set", two_sets, "--reason", "known").code == 0
    assert [key for key, finding in ask("status").findings.items() if not finding["acknowledged"]] == ["a.ini:s.y"]


def test_the_table_folds_a_large_set_and_many_harmless_findings():
    write({f"etc/{number}.ini": "[s]\nx = 1\n" for number in range(25)} | {"etc/lone": "1"})
    run("baseline", "etc")
    write({f"etc/{number}.ini": "[s]\n\nx = 1\n" for number in range(25)})
    assert "25 findings of severity info" in run("check").out
    run("scan")
    write({"etc/lone": "2"})
    folded, whole = run("scan").out, run("status", "--all").out
    assert ("25 findings in change set 1" in folded, "lone:@content" in folded, "7.ini" in folded) == (
        True,
        True,
        False,
    )
    assert ("7.ini" in whole, len(ask("status").findings)) == (True, 26)


def test_without_a_daemon_a_deploy_adopts_nothing_and_says_what_would():
    write({"etc/a": "1", "etc/b": "1"})
    run("baseline", "etc")
    write({"etc/b": "earlier"})
    ran = spawn("deploy", "--reason", "CHG-1", "--", "sh", "-c", "echo out; echo 2 > etc/a")
    assert ran.code == 0
    assert ran.out == "out\n"
    assert "attribution is off (no daemon" in ran.err
    assert [
        (each["reason"], each["expected"], each["keys"]) for each in change_sets("--since", "1h") if each["reason"]
    ] == [("CHG-1", False, ["a:@content"])]
    assert run(*ran.err.partition("adopt: driftline")[2].split()).code == 0
    assert set(ask("status").findings) == {"b:@content"}


@pytest.mark.parametrize(
    ("command", "status"), [(["sh", "-c", "exit 7"], 7), (["sh", "-c", "kill $$"], -15), (["no-such"], 127)]
)
def test_a_deploy_ends_as_its_command_does(command, status):
    write({"etc/a": "1"})
    run("baseline", "etc")
    assert spawn("deploy", "--reason", "r", "--", *command).code == status
