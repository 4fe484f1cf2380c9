"""The history holds files by field, under the keys that findings have."""

import os
import random
import shlex
import shutil
from pathlib import Path

import pytest

from driftline.differ.compare import versions_of_text
from driftline.service import field_history
from driftline.store import unparsed
from tests.support.commands import COMMAND, ask, run, sql
from tests.support.files import stored_bytes, write
from tests.support.history import CONFIG, changes, edit, net, start, state

SSHD = "Port 22\nPermitRootLogin no\n"
KEY = "ssh/sshd_config:PermitRootLogin"


def test_a_field_has_a_value_at_each_time_on_both_sides():
    first = start({"ssh/sshd_config": SSHD})
    second = edit({"ssh/sshd_config": SSHD.replace("no", "yes")})
    edit({"ssh/sshd_config": "Port 22\n"})
    assert [state(at).get(KEY) for at in (first, second, None)] == ["no", "yes", None]
    assert state(side="record")[KEY] == "no"
    rows = sql(f"SELECT change, previous, value FROM changes WHERE key = '{KEY}' ORDER BY snapshot_id")
    assert [tuple(row.values()) for row in rows] == [
        ("added", None, "no"),
        ("changed", "no", "yes"),
        ("removed", "yes", None),
    ]
    (since,) = sql(
        "SELECT since = (SELECT min(taken_at) FROM snapshots) AS is_first FROM current_state WHERE key LIKE '%:Port'"
    )
    assert since == {"is_first": True}


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("app.yaml", "servers:\n- {name: a, port: 1}\n- {name: b, port: 2}\n", "servers:\n- {name: a, port: 1}\n- {name: b, port: 3}\n"),
        ("app.json", '{"a": {"b": [1, 2]}, "c": true}', '{"a": {"b": [1, 2, 3]}}'),
        ("fstab", "tmpfs /tmp tmpfs nosuid 0 0\n", "tmpfs /tmp tmpfs exec 0 0\n"),
        ("passwd", "bob:x:1:1::/home/bob:/bin/sh\n", "bob:x:0:1::/home/bob:/bin/sh\neve:x:2:2::/:/bin/sh\n"),
        ("pam.d/sshd", "auth required a.so\nauth required b.so\n", "auth sufficient x.so\nauth required a.so\nauth required b.so\n"),
        ("nginx/nginx.conf", "http {\n server { listen 80; }\n}\n", "http {\n server { listen 81; }\n}\n"),
        ("app.json", '{"n": 1}', '{"n": "1"}'),
    ],
)  # fmt: skip
def test_changes_have_the_keys_and_the_values_of_the_findings(name, before, after):
    start({name: before})
    edit({name: after})
    findings = sorted((key, *values) for key, values in ask("status").values.items())
    assert sorted(changes()) == sorted(net("--from", "1")) == findings
    rows = sql("SELECT key, previous, value FROM changes WHERE snapshot_id = 2 AND attribute <> '@content' ORDER BY 1")
    assert [tuple(row.values()) for row in rows] == findings


def test_the_state_has_a_list_and_each_value_in_it():
    start(
        {"app.yaml": "servers:\n- {name: a, port: 1}\n"}, '[[target.etc.rule]]\nmatch = "*:servers"\nlist_key = "name"'
    )
    assert state() == {
        "app.yaml:servers": '[{"name": "a", "port": 1}]',
        "app.yaml:servers[name=a].name": "a",
        "app.yaml:servers[name=a].port": "1",
    }


def test_a_change_that_is_no_drift_is_a_row_with_a_change_set():
    write({"driftline.toml": CONFIG + 'record = "golden"\nignore = ["a.ini:s.ignored"]'})
    for folder in ("golden", "etc"):
        write({"a.ini": "[s]\nx = 1\nignored = 1\n"}, folder)
    run("scan")
    for folder in ("golden", "etc"):
        write({"a.ini": "[s]\nx = 2\nignored = 2\n"}, folder)
    assert run("scan").code == 0
    rows = sql("SELECT key, value, change_set FROM changes WHERE snapshot_id = 2 AND key LIKE '%:s.%' ORDER BY 1")
    assert [tuple(row.values()) for row in rows] == [("a.ini:s.ignored", "2", 1), ("a.ini:s.x", "2", 1)]


