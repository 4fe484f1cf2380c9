"""A declared field is compared with the value in force, by the rules of the program that reads the files."""

import json
import os
import random
import re
import subprocess
from pathlib import Path

import pytest

from tests.comparison.test_real_programs import sshd
from tests.support.commands import ask, run
from tests.support.files import write
from tests.support.programs import program

DECLARED = ["--record", "files.json", "--actual", "root"]
MAIN, DROP_IN = "etc/ssh/sshd_config", "etc/ssh/sshd_config.d/50-cloud.conf"
INCLUDING = "Include /etc/ssh/sshd_config.d/*.conf\nPasswordAuthentication no\n"
KEY = f"{MAIN}:PasswordAuthentication"
ROUNDS = 4 * int(os.environ.get("SEEDS", 8))


def declare(fields_by_file):
    write({"files.json": json.dumps({path: {"fields": fields} for path, fields in fields_by_file.items()})})


def in_force(path, fields):
    declare({path: fields})
    return {
        key.partition(":")[2]: (found["actual"], found["note"])
        for key, found in ask("check", *DECLARED).findings.items()
    }


@pytest.fixture
def overridden():
    write({MAIN: INCLUDING, DROP_IN: "passwordauthentication yes\n"}, "root")
    declare({MAIN: {"PasswordAuthentication": "no"}})


def test_the_finding_names_the_drop_in_and_no_apply_pretends_to_close_it(overridden):
    found = ask("check", *DECLARED).findings[KEY]
    assert (found["record"], found["actual"], found["note"]) == ("no", "yes", f"{DROP_IN} wins")
    assert found["in_scope"] is False
    assert DROP_IN in ask("apply", "--yes", *DECLARED).held[KEY]
    assert "yes" in run("explain", KEY, *DECLARED).out
    assert run("adopt", KEY, *DECLARED).code == 0
    assert json.loads(Path("files.json").read_text())[MAIN]["fields"] == {"PasswordAuthentication": "yes"}


def test_the_daemon_follows_the_drop_ins(overridden, watch):
    os.rename(f"root/{DROP_IN}", "away")
    daemon = watch(*DECLARED)
    daemon.expect(set())
    os.rename("away", f"root/{DROP_IN}")
    daemon.expect({KEY})
    write({DROP_IN: "PasswordAuthentication no\n"}, "root")
    daemon.expect(set())


@pytest.mark.parametrize("file", [MAIN, DROP_IN])
def test_the_value_of_a_closed_file_is_hidden_and_the_winner_is_still_named(overridden, file):
    os.chmod(f"root/{file}", 0o600)
    found = ask("check", *DECLARED).findings[KEY]
    assert (found["actual"], found["note"]) == ("(sensitive)", f"{DROP_IN} wins")


def test_an_include_that_cannot_be_seen_is_a_blind_spot():
    write({"ssh/sshd_config": "Include /usr/etc/ssh/*.conf\nUsePAM no\n"}, "root")
    declare({"ssh/sshd_config": {"UsePAM": "no"}})
    ran = ask("check", *DECLARED)
    assert ran.code == 2
    assert "/usr/etc/ssh" in ran.target["blind_spots"][0]["reason"]


def test_a_drop_in_that_sshd_never_reads_sets_nothing():
    write({MAIN: "UsePAM no\n", DROP_IN: "PermitRootLogin no\n"}, "root")
    assert in_force(DROP_IN, {"PermitRootLogin": "no"}) == {
        "PermitRootLogin": (None, "its program does not read this file")
    }


@pytest.mark.slow
def test_the_values_are_those_that_sshd_prints():
    rng, keywords = random.Random(1), {"MaxAuthTries": range(1, 9), "AllowUsers": "abcd", "PermitTTY": ("yes", "no")}

    def lines():
        said = [f"{name} {rng.choice(keywords[name])}" for name in rng.choices(list(keywords), k=rng.randrange(4))]
        return [*said, *rng.choice([[], [], ["Match all"], ["Match User nobody"]])]

    for number in range(ROUNDS):
        folder = os.path.abspath(f"root/{number}/ssh")
        main = [*lines(), f"Include {folder}/sshd_config.d/*.conf", *lines(), *lines(), "Match all", "MaxSessions 2"]
        files = {"sshd_config": main} | {f"sshd_config.d/{n}.conf": [*lines(), *lines()] for n in "ab"}
        write({name: "\n".join(each) + "\n" for name, each in files.items()}, folder)
    declare({f"{number}/ssh/sshd_config": dict.fromkeys(keywords, "?") for number in range(ROUNDS)})
    found = ask("check", *DECLARED).findings
    for number in range(ROUNDS):
        (status, printed), _ = sshd(f"root/{number}/ssh/sshd_config")
        assert status == 0
        for name in keywords:
            shown = found[f"{number}/ssh/sshd_config:{name}"]["actual"]
            ours = json.loads(shown) if shown and shown.startswith("[") else [shown]
            theirs = re.findall(rf"(?m)^{name.lower()} (.*)", printed.decode())
            assert ours == [None] or sorted(ours) == sorted(theirs), number


