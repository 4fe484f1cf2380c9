"""`show`, `blame` and `restore`, and absolute paths in place of keys."""

import os
import shutil
from pathlib import Path

import pytest

from driftline.schemas.times import iso
from driftline.system.clock import now
from tests.support.commands import ask, run, spawn
from tests.support.files import write
from tests.support.history import CONFIG, changes, edit, shown, start
from tests.support.waiting import wait_for

TEXTS = {
    "plain": b"one\ntwo",
    "crlf.ini": b"\xef\xbb\xbf[s]\r\nx = 1\r\n",
    "latin": b"caf\xe9\n",
    "wide": "\ufeffwide\n".encode("utf-16-be"),
    "odd: name*[1]": b"\x1b[31m\n",
    "empty": b"",
}


@pytest.mark.slow
def test_show_prints_the_very_bytes():
    first = start(TEXTS)
    edit(dict.fromkeys(TEXTS, "changed\n"))
    assert {name: shown(os.path.abspath(f"etc/{name}"), first) for name in TEXTS} == TEXTS
    assert shown("etc/plain", "now") == shown("plain", "now") == b"changed\n"


def test_show_says_why_it_cannot():
    write({"etc/closed": "CANARY\n", "etc/folder/x": "x"})
    os.chmod("etc/closed", 0o600)
    os.symlink("closed", "etc/link")
    first = start({"blob": b"\0\1", "app.ini": "[db]\npassword = CANARY\n"})
    edit({"later": "x\n"})
    reasons = {"closed": "closed to other users", "blob": "binary", "folder": "a directory", "link": "a link to closed", "later": "did not exist", "never": "has no file"}  # fmt: skip
    for name, reason in reasons.items():
        ran = run("show", name, "--at", first)
        assert (ran.code, ran.out, reason in ran.err) == (2, "", True), ran.err
    ran = ask("show", "app.ini")
    assert (ran.json["text"], "secrets were not kept" in ran.err) == ("[db]\npassword = (sensitive)\n", True)
    write({"driftline.toml": f'keep = "1ms"\n{CONFIG}'})
    edit({})
    assert "pruned" in run("show", "app.ini", "--at", first).err


def test_what_was_not_seen_is_not_shown_as_certain():
    start({"a": "old\n"})
    os.rename("etc", "away")
    run("scan")
    ran = ask("show", "a")
    assert (ran.code, ran.json["text"], "could not be read" in ran.err) == (2, "old\n", True)
    assert "could not be read" in run("restore", "a", "--at", "now", "--yes").err


def test_blame_follows_each_line_of_a_list():
    start({"ssh/sshd_config": "Port 22\nHostKey /a\nHostKey /b\n"})
    edit({"ssh/sshd_config": "Port 22\nHostKey /new\nHostKey /a\nHostKey /b\n"})
    edit({"ssh/sshd_config": "Port 23\nHostKey /new\nHostKey /a\nHostKey /b\n"})
    run("apply", "--yes", "ssh/sshd_config:Port", "--reason", "CHG-1")
    found = {each["value"]: (each["is_original"], each["reason"]) for each in ask("blame", "ssh/sshd_config").json}
    assert [found[value] for value in ("/new", "/a", "/b", "22")] == [(False, None), (True, None), (True, None), (False, "apply: CHG-1")]  # fmt: skip
    assert [each["value"] for each in ask("blame", "ssh/sshd_config:Port", "--at", "3").json] == ["23"]


def test_restore_goes_through_the_plan_the_triggers_and_undo():
    start({"a.ini": "[s]\nx = 1\n"}, '[[target.etc.trigger]]\nmatch = "a.ini"\ncommand = ["touch", "reloaded"]\n')
    middle = edit({"a.ini": "# why\n[s]\nx  = 2\n"})
    edit({"a.ini": "[s]\nx = 3\n"})
    os.chmod("etc/a.ini", 0o664)
    asked = spawn("restore", "a.ini", "--at", middle, input="n\n")
    assert (asked.code, "3 -> 2" in asked.err, Path("etc/a.ini").read_text()) == (1, True, "[s]\nx = 3\n")
    assert spawn("restore", "a.ini", "--at", middle, "--reason", "INC-4", input="y\n").code == 0
    assert (Path("etc/a.ini").read_text(), os.stat("etc/a.ini").st_mode & 0o777) == ("# why\n[s]\nx  = 2\n", 0o644)
    assert (Path("reloaded").exists(), ask("status").values["a.ini:s.x"]) == (True, ("1", "2"))
    assert ask("activity", "--reason", "inc-4").json["change_sets"][0]["changed_by"]["program"] == "driftline"
    assert run("apply", "--undo", "--yes").code == 0
    assert Path("etc/a.ini").read_text() == "[s]\nx = 3\n"


