"""Deploys and trusted programs: what they write alerts nobody, and nothing else hides among it."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.attribution import attributing, change_sets, logged_in, needs_root
from tests.support.commands import COMMAND, GOLDEN, ask, run, sql
from tests.support.etc import TEXTS
from tests.support.files import write
from tests.support.network import Receiver
from tests.support.programs import program

pytestmark = [needs_root, pytest.mark.slow]

CONFIG = '[target.etc]\nactual = "etc"\n'
DEPLOY = [*COMMAND, "deploy", "--reason", "CHG-1", "--"]
WORKERS = "sed -i 's/workers = 4/workers = 8/' etc/app/app.conf"


@pytest.fixture
def baseline(etc):
    write({"driftline.toml": CONFIG})
    run("baseline")


@contextmanager
def paused(daemon, prefix, before, after="true"):
    """Run a script that waits in its middle, until the block ends. The daemon has seen its first half by then."""
    script = f"{before}; echo; read line; {after}"
    with subprocess.Popen([*prefix, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        daemon.wait(lambda: run("scan") and any(each["keys"] for each in change_sets()))
        yield process


def test_a_baseline_moves_with_a_deploy_field_by_field(baseline, watch):
    daemon = attributing(watch)
    logged_in("sed", "-i", "s/info/debug/", "etc/app/app.conf")
    logged_in("sed", "-i", "s/managed/mine/", "etc/motd")
    earlier = set(daemon.expect({"app/app.conf:app.log_level", "motd:@content"}))
    first = (
        f"{WORKERS}; echo more >> etc/motd; mkdir -p etc/new/d; echo 1 > etc/new/d/a; echo 1 > etc/new/b; rm etc/fstab"
    )
    with paused(daemon, [*DEPLOY, "sh"], first, "chmod 600 etc/hosts") as deploy:
        assert set(ask("status").findings) == earlier
        logged_in("sed", "-i", "s/db.internal/elsewhere/", "etc/app/app.conf")
        logged_in("chmod", "4755", "etc/new/b")
        meanwhile = {"app/app.conf:database.host", "new/b"}
        daemon.expect(earlier | meanwhile)
    assert (deploy.returncode, set(ask("status").findings), set(ask("check").findings)) == (
        0,
        *[earlier | {"app/app.conf:database.host", "new/b:@mode"}] * 2,
    )
    assert {row["key"] for row in sql("FROM drift_episodes")} == earlier | meanwhile | {"new/b:@mode"}
    (expected,) = (each for each in change_sets() if each["expected"])
    assert (expected["reason"], {"app/app.conf:app.workers", "fstab", "hosts:@mode"} <= set(expected["keys"])) == (
        "CHG-1",
        True,
    )
    assert sql("SELECT detail FROM audit_events WHERE event = 'deploy'") == [{"detail": "CHG-1"}]
    assert 0.5 < ask("report").json["expected"]["share"] < 1
    run("apply", "--yes", "app/app.conf")
    assert Path("etc/app/app.conf").read_text() == TEXTS["app/app.conf"].replace("4", "8")


@pytest.mark.parametrize("ending", ["fails", "is killed", "is interrupted", "outlives the daemon"])
def test_a_deploy_that_does_not_end_well_leaves_its_changes_visible(baseline, watch, ending):
    daemon = attributing(watch)
    with paused(daemon, [*DEPLOY, "sh"], WORKERS, "false" if ending == "fails" else "true") as deploy:
        assert ask("status").findings == {}
        if ending == "outlives the daemon":
            daemon.stop(signal.SIGKILL)
            daemon = attributing(watch)
        elif ending != "fails":
            deploy.send_signal(signal.SIGKILL if ending == "is killed" else signal.SIGTERM)
            deploy.wait()
    daemon.expect({"app/app.conf:app.workers"})
    logged_in("rm", "etc/motd")
    daemon.expect({"app/app.conf:app.workers", "motd"})
    assert not any(each["expected"] for each in change_sets())


@pytest.mark.parametrize("attribution", ["true", "false"])
def test_a_written_record_is_not_edited_and_alerts_and_corrections_wait(watch, attribution):
    write({"golden/a": "1\n", "golden/b": "1\n", "actual/a": "1\n", "actual/b": "1\n"})
    write({"driftline.toml": f'attribution = {attribution}\n{GOLDEN}policy = "correct"\ngrace = "10ms"\n'})
    daemon = attributing(watch) if attribution == "true" else watch()
    with paused(daemon, [*DEPLOY, "sh"], "echo 2 > actual/a; echo 2 > actual/b", "echo 2 > golden/a"):
        assert (sql("FROM drift_episodes"), Path("actual/b").read_text()) == ([], "2\n")
    daemon.wait(lambda: sql("SELECT key, corrected FROM drift_episodes") == [{"key": "b:@content", "corrected": True}])
    assert [Path(name).read_text() for name in ("actual/a", "actual/b", "golden/b")] == ["2\n", "1\n", "1\n"]


@pytest.fixture
def trusted(baseline, workdir):
    shutil.copy(program("dash"), "manager")
    write({"driftline.toml": f'{CONFIG}trust = ["{workdir}/manager"]\n'})
    return ["./manager"]


def test_a_trusted_program_needs_no_wrapper_and_only_the_edit_beside_it_is_sent(trusted, watch):
    with Receiver() as receiver:
        write(
            {
                "driftline.toml": f'[webhook.w]\nurl = "{receiver.url}"\nbatch = "100ms"\n'
                + Path("driftline.toml").read_text()
            }
        )
        daemon = attributing(watch)
        with paused(daemon, trusted, WORKERS, "mkdir etc/p.new; echo 1 > etc/p.new/a; mv etc/p.new etc/p"):
            logged_in("cp", "etc/sudoers", "etc/sudoers.planted")
        daemon.wait(lambda: set(ask("check").findings) == {"sudoers.planted"} and receiver.events)
    assert (receiver.events, len(sql("FROM drift_episodes"))) == ([("drift.detected", "sudoers.planted")], 1)


@pytest.mark.parametrize("spoil", ["chown 4242 manager", "chmod g+w manager"])
def test_a_program_that_others_could_change_is_not_trusted(trusted, watch, spoil):
    subprocess.run(spoil.split(), check=True)
    daemon = attributing(watch)
    logged_in(*trusted, "-c", f"{WORKERS}; true")
    daemon.expect({"app/app.conf:app.workers"})


def test_a_trusted_program_is_not_trusted_when_another_user_runs_it(trusted, watch):
    os.chmod("etc/motd", 0o666)
    run("baseline")
    daemon = attributing(watch)
    subprocess.run([*trusted, "-c", "echo mine > etc/motd; sleep 0.1"], user=4242, check=True)
    assert daemon.expect({"motd:@content"})["motd:@content"]["changed_by"]["user"] == "4242"


def test_a_service_that_a_trusted_program_started_is_on_its_own(trusted, watch):
    daemon = attributing(watch)
    os.mkfifo("gate")
    logged_in(*trusted, "-c", f"sh -c 'read line < gate; rm etc/motd' & {WORKERS}; true")
    daemon.wait(lambda: any(each["expected"] for each in change_sets()))
    Path("gate").write_text("\n")
    daemon.expect({"motd"})


def test_a_real_ansible_run_under_deploy_leaves_only_the_planted_file(baseline, watch, workdir):
    tasks = [
        {"copy": {"dest": f"{workdir}/etc/app/new.conf", "content": "a = 1\n", "mode": "0644"}},
        {"lineinfile": {"path": f"{workdir}/etc/ssh/sshd_config", "line": "UseDNS no"}},
        {"shell": f"echo > {workdir}/half; read line < {workdir}/gate"},
        {"file": {"path": f"{workdir}/etc/motd", "state": "absent"}},
    ]
    write(
        {
            "play.json": json.dumps(
                [{"hosts": "localhost", "connection": "local", "gather_facts": False, "tasks": tasks}]
            )
        }
    )
    os.mkfifo("gate")
    with Receiver() as receiver:
        write({"driftline.toml": f'[webhook.w]\nurl = "{receiver.url}"\n{CONFIG}'})
        daemon = attributing(watch)
        home = {"ANSIBLE_HOME": str(workdir / "home"), "ANSIBLE_REMOTE_TMP": str(workdir / "home"), "LC_ALL": "C.UTF-8"}
        with subprocess.Popen(
            [*DEPLOY, program("ansible-playbook"), "play.json"], stdin=subprocess.DEVNULL, env=os.environ | home
        ) as deploy:
            daemon.wait(lambda: os.path.exists("half"), timeout=60)
            logged_in("cp", "etc/sudoers", "etc/planted")
            Path("gate").write_text("\n")
        assert (deploy.returncode, daemon.expect({"planted"})["planted"]["changed_by"]["program"][-3:]) == (0, "/cp")
        daemon.wait(lambda: receiver.events)
    assert (receiver.events, set(ask("check").findings)) == ([("drift.detected", "planted")], {"planted"})


def test_a_file_that_was_missing_and_that_a_deploy_makes_anew_is_the_deploys(baseline, watch):
    daemon = attributing(watch)
    logged_in("rm", "etc/motd")
    daemon.expect({"motd"})
    logged_in(*DEPLOY, "sh", "-c", "echo new > etc/motd")
    assert (ask("status").findings, run("check").code) == ({}, 0)
