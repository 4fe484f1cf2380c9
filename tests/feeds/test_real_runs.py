"""Runs of Ansible that did not look at all that they seem to have."""

import gzip
import json
import os
import subprocess

import pytest

from tests.support.commands import ask, run
from tests.support.files import CASES, write
from tests.support.programs import program

RUNS = CASES / "hosts/runs"


def test_a_host_under_ignore_unreachable_is_blind_and_closes_nothing():
    before = ask("ingest", RUNS / "unreachable-1.json.gz").kinds
    ran = ask("ingest", RUNS / "unreachable-2.json.gz")
    assert (ran.code, ran.kinds, len(before)) == (2, before, 3)


@pytest.mark.parametrize("shift", [0, 7])
def test_tags_close_nothing_of_another_task_of_the_same_name(shift):
    before = ask("ingest", RUNS / "twins-1.json.gz").kinds
    write(
        {
            "run.json": gzip.decompress((RUNS / "twins-2.json.gz").read_bytes()).replace(
                b"yml:5", b"yml:%d" % (5 + shift)
            )
        }
    )
    assert ask("ingest", "run.json").kinds == before == {"a/user:@result": "manual_change"}


def test_a_rescued_failure_is_not_clean():
    ran = ask("check", "--actual", RUNS / "rescued.json.gz")
    assert ran.code == 2
    assert "rescued" in ran.target["blind_spots"][0]["reason"]


def test_text_after_the_json_is_passed_over():
    assert len(ask("check", "--actual", RUNS / "timer.out.gz").findings) == 1


def play(tasks):
    write({"site.yml": json.dumps([{"hosts": "all", "gather_facts": False, "tasks": tasks}], indent=1)})
    environment = os.environ | {
        "ANSIBLE_STDOUT_CALLBACK": "ansible.posix.json",
        "ANSIBLE_CALLBACKS_ENABLED": "timer,profile_tasks",
        "LC_ALL": "C.UTF-8",
    }
    command = [program("ansible-playbook"), "--check", "--diff", "-i", "a,", "-c", "local", "site.yml"]
    write({"run.out": subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True).stdout})
    return ask("ingest", "run.out")


@pytest.mark.slow
def test_drift_before_a_failure_is_shown_and_the_inventory_is_no_drift(workdir):
    tasks = [
        {"group_by": {"key": "web"}},
        {"add_host": {"name": "b"}},
        {"name": "motd", "copy": {"dest": f"{workdir}/motd", "content": "hi"}},
        {"name": "breaks", "fail": {}},
    ]
    ran = play(tasks)
    assert (ran.code, ran.kinds) == (2, {f"a{workdir}/motd": "missing_item"})
    write({"motd": "hi"})
    assert play(tasks[:3]).code == 0


def test_the_jsonl_callback_is_named():
    write({"run.jsonl": '{"_event": "v2_playbook_on_play_start", "play": {}}\n{"_event": "v2_playbook_on_stats"}\n'})
    assert "jsonl callback" in run("check", "--actual", "run.jsonl").err
