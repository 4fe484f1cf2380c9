"""Only the daemon's own config changes what it watches, and a reload takes effect whole or not at all."""

import json
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.commands import ask, run, sql
from tests.support.files import write
from tests.support.network import http

TREE = '[target.t]\nactual = "t"\nlayout = "files"\n'
OPENED = {"ssh/sshd_config:PermitRootLogin"}


@pytest.fixture(autouse=True)
def tree():
    write({"t/ssh/sshd_config": "PermitRootLogin no\n", "t/motd": "hello\n", "driftline.toml": TREE})
    run("baseline")


def open_root_login():
    write({"t/ssh/sshd_config": "PermitRootLogin yes\n"})


def reload(daemon, config, outcome="reloaded: "):
    before = daemon.log.count(outcome)
    write({"driftline.toml": config})
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait(lambda: daemon.log.count(outcome) > before)


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        ["scan", "--ignore", "ssh/**"],
        ["scan", "--target", "t", "--actual", "other"],
        ["baseline", "--ignore", "ssh/**"],
        ["apply", "--yes", "--ignore", "ssh/**"],
        ["adopt", "motd", "--ignore", "ssh/**"],
        ["ack", "motd", "--reason", "r", "--ignore", "ssh/**"],
    ],
)
def test_flags_do_not_redefine_a_watched_target(watch, command):
    write({"other/a": "1\n"})
    daemon = watch()
    refused = run(*command)
    assert refused.code == 2
    assert "under its own config" in refused.out + refused.err
    open_root_login()
    daemon.expect(OPENED)


@pytest.mark.parametrize("command", [["scan"], ["baseline"], ["apply", "--yes"], ["adopt", "motd"]])
def test_without_a_daemon_a_flag_ends_no_episode_of_the_config(command):
    open_root_login()
    run("ack", "ssh/**", "--reason", "r")
    assert run(*command, "--ignore", "ssh/**").code == 2
    assert [finding["acknowledged"] for finding in ask("status").findings.values()] == [True]


@pytest.mark.parametrize("has_daemon", [True, False])
@pytest.mark.parametrize("typo", ['layout = "file"', "layout = files"])
def test_a_typo_in_the_config_stops_no_deploy(watch, has_daemon, typo):
    config = f'state_dir = "state"\n{TREE}'
    write({"driftline.toml": config})
    run("baseline")
    if has_daemon:
        watch()
    write({"driftline.toml": f'{config}[target.other]\nactual = "t"\n{typo}\n'})
    deploy = run("deploy", "--reason", "CHG-1", "--", "touch", "t/ran")
    assert deploy.code == 0
    assert "the config is broken" in deploy.err
    assert "t: change set" in deploy.err


def test_a_reload_says_which_settings_need_a_restart(watch):
    daemon = watch()
    reload(daemon, f'state_dir = "elsewhere"\n{TREE}')
    assert "restart the daemon to use the new `state_dir`" in daemon.log


def test_an_edit_of_the_config_waits_for_the_reload(watch):
    daemon = watch()
    open_root_login()
    write({"driftline.toml": f'{TREE}ignore = ["ssh/**"]\n'})
    scan = ask("scan")
    assert set(scan.findings) == OPENED
    assert "reload" in scan.err
    assert run("apply", "--yes").code == 2
    assert Path("t/ssh/sshd_config").read_text() == "PermitRootLogin yes\n"
    reload(daemon, f'{TREE}ignore = ["ssh/**"]\n')
    daemon.expect(set())


def test_another_config_retires_no_target_and_sets_no_retention(watch):
    write({"u/a": "1\n"})
    daemon = watch()
    write({"driftline.toml": 'keep = "1s"\n[target.u]\nactual = "u"\n'})
    assert run("baseline").code == 0
    assert "keep" not in json.loads(Path(".driftline/targets.json").read_text())
    open_root_login()
    daemon.wait(lambda: set(ask("status", "--target", "t").findings) == OPENED)
    assert 'target="u"' not in http(f"{daemon.url}/metrics")[1]
    reload(daemon, f'{TREE}[target.u]\nactual = "u"\n')
    daemon.wait(lambda: 'target="u"' in http(f"{daemon.url}/metrics")[1])


@pytest.mark.parametrize(
    "fault",
    [
        f'{TREE}[webhook.w]\nurl_env = "NOT_SET_ANYWHERE"\n',
        TREE.replace("files", "attributes"),
        f'{TREE}record = "no-clone"\ncheckout = true\n',
    ],
)
def test_a_refused_reload_changes_nothing(watch, fault):
    write({"token": "a-long-enough-token-for-the-page\n", "driftline.toml": f'token_file = "token"\n{TREE}'})
    daemon = watch()
    reload(daemon, fault, "not reloaded")
    assert http(f"{daemon.url}/")[0] == 401
    open_root_login()
    daemon.expect(OPENED)


@pytest.mark.parametrize("by", ["scan", "start", "reload"])
def test_a_checkout_whose_clone_is_gone_can_leave_the_config(watch, by):
    write({"clone/motd": "other\n"})
    commit = "git init -q && git add . && git -c user.name=n -c user.email=n@example.com commit -qm first"
    subprocess.run(commit, shell=True, cwd="clone", check=True)
    write({"driftline.toml": f'{TREE}[target.g]\nactual = "t"\nrecord = "clone"\ncheckout = true\n'})
    assert "motd:@content" in ask("scan", "--target", "g").findings
    daemon = watch() if by == "reload" else None
    shutil.rmtree("clone")
    if daemon:
        reload(daemon, TREE)
    write({"driftline.toml": TREE})
    if by == "start":
        watch()
    assert run("scan").code == 0
    assert sql("SELECT DISTINCT resolution FROM drift_episodes") == [{"resolution": "unmanaged"}]


@pytest.mark.parametrize("has_daemon", [False, True])
def test_a_broken_target_stops_no_deploy(watch, has_daemon):
    write({"driftline.toml": f'{TREE}[target.broken]\nactual = "t"\nrecord = "not-there"\n'})
    if has_daemon:
        watch()
    deploy = run("deploy", "--reason", "CHG-1", "--", "touch", "ran")
    assert deploy.code == 0
    assert Path("ran").exists()
    assert "broken: " in deploy.err