def test_a_text_has_lines_a_binary_has_checksums_and_a_new_file_is_one_row():
    start({"motd": "one\ntwo\n", "blob": b"\0\1", "old.ini": "[s]\nx = 1\n"})
    os.remove("etc/old.ini")
    os.symlink("motd", "etc/link")
    edit({"motd": "one\n2\n", "blob": b"\0\2", "new.ini": "[s]\nx = 1\ny = 2\n"})
    for listed in (changes(), net("--from", "1")):
        blob, *others = listed
        assert (blob[0], blob[1][:7], blob[2][:7]) == ("blob:@content", "sha256:", "sha256:")
        assert others == [("link", None, "link to motd"), ("motd:@content", "two", "2"), ("new.ini", None, "file"), ("old.ini", "file", None)]  # fmt: skip
    assert sql("SELECT diff FROM changes WHERE key = 'motd:@content' AND diff IS NOT NULL")[0]["diff"].endswith(
        "-two\n+2"
    )
    assert "+y = 2" in run("history").out
    assert changes("new.ini:s.y") == [("new.ini:s.y", None, "2")]
    assert "sha256" not in run("history", "motd").out + run("diff", "motd", "--from", "1").out


def test_a_file_that_does_not_parse_has_no_fields_and_loses_no_change():
    start({"a.json": '{"x": 1, "y": 1}'})
    broken = edit({"a.json": '{"x": 2, "y": 1'})
    edit({"a.json": '{"x": 2, "y": 1}'})
    assert state(broken) == {}
    assert state() == {"a.json:x": "2", "a.json:y": "1"}
    assert [change for change in changes() if "@" not in change[0]] == [("a.json:x", "1", "2")]
    assert [(each["key"], each["is_original"]) for each in ask("blame", "a.json").json][-2:] == [("a.json:x", False), ("a.json:y", True)]  # fmt: skip


def test_a_diff_nets_what_came_back_and_keeps_each_removed_line():
    lines = [f"HostKey /{name}\n" for name in "abcd"]
    start({"x/sshd_config": "".join(lines), "y/sshd_config": "".join(lines[:2]), "a.ini": "[s]\nx = 1\n"})
    edit(
        {
            "x/sshd_config": "".join(lines[1:]),
            "y/sshd_config": "".join(lines[::-1]),
            "a.ini": "[s]\nx = 2\n",
            "brief": "x\n",
        }
    )
    os.remove("etc/brief")
    edit({"x/sshd_config": "".join(lines[2:]), "y/sshd_config": "".join(lines[:2]), "a.ini": "[s]\nx = 1\n"})
    assert net("--from", "1") == [("x/sshd_config:HostKey[0]", value, None) for value in ("/a", "/b")]


def test_a_period_and_a_change_set_pick_their_changes():
    times = [start({"a.ini": "[s]\nx = 0\n"})] + [edit({"a.ini": f"[s]\nx = {n}\n"}) for n in (1, 2, 3)]
    expected = [("a.ini:s.x", "1", "2")]
    assert changes("--since", times[1], "--until", times[2]) == changes("--change-set", 2) == expected
    assert net("--from", times[1], "--to", times[2]) == net("--change-set", 2) == expected
    assert ask("activity", "--until", times[2]).json["change_sets"][0]["id"] == 2
    assert "no change set 9" in run("history", "--change-set", 9).err
    assert "before it starts" in run("history", "--since", times[2], "--until", times[1]).err


def test_a_report_ends_where_it_is_told_to():
    start({"a.ini": "[s]\nx = 0\n", "b.ini": "[s]\nx = 0\n"})
    drifted = edit({"a.ini": "[s]\nx = 1\n"})
    edit({"a.ini": "[s]\nx = 0\n", "b.ini": "[s]\nx = 1\n"})
    then, today = (ask("report", *until).json["episodes"] for until in (["--until", drifted], []))
    assert (then["opened"], then["reverted"], then["open"]) == (1, 0, 1)
    assert (today["opened"], today["reverted"], today["open"]) == (2, 1, 1)


def test_a_declared_field_is_one_row_with_the_value_in_force():
    write({"driftline.toml": CONFIG + 'record = "record.yaml"', "record.yaml": "ssh/sshd_config:\n  fields: {PermitRootLogin: 'no'}\n"})  # fmt: skip
    edit({"ssh/sshd_config": SSHD})
    edit({"ssh/sshd_config": SSHD.replace("no", "yes")})
    assert state() == {KEY: "yes", "ssh/sshd_config:Port": "22"}
    assert changes() == [(KEY, "no", "yes")]


