"""Who acknowledged, adopted, applied or took a baseline, and a stop of the daemon, are history too."""

import os
import signal

import pytest

from tests.support.commands import ask, run, sql
from tests.support.files import write
from tests.support.history import edit, start
from tests.support.network import Receiver

SUDOER = {"etc/sudoers.d/eve": "eve ALL=(ALL) NOPASSWD: ALL\n"}


def test_each_decision_has_its_person_and_its_reason(monkeypatch):
    start(dict.fromkeys("abcd", "1\n"))
    edit(dict.fromkeys("abcd", "2\n"))
    commands = {"ann": ["ack", "a"], "bob": ["adopt", "b"], "cy": ["apply", "c", "--yes"], "di": ["baseline"]}
    for person, command in commands.items():
        monkeypatch.setenv("SUDO_USER", person)
        assert run(*command, "--reason", f"why-{person}").code == 0
    events = [(e["event"], e["key"], e["changed_by"]["login"].split()[0], e["reason"]) for e in ask("history").json if e["reason"]]  # fmt: skip
    assert events == [
        ("acknowledged", "a:@content", "ann", "why-ann"),
        ("adopt", "b:@content", "bob", "why-bob"),
        ("apply", "c:@content", "cy", "why-cy"),
        ("changed", "c:@content", "cy", "apply: why-cy"),
        ("baseline", "a:@content", "di", "why-di"),
        ("baseline", "d:@content", "di", "why-di"),
    ]
    for person, command in commands.items():
        for option in (["--by", person], ["--reason", f"WHY-{person}"]):
            assert [each["decision"] for each in ask("activity", *option).json["decisions"]] == command[:1]
            assert run("activity", *option).out.count("why-") == 1


def test_a_second_baseline_says_what_it_takes():
    start({"sudoers.d/README": "#\n", "app.ini": "[s]\nx = 1\n"}, 'preset = "linux"\n')
    assert run("baseline").err == ""
    write(SUDOER | {"etc/app.ini": "[s]\nx = 2\n"})
    ran = ask("baseline")
    assert (ran.code, ran.json["status"]) == (0, "clean")
    assert [line.split()[0] for line in ran.err.splitlines()[2:]] == ["sudoers.d/eve", "app.ini:s.x"]
    assert sql("SELECT keys, severity FROM audit_events WHERE event = 'record.replaced'") == [
        {"keys": [], "severity": "info"},
        {"keys": ["app.ini:s.x", "sudoers.d/eve"], "severity": "critical"},
    ]


@pytest.mark.slow
def test_a_stop_a_new_baseline_an_ack_and_a_kill_reach_the_webhook(watch):
    with Receiver() as receiver:
        start({"sudoers.d/README": "#\n", "motd": "1\n"}, f'preset = "linux"\n[webhook.w]\nurl = "{receiver.url}"\n')
        assert watch().stop() == 0
        assert receiver.events == [("daemon.stopped", None)]
        write(SUDOER)
        run("baseline")
        daemon = watch()
        write({"etc/motd": "2\n"})
        run("ack", "motd", "--reason", "meant")
        daemon.wait(lambda: len(receiver.events) == 4 and daemon.metric("webhook_backlog") == 0)
        daemon.stop(signal.SIGKILL)
        watch().wait(lambda: len(receiver.events) == 5)
    _, replaced, _, acknowledged, killed = (event for body in receiver.bodies for event in body["events"])
    assert (replaced["event"], replaced["keys"], replaced["severity"]) == (
        "record.replaced",
        ["sudoers.d/eve"],
        "critical",
    )
    assert (acknowledged["event"], acknowledged["key"], acknowledged["detail"][:5]) == ("drift.acknowledged", "motd:@content", "meant")  # fmt: skip
    assert replaced["actor"] == acknowledged["actor"] is not None
    assert (killed["event"], "killed" in killed["detail"]) == ("daemon.stopped", True)


def test_a_folder_that_is_put_back_is_dated_when_it_came_back():
    start({"d/a": "1\n", "keep": "1\n"})
    os.rename("etc/d", "away")
    gone = edit({})
    os.rename("away", "etc/d")
    edit({})
    (back,) = ask("activity", "--since", gone).json["change_sets"]
    assert back["keys"] == ["d", "d/a"]
