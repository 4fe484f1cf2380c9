"""Who changed it: real writers, named by the real kernel."""

import os
import pwd
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.attribution import (
    LOGIN_UID,
    attributing,
    change_sets,
    children_of,
    logged_in,
    needs_root,
    without_the_capability,
)
from tests.support.commands import COMMAND, ask, run, sql
from tests.support.faults import repeating
from tests.support.files import stored_bytes, write
from tests.support.network import Receiver, http
from tests.support.programs import program
from tests.support.waiting import wait_for

pytestmark = needs_root

LOGIN = pwd.getpwuid(LOGIN_UID).pw_name
CONFIG = '[target.etc]\nactual = "etc"\n'
KEY = "ssh/sshd_config:PermitRootLogin"
EDIT = ["sed", "-i", "s/PermitRootLogin no/PermitRootLogin yes/;s/CANARY//", "etc/ssh/sshd_config"]


def path_of(name):
    return os.path.realpath(program(name))


@pytest.fixture(autouse=True)
def baseline(etc):
    write({"driftline.toml": CONFIG})
    run("baseline")


@pytest.mark.slow
def test_short_lived_writers_are_named_and_none_wrongly(watch):
    writers = [
        lambda name: ["sed", "-i", "s/a/b/", f"etc/{name}"],
        lambda name: ["chmod", "755", f"etc/{name}"],
        lambda name: ["mv", f"etc/{name}", f"gone-{name}"],
        lambda name: ["rm", f"etc/{name}"],
        lambda name: ["sh", "-c", f"echo b > etc/{name}"],
    ]
    commands = {f"f{number}": writers[number % 5](f"f{number}") for number in range(300)}
    write(dict.fromkeys(commands, "a\n"), "etc")
    run("baseline")
    daemon = attributing(watch)
    for command in commands.values():
        logged_in(*command)
    daemon.wait(lambda: daemon.metric("drift_items") == 300)
    actors = {f["resource"]: f["changed_by"] or {} for f in ask("status").findings.values()}
    programs = [
        actors[name].get("program") == path_of(c[0]) for name, c in commands.items() if actors[name].get("program")
    ]
    logins = [actor["login"] == LOGIN for actor in actors.values() if actor.get("login")]
    print(f"{len(programs)} programs and {len(logins)} logins of 300")
    assert (all(programs), all(logins)) == (True, True)
    assert (len(programs) >= 285, len(logins) >= 297) == (True, True), (len(programs), len(logins))


@pytest.mark.slow
def test_the_actor_shows_everywhere_and_no_argument_is_stored(watch):
    with Receiver() as receiver:
        write({"driftline.toml": f'[webhook.w]\nurl = "{receiver.url}"\nbatch = "100ms"\n{CONFIG}'})
        daemon = attributing(watch)
        shutil.copy(program("timeout"), "sudo")
        logged_in("./sudo", "10", *EDIT)
        finding = daemon.expect({KEY})[KEY]
        (body,) = daemon.wait(lambda: receiver.bodies)
    actor, words = finding["changed_by"], f"by {LOGIN} (sudo, sed)"
    assert (actor["login"], actor["user"], actor["program"], actor["via"][0]) == (LOGIN, "root", path_of("sed"), "sudo")
    assert (body["summary"], body["events"][0]["changed_by"]) == (f"sed by {LOGIN} changed 1 item in etc", actor)
    assert sql("SELECT change_set, changed_by FROM open_drift") == [
        {"change_set": finding["change_set"], "changed_by": actor}
    ]
    assert ask("explain", KEY).json[0]["changed_by"] == actor
    for text in (run("status").out, run("history", KEY).out, run("activity").out, daemon.log, http(daemon.url)[1]):
        assert words in text
    assert ask("report").json["by_actor"] == [
        {"login": LOGIN, "user": "root", "program": path_of("sed"), "episodes": 1, "open": 1}
    ]
    daemon.stop()
    assert (ask("scan").findings[KEY]["changed_by"], b"CANARY" in stored_bytes(".driftline")) == (actor, False)


def test_writes_in_new_and_renamed_folders_are_named(watch):
    daemon = attributing(watch)
    write({"outside/a/b/c": "1"})
    logged_in("cp", "-r", "outside", "etc/new")
    names = {"new", "new/a", "new/a/b", "new/a/b/c"}
    assert {f["changed_by"]["program"] for f in daemon.expect(names).values()} == {path_of("cp")}
    logged_in("mv", "etc/new", "etc/moved")
    names = {name.replace("new", "moved") for name in names}
    assert {f["changed_by"]["program"] for f in daemon.expect(names).values()} == {path_of("mv")}
    logged_in("touch", "etc/moved/a/b/d")
    assert daemon.expect({*names, "moved/a/b/d"})["moved/a/b/d"]["changed_by"]["program"] == path_of("touch")


def programs_of(finding):
    return {writer["program"] for writer in (finding["changed_by"], *finding["changed_by"]["also"])}


def test_two_writers_of_one_file_are_both_named(watch):
    daemon = attributing(watch)
    daemon.process.send_signal(signal.SIGSTOP)
    logged_in(*EDIT)
    logged_in("sh", "-c", "echo 'UseDNS yes' >> etc/ssh/sshd_config")
    daemon.process.send_signal(signal.SIGCONT)
    for finding in daemon.expect({KEY, "ssh/sshd_config:UseDNS"}).values():
        assert programs_of(finding) == {path_of("sed"), path_of("sh")}

    logged_in("sed", "-i", "s/host/one/", "etc/motd")
    assert daemon.wait(lambda: ask("status").findings.get("motd:@content"))["changed_by"]
    logged_in("sh", "-c", "echo two >> etc/motd")
    daemon.wait(lambda: ask("status").findings["motd:@content"]["change_set"] is None)
    assert programs_of(ask("status").findings["motd:@content"]) == {path_of("sed"), path_of("sh")}


