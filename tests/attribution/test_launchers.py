"""Real programs that detach, under a real deploy: a service is on its own, and a playbook's task is not."""

import json
import os
import subprocess

import pytest

from tests.support.attribution import attributing, needs_root
from tests.support.commands import COMMAND, ask, run
from tests.support.files import write
from tests.support.programs import program

pytestmark = needs_root

DEPLOY = [*COMMAND, "deploy", "--reason", "CHG-1", "--"]


@pytest.fixture
def daemon(watch):
    write({"etc/a": "1\n", "etc/b": "1\n", "driftline.toml": '[target.etc]\nactual = "etc"\n'})
    run("baseline")
    return attributing(watch)


def test_the_job_of_a_cron_that_a_deploy_has_started_is_drift(daemon, workdir):
    write({"crontab": f'MAILTO=""\n@reboot root cd {workdir}; rm etc/a; echo > done\n'})
    os.chmod("crontab", 0o644)
    os.mkfifo("done")
    script = f"""set -e
        for folder in /run /etc/cron.d /var/spool/cron; do mount -t tmpfs none $folder; done
        mount --bind crontab /etc/crontab
        {program("cron")}
        trap 'kill $(cat /run/crond.pid)' EXIT
        timeout 30 cat done
        rm etc/b
    """
    subprocess.run([*DEPLOY, "unshare", "--mount", "sh", "-c", script], check=True)
    daemon.expect({"a"})
    assert set(ask("check").findings) == {"a"}


@pytest.mark.slow
def test_an_async_task_of_a_playbook_is_the_deploys(daemon, workdir):
    task = {"shell": f"sleep 0.5; echo 2 > {workdir}/etc/a; sleep 0.2", "async": 60, "poll": 1}
    play = {"hosts": "localhost", "connection": "local", "gather_facts": False, "tasks": [task]}
    write({"play.json": json.dumps([play])})
    home = dict.fromkeys(("ANSIBLE_HOME", "ANSIBLE_REMOTE_TMP", "ANSIBLE_ASYNC_DIR"), str(workdir / "home"))
    subprocess.run(
        [*DEPLOY, program("ansible-playbook"), "play.json"],
        stdin=subprocess.DEVNULL,
        env=os.environ | home | {"LC_ALL": "C.UTF-8"},
        check=True,
    )
    assert (workdir / "etc/a").read_text() == "2\n"
    assert ask("check").findings == {}