UNIT = "etc/systemd/system/web-app.service"
DROP_INS = (
    "web-app.service.d/a",
    "web-app.service.d/b",
    "web-.service.d/b",
    "web-.service.d/c",
    "service.d/a",
    "service.d/d",
)


def test_the_values_are_those_that_systemd_loads():
    rng = random.Random(2)
    for number in range(ROUNDS // 2):
        files = {UNIT: "[Service]\nType=oneshot\nExecStart=/bin/echo main\nNice=1\n"}
        for nice, name in enumerate(rng.sample(DROP_INS, 3), 2):
            lines = rng.choice(
                [f"Nice={nice}", f"ExecStart=/bin/echo {nice}", f"ExecStart=\nExecStart=/bin/echo {nice}"]
            )
            files[f"{rng.choice(['etc', 'run', 'usr/lib'])}/systemd/system/{name}.conf"] = f"[Service]\n{lines}\n"
        write(files, root := f"root/{number}")
        path = ":".join(os.path.abspath(f"{root}/{top}/systemd/system") for top in ("etc", "run", "usr/lib"))
        command = [program("systemd-analyze"), "verify", "--man=no", "--generators=no", "web-app.service"]
        environment = os.environ | {"SYSTEMD_LOG_LEVEL": "debug", "SYSTEMD_UNIT_PATH": path}
        dump = subprocess.run(command, env=environment, capture_output=True, text=True).stdout
        commands = re.findall(r"Command Line: (.*)", dump)
        loaded = {"Nice": re.findall(r"Nice: (.*)", dump)[0], "ExecStart": commands if commands[1:] else commands[0]}
        assert in_force(f"{number}/{UNIT}", {"Service": loaded}) == {}, files
        assert len(in_force(f"{number}/{UNIT}", {"Service": {"Nice": "19", "ExecStart": "/bin/false"}})) == 2


def test_a_drop_in_may_be_declared_as_it_is_written():
    file = f"{UNIT}.d/a.conf"
    write(
        {
            UNIT: "[Service]\nExecStart=/a\nEnvironment=A=1\n",
            file: "[Service]\nExecStart=\nExecStart=/b\nEnvironment=B=2\n",
        },
        "root",
    )
    declared = {"Service": {"ExecStart": ["", "/b"], "Environment": "B=2"}}
    assert in_force(file, declared) == {}
    write({f"{UNIT}.d/z.conf": "[Service]\nEnvironment=\n"}, "root")
    assert in_force(file, declared) == {"Service.Environment": ("", f"{UNIT}.d/z.conf wins")}


def test_the_last_sysctl_file_wins_wherever_it_lies():
    ours, vendors, field = "etc/sysctl.d/50-ours.conf", "usr/lib/sysctl.d/60-vendor.conf", "net.ipv4.ip_forward"
    write({ours: f"{field} = 0\n", vendors: "-net/ipv4/ip_forward=1\n"}, "root")
    assert in_force(ours, {field: "0"}) == {field: ("1", f"{vendors} wins")}
    os.symlink("/dev/null", "root/etc/sysctl.d/60-vendor.conf")
    assert in_force(ours, {field: "0"}) == {}
    write({"etc/sysctl.conf": f"{field}=2\n"}, "root")
    assert in_force(ours, {field: "0"}) == {field: ("2", "etc/sysctl.conf wins")}
    os.symlink("../sysctl.conf", "root/etc/sysctl.d/10-sysctl.conf")
    assert in_force(ours, {field: "0"}) == {}


def test_a_new_drop_in_says_what_it_overrides():
    vendors = "lib/systemd/system/a.service"
    write({MAIN: INCLUDING, "etc/sysctl.d/10-a.conf": "vm.a=1\nvm.b=1\n", vendors: "[Service]\nUser=app\n"}, "root")
    run("baseline", "root/etc")
    new = {
        DROP_IN: "PasswordAuthentication yes\nPort 2\n",
        "etc/sysctl.d/20-b.conf": "vm.a=2\nvm.b=1\n",
        "etc/sysctl.d/05-early.conf": "vm.a=3\n",
        "etc/systemd/system/a.service.d/override.conf": "[Service]\nUser=root\n",
    }
    write(new, "root")
    found = ask("scan").findings
    assert [found[path.removeprefix("etc/")]["note"].rpartition("owner ")[0] for path in new] == [
        "overrides ssh/sshd_config:PasswordAuthentication; ",
        "overrides sysctl.d/10-a.conf:vm.a; ",
        "",
        f"overrides {os.path.abspath('root')}/{vendors}:Service.User; ",
    ]
