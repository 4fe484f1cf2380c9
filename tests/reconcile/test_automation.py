"""What follows or makes an apply by itself: triggers, and the correct policy."""

import itertools
import json
import os
import signal
import subprocess
import threading
from pathlib import Path

import pytest

from tests.support.commands import COMMAND, GOLDEN, INFRA, ask, run, sql
from tests.support.files import stored_bytes, write
from tests.support.network import Receiver
from tests.support.waiting import wait_for


def trigger(name, match, after="[]", script="true"):
    command = json.dumps(["sh", "-c", f"{script} && echo {name} >> ran", "CANARY"])
    return f'[[target.t.trigger]]\nname = "{name}"\nmatch = "{match}"\nafter = {after}\ncommand = {command}\n'


@pytest.mark.slow
def test_a_kill_in_mid_apply_leaves_files_whole_and_its_trigger_owed():
    names = [f"f{n:03}" for n in range(400)]
    write({f"{side}/{name}": side * 100 for side in ("golden", "actual") for name in names})
    write({"driftline.toml": GOLDEN + trigger("reload", "f000")})
    with subprocess.Popen([*COMMAND, "apply", "--yes"]) as process:
        wait_for(lambda: Path("actual/f001").read_text().startswith("golden"))
        process.send_signal(signal.SIGKILL)
    assert {Path("actual", name).read_text() for name in names} == {"golden" * 100, "actual" * 100}
    assert (run("apply", "--yes").code, sorted(os.listdir("actual")), Path("ran").read_text()) == (0, names, "reload\n")


def test_triggers_run_once_in_order_and_a_failed_one_stays_owed(reference):
    hooks = (
        trigger("restart", "machine.**", '["test"]')
        + trigger("test", "queue.**", script="test -e ok")
        + trigger("idle", "machine.verifier")
    )
    write({"driftline.toml": INFRA + hooks})
    assert [each["name"] for each in ask("plan").target["triggers"]] == ["test", "restart"]
    ran = ask("apply", "--yes")
    assert (ran.code, [each["result"] for each in ran.target["triggers"]]) == (2, ["failed", "skipped"])
    write({"ok": ""})
    assert [run("apply", "--yes", "--state-dir", ".driftline").code for _ in range(2)] == [0, 0]
    assert (Path("ran").read_text(), b"CANARY" in stored_bytes(".driftline")) == ("test\nrestart\n", False)


@pytest.mark.parametrize(
    ("hooks", "message"),
    [
        (
            trigger("a", "**", '"b"') + trigger("b", "**", '"a"'),
            "driftline.toml:4: triggers wait for each other in a cycle",
        ),
        (trigger("reload", "**", '"relaod"'), "did you mean 'reload'"),
        (trigger("a", "**") * 2, "two triggers are called 'a'"),
    ],
)
def test_bad_triggers_are_config_errors(reference, hooks, message):
    write({"driftline.toml": INFRA + hooks})
    assert message in run("plan").err


def test_the_daemon_corrects_by_rule_but_never_a_pending_or_acknowledged_change(watch):
    rule = '[[target.t.rule]]\nmatch = "vm.a.**"\npolicy = "correct"\n'
    record = 'resource vm "a" {{ x = 1  moved = {0}  both = {0}  known = 1 }} resource vm "b" {{ x = 1 }}'
    write({"record.infra": record.format(1), "driftline.toml": f'{INFRA}grace = "0s"\n{rule}{trigger("reload", "**")}'})
    write({f"actual/vm/{name}": "1" for name in ("a/x", "a/moved", "a/both", "b/x")} | {"actual/vm/a/known": "9"})
    run("ack", "vm.a.known", "--reason", "incident")
    write({"record.infra": record.format(2), "actual/vm/a/both": "9", "actual/vm/b/x": "9", "actual/vm/a/new": "9"})
    daemon = watch()
    write({"actual/vm/a/x": "9"})
    daemon.wait(lambda: "corrected vm.a.x" in daemon.log)
    daemon.expect(["vm.a.moved", "vm.a.both", "vm.a.known", "vm.a.new", "vm.b.x"])
    assert sql("SELECT key, resolution FROM drift_episodes WHERE corrected") == [
        {"key": "vm.a.x", "resolution": "reverted"}
    ]
    assert sql("SELECT event FROM audit_events WHERE event LIKE '%correct%' ORDER BY 1") == [
        {"event": "correct"},
        {"event": "drift.corrected"},
    ]
    assert Path("ran").read_text() == "reload\n"


@pytest.mark.slow
@pytest.mark.parametrize("pause", [0.0005, 0.3])
@pytest.mark.parametrize("values", [itertools.repeat(9), itertools.count(2)], ids=["same", "counting"])
def test_a_fight_ends_in_one_alert(watch, values, pause):
    def rewrite():
        while not stop.wait(pause):
            write({"next": str(next(values))})
            os.replace("next", "actual/vm/a/x")

    with Receiver() as receiver:
        hook = f'[webhook.w]\nurl = "{receiver.url}"\nbatch = "100ms"\nevents = ["drift.returned"]\n'
        write({"record.infra": 'resource vm "a" { x = 1  y = 1 }', "actual/vm/a/x": "1", "actual/vm/a/y": "1"})
        write({"driftline.toml": f'{hook}{INFRA}policy = "correct"\ngrace = "100ms"'})
        daemon, stop = watch(), threading.Event()
        (writer := threading.Thread(target=rewrite)).start()
        try:
            daemon.wait(lambda: receiver.events)
            write({"actual/vm/a/y": "9"})  # Its correction shows that the daemon has had another turn.
            daemon.wait(lambda: "corrected vm.a.y" in daemon.log and daemon.metric("webhook_backlog") == 0)
        finally:
            stop.set()
            writer.join()
    assert (receiver.events, daemon.metric("drift_returned_items")) == ([("drift.returned", "vm.a.x")], 1)
    assert len(sql("FROM audit_events WHERE event = 'correct' AND list_contains(keys, 'vm.a.x')")) <= 1
