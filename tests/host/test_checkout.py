"""A git checkout as the record, and a record that a command renders."""

import json
import os
import shlex
import stat
import subprocess
from pathlib import Path

import pytest

from tests.support.commands import ask, run
from tests.support.files import stored_bytes, write
from tests.support.programs import program

CONFIG = '[target.t]\nrecord = "repo"\ncheckout = true\nactual = "etc"\n'


def git(*arguments, folder="repo"):
    subprocess.run(
        [program("git"), "-C", folder, "-c", "user.name=t", "-c", "user.email=", *arguments],
        check=True,
        capture_output=True,
    )


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


@pytest.fixture
def one_file(etc):
    write(
        {
            "repo/app/app.conf": (etc / "app/app.conf").read_text(),
            "repo/.gitignore": "x\n",
            "repo/notes": "",
            "driftline.toml": CONFIG,
        }
    )
    git("init")
    git("add", "app", ".gitignore")


def test_only_tracked_paths_and_the_executable_bit_count(one_file):
    os.chmod("etc/app/app.conf", 0o664)
    os.chmod("etc/app", 0o775)
    assert ask("check").code == 0
    os.chmod("etc/app/app.conf", 0o775)
    assert ask("check").values == {"app/app.conf:@mode": ("-x", "0775")}
    assert run("apply", "--yes", "--prune").code == 0
    assert mode("etc/app/app.conf") == 0o664
    assert os.path.exists("etc/motd")
    os.chmod("etc/app/app.conf", 0o775)
    assert run("adopt", "**").code == 0
    assert mode("repo/app/app.conf") & stat.S_IXUSR


@pytest.mark.slow
def test_the_daemon_follows_what_git_tracks(one_file, watch):
    daemon = watch()
    write({"repo/motd": "Other\n", "etc/hosts": "", "etc/app/app.conf": "[app]\nworkers = 4\nlog_level = info\n"})
    daemon.expect({"app/app.conf:database.host"})
    git("add", "motd")
    daemon.expect({"app/app.conf:database.host", "motd:@content"})
    git("rm", "--cached", "-r", "app")
    daemon.expect({"motd:@content"})


@pytest.fixture
def cloned(etc):
    os.makedirs("etc/it's empty")
    os.chmod("etc/app", 0o750)
    write({"app/plain": "CANARY\n", ".etckeeper": ""}, etc)
    paths = [path for path in sorted(etc.rglob("*")) if not path.is_symlink()]
    owners = (f"maybe chown {os.geteuid()} {{0}}\nmaybe chgrp '{etc.group()}' {{0}}\n") if os.geteuid() else ""
    lines = [
        (owners + "maybe chmod {1:04o} {0}\n").format(shlex.quote(f"./{p.relative_to(etc)}"), mode(p)) for p in paths
    ]
    write({".etckeeper": "# Generated.\n\nmkdir -p './it'\"'\"'s empty'\n" + "".join(lines)}, etc)
    for arguments in (["init"], ["add", "-A"], ["commit", "-mall"], ["clone", ".", "../repo"]):
        git(*arguments, folder="etc")
    write({"driftline.toml": CONFIG})


def test_a_fresh_clone_is_clean_and_etckeeper_gives_modes_and_owners(cloned):
    assert ask("check").values == {}
    os.chmod("etc/sudoers", 0o600)
    os.rmdir("etc/it's empty")
    os.remove("etc/app/plain")
    ran = ask("scan")
    assert ran.values == {
        "sudoers:@mode": ("0640", "0600"),
        "it's empty": ("directory", None),
        "app/plain": ("file", None),
    }
    assert b"CANARY" not in ran.out.encode() + stored_bytes(".driftline")
    assert ".etckeeper" in ask("adopt", "sudoers").held["sudoers:@mode"]
    assert run("apply", "--yes", "--force").code == 0
    assert ask("check").values == {}


@pytest.mark.parametrize(
    ("record", "cause"),
    [("plain", "cannot be read as a git checkout"), ("etc", "the watched folder itself"), ("empty", "tracks nothing")],
)
def test_what_is_no_checkout_to_compare_with_is_an_error(cloned, record, cause, monkeypatch):
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", os.getcwd())
    write({"plain/motd": "", "empty/motd": ""})
    git("init", folder="empty")
    ran = run("check", "--record", record, "--checkout", "--actual", "etc")
    assert ran.code == 2
    assert cause in ran.err


def manifest(value):
    return json.dumps(
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "namespace": "n"}, "data": {"k": value}}
    )


def test_a_command_renders_the_record_and_its_failure_keeps_the_last_one(watch):
    target = (
        '[target.k]\nactual = "dump.json"\nrecord_command = ["sh", "-c", "cat rendered # CANARY"]\nevery = "100ms"\n'
    )
    write({"rendered": manifest("1"), "dump.json": manifest("2"), "driftline.toml": target})
    assert list(ask("check").values.values()) == [("1", "2")]
    assert "record" in run("baseline", "--target", "k").err
    daemon = watch()
    (key,) = ask("status").findings
    os.remove("rendered")
    daemon.wait(lambda: "cannot be rendered: sh exited with status 1" in run("status").err)
    assert list(ask("status").findings) == [key]
    write({"next": manifest("2")})
    Path("next").rename("rendered")
    daemon.expect(set())
    assert b"CANARY" not in stored_bytes(".driftline")