def test_restore_brings_back_a_folder_and_deletes_only_when_told_to():
    write({"etc/d/e/a": "a\n"})
    os.chmod("etc/d", 0o775)
    os.symlink("e/a", "etc/d/link")
    first = start({"other": "1\n"})
    shutil.rmtree("etc/d")
    edit({"other": "2\n"})
    assert run("restore", "d/e/a", "--at", first, "--yes").code == 0
    assert (Path("etc/d/e/a").read_text(), os.stat("etc/d").st_mode & 0o777, os.listdir("etc/d")) == (
        "a\n",
        0o775,
        ["e"],
    )
    edit({"d/new": "n\n"})
    ran = ask("restore", "d", "--at", first, "--yes")
    assert (ran.code, ran.held, os.readlink("etc/d/link")) == (
        1,
        {"d/new": "it did not exist then (--prune deletes it)"},
        "e/a",
    )
    assert run("restore", "d", "--at", first, "--yes", "--prune").code == 0
    assert (sorted(os.listdir("etc/d")), Path("etc/other").read_text()) == (["e", "link"], "2\n")


def test_restore_never_writes_a_placeholder_or_overrides_an_acknowledgement():
    text = "[db]\npassword = {}\npool = {}\n"
    first = start(
        {"a.ini": text.format("CANARYone", 1), "b.ini": text.format("CANARYone", 1), "blob": b"\0\1", "c": "1\n"}
    )
    edit({"a.ini": text.format("CANARYone", 2), "b.ini": text.format("CANARYtwo", 2), "blob": b"\0\2", "c": "2\n"})
    run("ack", "c", "--reason", "meant")
    ran = ask("restore", os.path.abspath("etc"), "--at", first, "--yes")
    assert (ran.code, sorted(ran.held)) == (1, ["b.ini:db.password", "blob:@content", "c:@content"])
    assert [Path("etc", name).read_text() for name in ("a.ini", "b.ini", "c")] == [text.format("CANARYone", 1), text.format("CANARYtwo", 1), "2\n"]  # fmt: skip


def test_restore_deletes_nothing_that_is_not_watched():
    write({"driftline.toml": CONFIG + 'record = "record.yaml"', "record.yaml": "d/a.ini:\n  fields: {s: {x: 1}}\nd:\n  mode: '0755'\n"})  # fmt: skip
    first = edit({"d/a.ini": "[s]\nx = 1\n", "d/unwatched": "x\n"})
    edit({"d/a.ini": "[s]\nx = 2\n"})
    assert run("restore", "d", "--at", first, "--yes", "--prune").code == 0
    assert (sorted(os.listdir("etc/d")), Path("etc/d/a.ini").read_text()) == (["a.ini", "unwatched"], "[s]\nx = 1\n")


def test_an_absolute_path_names_its_file_in_the_target_that_has_it(workdir):
    os.symlink("etc", "alias")
    start({"a.ini": "[s]\nx = 1\n", "b": "1\n"}, '[target.all]\nactual = "."\nignore = ["**", "!driftline.toml"]\n')
    edit({"a.ini": "[s]\nx = 2\n", "b": "2\n"})
    for root in (workdir / "etc", workdir / "alias"):
        (explained,) = ask("explain", root / "a.ini:s.x").json
        assert (explained["target"], explained["kind"]) == ("etc", "manual_change")
        assert changes(root / "a.ini:s.x")[-1] == ("a.ini:s.x", "1", "2")
    assert run("ack", workdir / "etc/b", "--reason", "r").code == 0
    assert run("apply", "--yes", workdir / "etc/a.ini").code == 0
    assert [(key, each["acknowledged"]) for key, each in ask("status", "-t", "etc").findings.items()] == [
        ("b:@content", True)
    ]
    assert "no key matches" in run("plan", "/usr/b").err


