"""No slow work holds up a target's other events, and a target that sleeps is woken."""

import os
import threading
from hashlib import sha256
from pathlib import Path

import pytest

from driftline.daemon.root_poller import RootPoller
from tests.support.commands import ask, run, spawn
from tests.support.files import write

TARGET = '[target.t]\nactual = "etc"\n'


def baselined(files, more=""):
    write({"driftline.toml": TARGET + more})
    write({"a": "1\n", "b": "1\n", **files}, "etc")
    run("baseline")


def test_an_edit_is_seen_while_a_huge_file_is_hashed(watch):
    baselined({"huge": "", "large": ""})
    daemon = watch()
    os.truncate("etc/large", 40 << 20)
    found = daemon.expect({"large:@content"})
    assert found["large:@content"]["actual"] == f"sha256:{sha256(bytes(40 << 20)).hexdigest()}"
    os.truncate("etc/huge", 1 << 40)  # It takes far longer to hash than any test waits.
    write({"etc/a": "2\n"})
    daemon.expect({"large:@content", "a:@content"})
    assert daemon.stop() == 0


@pytest.mark.slow
def test_an_edit_is_seen_while_a_trigger_runs(watch):
    waits = "touch started; while [ ! -e done ]; do sleep 0.05; done"
    baselined({}, f'[[target.t.trigger]]\nmatch = "a"\ncommand = ["sh", "-c", "{waits}"]\n')
    write({"etc/a": "2\n"})
    daemon, ran = watch(), []
    (applying := threading.Thread(target=lambda: ran.append(spawn("apply", "--yes", "a")))).start()
    daemon.wait(Path("started").exists)
    write({"etc/b": "2\n"})
    daemon.expect({"a:@content", "b:@content"})
    Path("done").touch()
    applying.join()
    assert "done" in ran[0].out
    daemon.expect({"b:@content"})
    assert ask("activity").json["change_sets"][0]["changed_by"]["program"] == "driftline"


def test_an_edit_is_seen_while_the_trigger_of_a_correction_runs(watch):
    waits = "touch started; while [ ! -e done ]; do sleep 0.05; done"
    rule = 'grace = "0s"\n[[target.t.rule]]\nmatch = "a"\npolicy = "correct"\n'
    baselined({}, f'{rule}[[target.t.trigger]]\nmatch = "a"\ncommand = ["sh", "-c", "{waits}"]\n')
    daemon = watch()
    write({"etc/a": "2\n"})
    daemon.wait(Path("started").exists)
    write({"etc/b": "2\n"})
    daemon.expect({"a:@content", "b:@content"})
    Path("done").touch()
    daemon.expect({"b:@content"})
    assert Path("etc/a").read_text() == "1\n"


@pytest.mark.slow
def test_a_growing_log_is_named_keeps_one_text_and_is_read_once_it_rests(watch):
    start = "".join(f"line {number}\n" for number in range(10_000))
    baselined({"log": start})
    daemon = watch()

    def append():
        with open("etc/log", "a") as log:
            log.write("more\n")
        return "log changes all the time" in run("status").err

    daemon.wait(append)
    for _ in range(20):
        append()
    checksum = f"sha256:{sha256(Path('etc/log').read_bytes()).hexdigest()}"
    daemon.wait(lambda: ask("status").findings["log:@content"]["actual"] == checksum)
    daemon.wait(lambda: len(list(Path(".driftline/documents").rglob("*-*"))) == 4)
    assert run("apply", "--yes").code == 0
    assert Path("etc/log").read_text() == start


def test_the_root_poller_tells_of_a_saved_file_and_of_a_swapped_root():
    write({"record": "1", "one/a": "", "two/a": ""})
    os.symlink("one", "root")
    os.symlink("two", "next")
    alarm, root_poller = threading.Event(), RootPoller()
    root_poller.subscribe(lambda: [os.path.abspath("record"), os.path.abspath("root")], alarm.set)
    for change in (lambda: os.unlink("record"), lambda: write({"record": "2"}), lambda: os.replace("next", "root")):
        alarm.clear()
        change()
        assert alarm.wait(20)
    root_poller.unsubscribe(alarm.set)
