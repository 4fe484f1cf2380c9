"""The files layout: baselines, golden directories and declarations."""

import os
import pwd
import random
import shutil
from pathlib import Path

import pytest

from driftline.schemas.keys import parse_path
from driftline.system.decoding import file_text
from tests.support.commands import TREES, ask, run, spawn, sql
from tests.support.faults import in_namespace
from tests.support.files import stored_bytes, write


def test_the_six_drifts_of_two_hosts(hosts):
    for command in ("check", "scan"):
        ran = ask(command, "--layout", "files", "--record", "golden", "--actual", "servers")
        assert ran.kinds == {
            "node2/etc/app/app.conf:app.debug": "manual_change",
            "node2/var/lib/app:@mode": "manual_change",
            "node1/etc/motd": "missing_item",
            "node2/etc/app/db.env:DB_PASSWORD": "manual_change",
            "node1/etc/cron.d/unmanaged": "out_of_record",
            "node1/etc/ssh/sshd_config.d/00-temp.conf": "out_of_record",
        }
        assert "CANARY" not in ran.out + ran.err
    assert b"CANARY" not in stored_bytes(".driftline")


def test_a_baseline_sees_each_attribute():
    write({"notes": "one\ntwo\n", "blob": b"\0\1", "dir/file": "x", "swapped": "x"}, "actual")
    Path("actual/link").symlink_to("notes")
    os.mkfifo("actual/pipe")
    assert run("baseline", "actual").code == 0
    assert ask("check").kinds == {}
    write({"notes": "one\n2\n", "blob": b"\0\2"}, "actual")
    Path("actual/dir").chmod(0o775)
    Path("actual").chmod(0o777)
    for name in ("link", "swapped"):
        Path("actual", name).unlink()
        Path("actual", name).symlink_to("/dev/zero")
    ran = ask("scan")
    assert set(ran.kinds) == {"notes:@content", "blob:@content", "dir:@mode", ".:@mode", "link:@link", "swapped:@type"}
    assert ran.values["link:@link"] == ("notes", "/dev/zero")
    assert ran.findings["notes:@content"]["diff"].endswith(" one\n-two\n+2")
    assert ran.findings["blob:@content"]["diff"] is None
    assert ask("check").values == ran.values
    assert run("baseline").code == 0
    assert {row["resolution"] for row in sql("FROM drift_episodes")} == {"adopted"}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_a_baseline_compares_owners_and_a_golden_directory_does_not():
    write({"golden/a": "x", "actual/a": "x"})
    run("baseline", "actual")
    os.chown("actual/a", 54321, 54321)
    assert ask("check").values == {"a:@owner": ("root", "54321"), "a:@group": ("root", "54321")}
    assert run("check", *TREES).code == 0


def test_a_link_to_a_folder_is_not_entered():
    write({"outside/secret": "x", "golden/a": "1", "actual/a": "1"})
    Path("actual/out").symlink_to("../outside")
    assert ask("check", *TREES).values == {"out": (None, "link to ../outside")}


def test_the_state_directory_is_private_and_never_scanned():
    write({"actual/a": "1"})
    state = ("--state-dir", "actual/state")
    assert run("baseline", "actual", *state).code == 0
    assert ask("scan", *state, "--no-default-ignores").kinds == {}
    assert Path("actual/state").stat().st_mode & 0o777 == 0o700
    assert Path("actual/state/digest.key").stat().st_mode & 0o777 == 0o600
    assert sql("SELECT DISTINCT resource FROM current_state ORDER BY 1", *state) == [
        {"resource": "."},
        {"resource": "a"},
    ]


def test_a_folder_in_other_use_is_not_taken_as_the_state_directory():
    write({"actual/a": "1"})
    assert "a folder of its own" in run("baseline", "actual", "--state-dir", ".").err


def test_a_mistyped_baseline_loses_nothing():
    write({"actual/a": "1"})
    run("baseline", "actual")
    assert run("baseline", "actaul").code == 2
    assert ask("scan").json["status"] == "clean"


def test_the_mode_of_an_unreadable_file_is_seen_and_its_content_is_blind():
    write({"actual/a": "1"})
    run("baseline", "actual")
    Path("actual/a").chmod(0)
    ran = spawn("scan", "--format", "json")
    assert (ran.code, ran.kinds, ran.target["blind_spots"][0]["scope"]) == (2, {"a:@mode": "manual_change"}, "a")
    Path("actual/a").chmod(0o644)
    assert ask("scan").json["status"] == "clean"


def test_what_the_baseline_could_not_read_stays_blind_until_it_is_ignored():
    write({"actual/closed/a": "1"})
    Path("actual/closed").chmod(0o100)
    assert spawn("baseline", "actual").code == 2
    Path("actual/closed").chmod(0o700)
    ran = ask("check")
    assert (ran.code, set(ran.kinds)) == (2, {"closed:@mode"})
    assert run("check", "--ignore", "closed").code == 0


def test_declarations_compare_only_what_they_name():
    user = pwd.getpwuid(os.getuid()).pw_name
    write({"srv/www/index": "x", "etc/motd": "hi\n", "etc/rhosts": "+", "etc/other": "1"}, "actual")
    write({"actual/etc/sshd_config": "Port 22\nPermitRootLogin yes\n"})
    record = f"""
    srv/www: {{type: directory, owner: {user}, mode: 0750}}
    /etc/motd: {{content: "hello\\n", owner: {os.getuid()}}}
    etc/rhosts: {{type: absent}}
    etc/gone: {{mode: 644}}
    etc/sshd_config: {{fields: {{PermitRootLogin: no}}}}
    """
    write({"record.yaml": record})
    ran = ask("check", "--record", "record.yaml", "--actual", "actual")
    assert ran.findings["etc/motd:@content"]["diff"].endswith("-hello\n+hi")
    assert {key: value for key, value in ran.values.items() if "motd" not in key} == {
        "srv/www:@mode": ("0750", "0755"),
        "etc/rhosts": ("absent", "file"),
        "etc/gone": ("present", None),
        "etc/sshd_config:PermitRootLogin": ("no", "yes"),
    }