def restored(path, at):
    """Restore with --prune. Returns what it printed."""
    ran = run("restore", path, "--at", at, "--prune", "--yes")
    assert ran.code < 2, ran.err
    return ran.out + ran.err


def test_restore_touches_nothing_outside_its_path_under_a_golden_record():
    files = {"a.ini": "x = 1\n", "b.ini": "x = 1\n", "sub/s.ini": "x = 1\n"}
    write(files, "gold")
    write({"driftline.toml": CONFIG + 'record = "gold"\n'})
    first = edit(files)
    edit({"a.ini": "x = 2\n", "sub/s.ini": "x = 2\n"})
    restored("sub/s.ini", first)
    assert {name: Path("etc", name).read_text() for name in files} == files | {"a.ini": "x = 2\n"}


def test_restore_deletes_nothing_that_may_have_been_there_unwatched():
    first = start({"app/x": "1\n", "app/ignored": "1\n"}, 'ignore = ["app/ignored"]\n')
    write({"driftline.toml": CONFIG})
    second = edit({"app/x": "2\n"})
    edit({"app/new": "1\n"})
    assert "may have existed then" in restored("app", first)
    assert (sorted(os.listdir("etc/app")), Path("etc/app/x").read_text()) == (["ignored", "new", "x"], "1\n")
    restored("app", second)
    assert sorted(os.listdir("etc/app")) == ["ignored", "x"]

    write({"driftline.toml": CONFIG.replace('"etc"', '"other"'), "other/app/own": "1\n"})
    run("scan")
    ran = run("restore", "app", "--at", second, "--prune", "--yes")
    assert (ran.code, "watched another folder" in ran.out + ran.err, os.listdir("other/app")) == (2, True, ["own"])


def test_restore_deletes_nothing_that_a_record_named_only_later():
    write(
        {
            "driftline.toml": CONFIG + 'record = "want.yaml"\nlayout = "files"\n',
            "want.yaml": "app/a.ini: {fields: {x: 1}}\n",
        }
    )
    first = edit({"app/a.ini": "x = 1\n", "app/b.ini": "x = 1\n"})
    write({"want.yaml": "app/a.ini: {fields: {x: 1}}\napp/b.ini: {fields: {x: 1}}\n"})
    edit({})
    assert "may have existed then" in restored("app", first)
    assert sorted(os.listdir("etc/app")) == ["a.ini", "b.ini"]


def test_restore_also_brings_back_what_the_rules_call_no_drift():
    text = "level = info\nnoisy = 1\nx = 1\n"
    rules = 'ignore = ["a.ini:noisy"]\n[[target.etc.rule]]\nmatch = "a.ini:level"\ncompare = "caseless"\n'
    first = start({"a.ini": text}, rules)
    edit({"a.ini": "level = INFO\nnoisy = 2\nx = 2\n"})
    restored("a.ini", first)
    assert Path("etc/a.ini").read_text() == text


def test_blame_credits_nobody_with_the_elements_whose_origin_is_pruned():
    start({"a.yaml": "l: [x]\n"})
    edit({"a.yaml": "l: [x, y]\n"})
    edit({"a.yaml": "l: [x, y, z]\n"})
    write({"driftline.toml": 'keep = "1ms"\n' + CONFIG})
    edit({"other": "1\n"})
    found = {each["value"]: each["change_set"] for each in ask("blame", "a.yaml:l").json}
    assert found == {"x": None, "y": None, "z": 2}
    assert "has been pruned" in run("diff", "--change-set", 2).err


def test_restore_deletes_nothing_that_was_there_before_it_was_seen():
    start({"app/x": "1\n"})
    write({"app/sub/unseen": "1\n"}, "etc")
    between = iso(now())
    wait_for(
        lambda: write({"app/sub/new": "1\n"}, "etc") or iso(os.stat("etc/app/sub/new").st_ctime_ns // 1000) > between
    )
    edit({})
    assert "older than that" in restored("app", between)
    assert os.listdir("etc/app/sub") == ["unseen"]
