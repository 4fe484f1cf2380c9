import copy
import gzip
import json
import os
from pathlib import Path

import pytest

from tests.support.commands import ask, run, sql
from tests.support.files import CASES, stored_bytes, write
from tests.support.programs import program

RUN = CASES / "hosts/check.json.gz"
EXPECTED = {
    "node2/srv/lab/servers/node2/etc/app/app.conf:@content": "manual_change",
    "node2/srv/lab/servers/node2/var/lib/app:@mode": "manual_change",
    "node1/srv/lab/servers/node1/etc/motd": "missing_item",
    "node2/srv/lab/servers/node2/etc/app/db.env:@content": "manual_change",
}


class Runs:
    """Ingests edited copies of the recorded run, each newer than the last."""

    def __init__(self):
        self.minute = 0
        self.reset()

    def reset(self):
        self.run = json.loads(gzip.decompress(RUN.read_bytes()))
        self.tasks = self.run["plays"][0]["tasks"]

    def converge(self):
        for result in (result for task in self.tasks for result in task["hosts"].values()):
            for each in (result, *result.get("results", ())):
                each["changed"] = False

    def add(self, name, **result):
        self.tasks.append({"task": {"name": name}, "hosts": {"node1": result}})

    def ingest(self, *arguments):
        self.minute += 1
        self.run["plays"][0]["play"]["duration"]["end"] = f"2026-12-26T00:{self.minute:02d}:00Z"
        write({"run.json": "[WARNING]: something\n" + json.dumps(self.run, indent=1)})
        return ask("ingest", "run.json", *arguments)


def test_the_recorded_run():
    for ran in (ask("check", "--actual", RUN), ask("ingest", RUN)):
        assert (ran.code, ran.kinds) == (1, EXPECTED)
        assert ran.values["node2/srv/lab/servers/node2/var/lib/app:@mode"] == ("0755", "0777")
        assert "CANARY" not in ran.out
        assert "debug" not in ran.out
    assert b"CANARY" not in stored_bytes(".driftline")


def test_a_rule_can_show_diff_text():
    write(
        {"driftline.toml": f'[target.t]\nactual = "{RUN}"\n[[target.t.rule]]\nmatch = "**/app.conf"\nsensitive = false'}
    )
    ran = ask("scan")
    assert ran.findings[next(iter(EXPECTED))]["diff"].endswith("+debug = true")
    assert b"CANARY" not in stored_bytes(".driftline")


def test_drift_opens_after_a_clean_run_and_closes_after_the_next():
    runs = Runs()
    runs.converge()
    assert runs.ingest().kinds == {}
    runs.reset()
    assert runs.ingest().kinds == EXPECTED
    runs.converge()
    assert runs.ingest().kinds == {}
    assert [(row["resolution"], row["delay_basis"]) for row in sql("FROM drift_episodes")] == [
        ("reverted", "last_clean")
    ] * 4


def test_changed_results_without_a_diff_handlers_and_skipped_tasks():
    runs = Runs()
    runs.converge()
    runs.add("service", action="service", changed=True)
    runs.add("app : restart", action="service", changed=True)
    items = [{"item": "vim", "changed": True}, {"item": "git", "changed": False}]
    runs.add("packages", action="apt", changed=True, results=items)
    runs.add(
        "users", action="user", changed=True, results=[{"item": {"name": "app", "password": "CANARY"}, "changed": True}]
    )
    runs.add(
        "migrate", action="command", changed=False, skipped=True, msg="Command would have run if not in check mode"
    )
    runs.add("elsewhere", action="apt", changed=False, skipped=True, skip_reason="Conditional result was False")
    ran = runs.ingest("--handler", "restart")
    assert set(ran.kinds) == {"node1/service:@result", "node1/packages/vim:@result", "node1/users/app:@result"}
    assert ran.target["not_audited"] == ask("status").target["not_audited"] == ["node1: migrate"]
    assert b"CANARY" not in stored_bytes(".driftline")


def test_two_tasks_on_one_file_are_two_findings():
    runs = Runs()
    runs.converge()
    for name in ("first", "second"):
        diff = [{"before": "a\n", "after": f"a\n{name}\n", "before_header": "/etc/hosts (content)"}]
        runs.add(name, action="lineinfile", changed=True, diff=diff)
    assert set(runs.ingest().kinds) == {"node1/etc/hosts:@content.first", "node1/etc/hosts:@content.second"}


@pytest.mark.parametrize("partial", ["limit", "tags", "unreachable", "failures"])
def test_a_run_closes_nothing_that_it_did_not_look_at(partial):
    runs = Runs()
    runs.ingest()
    runs.converge()
    if partial in ("limit", "tags"):
        for task in runs.tasks:
            task["hosts"].pop("node2", None)
    if partial == "limit":
        del runs.run["stats"]["node2"]
    elif partial != "tags":
        runs.run["stats"]["node2"][partial] = 1
    ran = runs.ingest()
    assert set(ran.kinds) == {key for key in EXPECTED if key.startswith("node2")}
    assert [spot["scope"] for spot in ran.target["blind_spots"]] == ["node2"] * (partial not in ("limit", "tags"))


def test_the_fleet_report_counts_hosts():
    runs = Runs()
    runs.tasks[:] = [{"task": {"name": "motd"}, "hosts": {}}]
    for n in range(5):
        runs.run["stats"][f"web{n}"] = copy.copy(runs.run["stats"]["node1"])
        runs.tasks[0]["hosts"][f"web{n}"] = {"action": "copy", "dest": "/etc/motd", "changed": n > 0}
    runs.ingest()
    run("export", "lake")
    for report in (ask("report"), ask("report", "--exports", "lake")):
        assert [(s["key"], s["drifted"], s["of"], s["record_suspect"]) for s in report.json["fleet"]] == [
            ("etc/motd:@result", 4, 5, True)
        ]


@pytest.mark.slow
def test_a_real_playbook_through_a_command_target(watch):
    playbook = program("ansible-playbook")
    motd = Path("motd").resolve()
    play = [
        {
            "hosts": "all",
            "gather_facts": False,
            "tasks": [
                {
                    "name": "motd",
                    "copy": {"dest": str(motd), "content": "hello\n", "mode": "0644"},
                    "notify": "announce",
                },
                {"name": "migrate", "command": "true"},
            ],
            "handlers": [{"name": "announce", "file": {"path": f"{motd}.seen", "state": "touch"}}],
        }
    ]
    command = [playbook, "-i", "web1,", "-c", "local", "--check", "--diff", "site.json"]
    config = f'[target.t]\nlayout = "ansible"\ncommand = {json.dumps(command)}\nevery = "1s"\nhandlers = ["announce"]'
    write({"site.json": json.dumps(play), "motd": "hello\n", "driftline.toml": config})
    home = {name: str(Path("tmp").resolve()) for name in ("ANSIBLE_LOCAL_TEMP", "ANSIBLE_REMOTE_TEMP")}
    daemon = watch(env=os.environ | home | {"ANSIBLE_STDOUT_CALLBACK": "ansible.posix.json", "LC_ALL": "C.UTF-8"})
    status = ask("status")
    assert (status.code, status.target["not_audited"]) == (0, ["web1: migrate"])
    motd.write_text("CANARY\n")
    daemon.expect({f"web1{motd}:@content": "manual_change"})
    motd.write_text("hello\n")
    daemon.expect({})
    assert b"CANARY" not in stored_bytes(".driftline")