def test_the_linux_preset_gives_the_wanted_line():
    files = {"ssh/sshd_config": "PermitRootLogin no\n", "passwd": "", "group": "", "ld.so.cache": "1", "hosts": "a"}
    write(files, "etc")
    assert "--preset linux" in run("init", "etc").err
    run("init", "etc", "--target", "web1", "--preset", "linux", "--force")
    run("baseline")
    write({"ssh/sshd_config": "PermitRootLogin yes\n", "ld.so.cache": "2", "sudoers.d/x": "", "hosts": "b"}, "etc")
    ran = ask("scan")
    assert {key: finding["severity"] for key, finding in ran.findings.items()} == {
        "ssh/sshd_config:PermitRootLogin": "critical",
        "sudoers.d": "critical",
        "sudoers.d/x": "critical",
        "hosts:@content": "warning",
    }
    assert ran.target["warnings"] == []
    assert " ".join(run("status").out.split()).count("critical web1 ssh/sshd_config:PermitRootLogin no -> yes") == 1


@pytest.mark.parametrize("record", ["baseline", "golden"])
@pytest.mark.parametrize("seed", [1, 2])
def test_every_one_line_mutation_of_an_etc_is_reported(etc, record, seed):
    arguments = ["--record", shutil.copytree(etc, "golden", symlinks=True), "--actual", "etc"] * (record == "golden")
    if record == "baseline":
        assert run("baseline", "etc").code == 0
    assert (ask("check", *arguments).code, ask("check", *arguments).kinds) == (0, {})
    rng, mutated = random.Random(seed), set()
    for path in sorted(etc.rglob("*")):
        if path.is_symlink() or not path.is_file() or not file_text(path.read_bytes()) or path.name.endswith("~"):
            continue
        lines = path.read_bytes().split(b"\n")
        at = rng.randrange(len(lines))
        lines[at : at + 1] = rng.choice([[lines[at] + b"9"], [b"zz=1", lines[at]], [] if lines[at] else [b"z"]])
        path.chmod((mode := path.stat().st_mode) | 0o200)
        path.write_bytes(b"\n".join(lines))
        path.chmod(mode)
        mutated.add(str(path.relative_to(etc)))
    reported = {finding["resource"] for finding in ask("check", *arguments).findings.values()}
    assert len(mutated) > 20
    assert {name for name in mutated if ".git/" not in name and not set(name) & set(':*"[\\=#')} <= reported


def test_a_dotted_field_may_be_declared_flat_under_a_format_rule():
    rule = '[[target.t.rule]]\nmatch = "kernel.tune"\nformat = "sysctl"'
    write({"driftline.toml": f'[target.t]\nactual = "etc"\nrecord = "r.yaml"\n{rule}'})
    write(
        {"r.yaml": "kernel.tune:\n  fields: {net.ipv4.ip_forward: 0}\n", "etc/kernel.tune": "net.ipv4.ip_forward = 0\n"}
    )
    assert ask("check").findings == {}
    write({"etc/kernel.tune": "net.ipv4.ip_forward = 1\n"})
    assert ask("check").values == {"kernel.tune:net.ipv4.ip_forward": ("0", "1")}
    assert run("apply", "--yes").code == 0
    assert Path("etc/kernel.tune").read_text() == "net.ipv4.ip_forward = 0\n"


@pytest.mark.parametrize("record", [None, "a: {owner: 0}"])
def test_the_daemon_follows_a_renamed_user(watch, record):
    """The daemon has a mount namespace of its own, with the test's file in place of /etc/passwd."""
    write({"passwd": "first:x:0:0::/:/bin/sh\n", "actual/a": "1", "r.yaml": record or ""})
    write({"driftline.toml": '[target.t]\nactual = "actual"\n' + ('record = "r.yaml"' if record else "")})
    watch(prefix=in_namespace("mount --bind passwd /etc/passwd"))
    run("scan" if record else "baseline")
    write({"passwd": "second:x:0:0::/:/bin/sh\n"})
    assert ask("scan").values == ({} if record else dict.fromkeys([".:@owner", "a:@owner"], ("first", "second")))
    assert sql("SELECT value FROM current_state WHERE key = 'a:@owner'") == [{"value": "second"}]


@pytest.mark.parametrize("name", ["default~", "default.dpkg-old", "#default#"])
def test_a_backup_is_live_config_in_a_folder_that_is_read_whole(etc, name):
    run("baseline", "etc", "--preset", "linux")
    write(
        {f"nginx/sites-{kind}/{each}": "x" for kind in ("enabled", "available") for each in (name, ".default.swp")}, etc
    )
    assert list(map(parse_path, ask("check").findings)) == [("nginx", "sites-enabled", name)]
    assert (run("apply", "--yes", "--prune").code, (etc / "nginx/sites-enabled" / name).exists()) == (0, False)


@pytest.mark.parametrize("first", [["baseline"], ["scan", "--record", "golden", "--actual"]])
def test_a_folder_that_must_stay_empty_can_be_watched(watch, first):
    os.mkdir("actual")
    os.mkdir("golden")
    assert run(*first, "actual", "--allow-empty").code == 0
    daemon = watch()
    write({"actual/job": "x"})
    daemon.expect({"job": "out_of_record"})
    os.unlink("actual/job")
    daemon.expect(set())