def test_what_changed_while_the_daemon_was_down_has_no_actor(watch):
    logged_in(*EDIT)
    finding = attributing(watch).expect({KEY})[KEY]
    assert (finding["changed_by"], [each["id"] for each in change_sets()]) == (None, [finding["change_set"]])


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGSTOP, signal.SIGKILL])
def test_detection_goes_on_without_the_helper_and_attribution_comes_back(watch, how):
    daemon = attributing(watch)
    (helper,) = children_of(daemon)
    os.kill(helper, how)
    logged_in(*EDIT)
    assert daemon.expect({KEY})[KEY]["changed_by"] is None
    if how == signal.SIGSTOP:
        daemon.wait(lambda: daemon.metric("attribution_up") == 0)
        os.kill(helper, signal.SIGCONT)
    why = "does not answer" if how == signal.SIGSTOP else "has stopped"
    daemon.wait(lambda: "attribution is on" in daemon.log.partition(f"attribution is off: the helper {why}")[2])
    logged_in("chmod", "755", "etc/motd")
    assert daemon.expect({KEY, "motd:@mode"})["motd:@mode"]["changed_by"]["login"] == LOGIN


@pytest.mark.slow
def test_without_the_capability_it_says_why_until_a_helper_of_its_own_runs(watch):
    write({"driftline.toml": f'attribution_socket = "helper.sock"\n{CONFIG}'})
    daemon = watch(preexec_fn=without_the_capability)
    assert daemon.metric("attribution_up") == 0
    assert all("attribution is off: no helper answers" in text for text in (run("status").out, http(daemon.url)[1]))
    with subprocess.Popen([*COMMAND, "attribute", "--socket", "helper.sock"]) as helper:
        try:
            wait_for(lambda: daemon.metric("attribution_up") == 1)
            logged_in(*EDIT)
            assert daemon.expect({KEY})[KEY]["changed_by"]["login"] == LOGIN
        finally:
            helper.kill()


@pytest.mark.slow
def test_an_apply_and_its_undo_are_driftlines_own(watch):
    daemon = attributing(watch)
    logged_in(*EDIT)
    daemon.expect({KEY})
    run("apply", "--yes", "--reason", "back")
    run("apply", "--undo", "--yes")
    assert daemon.expect({KEY})[KEY]["changed_by"]["program"] == "driftline"
    assert [(each["changed_by"]["program"], each["reason"], each["keys"], each["open"]) for each in change_sets()] == [
        ("driftline", "undo", [KEY], 1),
        ("driftline", "apply: back", [KEY], 0),
        (path_of("sed"), None, [KEY], 0),
    ]


def test_useradd_is_one_change_set_and_one_command_adopts_it(watch, workdir):
    write({"etc/gshadow": "root:*::\n", "etc/login.defs": "USERGROUPS_ENAB yes\n"})
    run("baseline")
    daemon = attributing(watch)
    logged_in(program("useradd"), "--prefix", workdir, "bob")
    logged_in(*EDIT)
    daemon.wait(lambda: {KEY, "passwd:bob", "shadow-", "gshadow-"} <= ask("status").findings.keys())
    run("scan")
    attributed = (each for each in change_sets() if each["changed_by"])  # The edit before the baseline has no writer.
    (useradd,) = (each for each in attributed if each["changed_by"]["program"] == path_of("useradd"))
    assert (run("adopt", "--change-set", useradd["id"]).code, set(ask("status").findings)) == (0, {KEY})


def test_a_writer_that_never_pauses_hides_no_other_and_lets_the_helper_rest(watch):
    daemon = attributing(watch)
    (helper,) = children_of(daemon)

    def reads():
        return int(Path(f"/proc/{helper}/io").read_text().partition("syscr:")[2].split()[0])

    before, writes = reads(), 50_000
    with open("etc/busy", "wb", buffering=0) as file:
        for _ in range(writes):
            os.pwrite(file.fileno(), b"1", 0)
        assert reads() - before < writes / 4
        with repeating(lambda: os.pwrite(file.fileno(), b"1", 0)):
            logged_in(*EDIT)
            actor = daemon.expect({KEY, "busy"})[KEY]["changed_by"]
    assert (actor["program"], actor["login"]) == (path_of("sed"), LOGIN)


@pytest.mark.slow
def test_after_lost_events_no_one_is_credited_by_halves(watch):
    daemon = attributing(watch)
    (helper,) = children_of(daemon)
    for pid in (daemon.process.pid, helper):
        os.kill(pid, signal.SIGSTOP)
    logged_in(*EDIT)
    for number in range(int(Path("/proc/sys/fs/fanotify/max_queued_events").read_text()) + 1):
        os.close(os.open(f"flood{number}", os.O_CREAT))
    logged_in("sh", "-c", "echo 'UseDNS yes' >> etc/ssh/sshd_config")
    for pid in (helper, daemon.process.pid):
        os.kill(pid, signal.SIGCONT)
    assert [f["changed_by"] for f in daemon.expect({KEY, "ssh/sshd_config:UseDNS"}).values()] == [None, None]