def test_a_new_format_rule_gives_fields_to_a_file_that_has_not_changed():
    start({"settings": "[s]\nx = 1\n"})
    assert state() == {}
    write({"driftline.toml": CONFIG + '[[target.etc.rule]]\nmatch = "settings"\nformat = "ini"\n'})
    edit({})
    assert (state(), changes()) == ({"settings:s.x": "1"}, [])


def test_a_file_past_the_limits_has_its_changes_but_no_state(monkeypatch):
    monkeypatch.setattr(versions_of_text, "MAX_FIELDS", 3)
    monkeypatch.setattr(field_history, "MAX_PARSED_LENGTH", 100)
    many, long = "[s]\na = 1\nb = 1\nc = 1\nd = {}\n", "[s]\nd = {}\n" + "#\n" * 100
    start({"many.ini": many.format(1), "long.ini": long.format(1)})
    edit({"many.ini": many.format(2), "long.ini": long.format(2)})
    assert (state(), changes()) == ({}, [("long.ini:s.d", "1", "2"), ("many.ini:s.d", "1", "2")])


def close_the_file():
    os.chmod("etc/door.yaml", 0o600)


def add_a_rule():
    write({"driftline.toml": CONFIG + '[[target.etc.rule]]\nmatch = "door.yaml:knock"\nsensitive = true\n'})


@pytest.mark.parametrize("make_secret", [close_the_file, add_a_rule])
def test_a_late_secret_leaves_the_fields_and_the_diffs(make_secret):
    start({"door.yaml": "knock: CANARY0\nsize: 0\n"})
    for number in (1, 2):
        edit({"door.yaml": f"knock: CANARY{number}\nsize: {number}\n"})
    assert state()["door.yaml:knock"] == "CANARY2"
    make_secret()
    edit({})
    assert changes("door.yaml:knock")[1:] == [("door.yaml:knock", "(sensitive)", "(sensitive)")] * 2
    assert b"CANARY" not in stored_bytes(".driftline")


def test_a_secret_whose_sign_is_edited_away_is_in_no_row():
    start({"cron.d/job": "1 1 * * * root backup --password=CANARYzebra7 /srv\n"})
    edit({"cron.d/job": "1 1 * * * root backup CANARYzebra7 /srv\n"})
    assert "CANARY" not in str(sql("FROM changes")) + str(state()) + run("history").out + run("diff", "--from", 1).out


def test_keep_prunes_fields_and_diffs_but_not_the_state():
    start({"a.ini": "[s]\nx = first\ny = always\n"})
    for value in ("between", "last"):
        edit({"a.ini": f"[s]\nx = {value}\ny = always\n"})
    run("adopt", "a.ini")
    write({"driftline.toml": f'keep = "1ms"\n{CONFIG}'})
    edit({})
    assert state() == state(side="record") == {"a.ini:s.x": "last", "a.ini:s.y": "always"}
    assert sql("SELECT diff FROM changes WHERE diff IS NOT NULL OR value IN ('first', 'between')") == []


def test_reading_the_fields_goes_on_after_an_interruption(monkeypatch):
    monkeypatch.setattr(field_history, "_BATCH_SIZE", 3)
    save, calls = unparsed.save, []

    def fail_at_times(connection, parsed):
        save(connection, parsed)
        calls.append(parsed)
        if len(calls) % 3 == 0:
            raise OSError("the disk is full")

    monkeypatch.setattr(unparsed, "save", fail_at_times)
    files = {f"f{n}.ini": f"[s]\nx = {n}\n" for n in range(12)}
    start(files)
    while run("sql", "SELECT 1").code:
        assert len(calls) < 50
    assert len(calls) > 8
    assert state() == state(side="record") == {f"f{n}.ini:s.x": str(n) for n in range(12)}


@pytest.mark.parametrize("seed", range(2))
def test_random_edits_leave_each_state_as_it_was(seed):
    rng, files, expected = random.Random(seed), {}, {}
    start({"keep": "x\n"})
    for _ in range(10):
        for name in rng.sample(["a.ini", "b.ini", "d/c.ini"], 2):
            files[name] = {field: str(rng.randrange(3)) for field in rng.sample("wxyz", rng.randint(1, 4))}
            write({name: "[s]\n" + "".join(f"{field} = {value}\n" for field, value in files[name].items())}, "etc")
        if rng.random() < 0.3 and Path("etc/d").exists():
            shutil.rmtree("etc/d")
            del files["d/c.ini"]
        expected[edit({})] = {f"{name}:s.{field}": value for name in files for field, value in files[name].items()}
    assert {at: state(at) for at in expected} == expected
    replayed = sql(
        "SELECT key, arg_max_null(value, snapshot_id) AS last FROM changes WHERE key LIKE '%:s.%' GROUP BY 1"
    )
    assert {row["key"]: row["last"] for row in replayed if row["last"]} == state()


def test_a_file_that_breaks_vanishes_and_returns_has_only_its_true_changes():
    first = start({"a.yaml": "a: 1\nb: 1\n"})
    edit({"a.yaml": "a: 1\nb: 1\n[\n"})
    os.remove("etc/a.yaml")
    edit({})
    edit({"a.yaml": "a: 1\n"})
    assert [each for each in net("--from", first) if "@" not in each[0]] == [("a.yaml:b", "1", None)]


def test_diff_does_not_take_two_elements_of_a_list_for_one():
    first = start({"a.yaml": "l: [a, b, c, d]\n"})
    for elements in ("b, c, d", "c, d", "a, c, d"):
        edit({"a.yaml": f"l: [{elements}]\n"})
    assert net("--from", first) == [("a.yaml:l[0]", "b", None)]


def test_a_change_stays_in_the_history_when_its_file_is_closed_later():
    start({"hosts": "127.0.0.1 localhost\n"})
    edit({"hosts": "127.0.0.1 localhost\n10.0.0.1 db\n"})
    os.chmod("etc/hosts", 0o600)
    edit({})
    assert [key for key, _, _ in net("--change-set", 1)] == ["hosts:@content"]


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("j.json", '{"a": ["x", "--flag", "CANARYplain"]}', '{"a": ["x", "--password", "CANARYplain"]}'),
        ("u.csv", "name,note\nann,CANARYplain\n", "name,password\nann,CANARYplain\n"),
        ("a.ini", "pw0 = CANARYplain\nx = 1\n", "password = CANARYplain\nx = 1\n"),
    ],
)
def test_a_value_that_a_later_version_shows_to_be_secret_is_sealed_in_the_earlier_ones(name, before, after):
    first = start({name: before})
    edit({name: after})
    asked = [("history", name), ("show", name, "--at", first), ("diff", "--from", first)]
    assert [each for each in asked if "CANARY" in ask(*each).out] == []
    assert b"CANARY" not in stored_bytes(".driftline")


def test_activity_has_a_change_set_that_began_before_the_period_and_went_on_in_it():
    start({"a": "1\n"})
    scan = shlex.join([*COMMAND, "scan"])
    script = f"echo 2 > etc/a; {scan}; date -u +%FT%T.%6NZ > middle; echo 1 > etc/b"
    run("deploy", "--reason", "long", "--", "sh", "-c", script)
    found = ask("activity", "--since", Path("middle").read_text().strip()).json["change_sets"]
    assert [each["reason"] for each in found] == ["long"]


def test_a_renamed_secret_stays_sealed_once_its_name_is_back():
    start({"u.csv": "user,note\nbob,CANARY!\n"})
    edit({"u.csv": "user,password\nbob,CANARY!\n"})
    assert run("apply", "--yes").code == 0
    assert Path("etc/u.csv").read_text() == "user,note\nbob,CANARY!\n"
    edit({"u.csv": "user,note\nbob,CANARY!\nal,hello\n"})
    assert changes("u.csv")[-1] == ("u.csv:@content", "", "al,hello")
    shutil.rmtree(".driftline/backups")  # They hold what an apply overwrote, as it was.
    assert b"CANARY" not in stored_bytes(".driftline")


def test_a_secret_that_merely_equals_an_earlier_value_hides_nothing_else():
    text = "user=postgres\ndir=/var/lib/postgres/16\n"
    start({"o.conf": text})
    for password in ("postgres", "other-one"):
        edit({"o.conf": f"user=app\ndir=/srv/db\npassword={password}\n"})
    run("apply", "--yes", "--prune")
    assert Path("etc/o.conf").read_text() == text
