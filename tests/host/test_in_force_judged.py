"""The less obvious ways in which one line changes another's value. The real program says what is in force."""

import json
import os
import random
import re
import subprocess

import pytest

from tests.formats.judges import sbin
from tests.support.attribution import needs_root
from tests.support.commands import ask, run
from tests.support.files import write
from tests.support.programs import program

SEEDS = int(os.environ.get("SEEDS", 8))


def findings(fields_by_file):
    write({"files.json": json.dumps({path: {"fields": fields} for path, fields in fields_by_file.items()})})
    ran = ask("check", "--record", "files.json", "--actual", "root")
    assert ran.code < 2, ran.out
    return ran.findings


CONNECTIONS = ["user=root,addr=192.0.2.1,laddr=192.0.2.2", "user=daemon,addr=2001:db8::1,laddr=2001:db8::2"]


def sshd_values(path, keyword):
    """What sshd has in force for two connections that differ in their user and their address family."""
    if not os.path.exists("key"):
        subprocess.run([program("ssh-keygen"), "-qt", "ed25519", "-N", "", "-f", "key"], check=True)
    asking = f"{sbin('sshd')} -T -h $PWD/key -f {path} -C host=h,lport=22,"
    script = " && ".join(
        ["mount -t tmpfs -o mode=755 none /run", "mkdir /run/sshd", *(asking + c for c in CONNECTIONS)]
    )
    done = subprocess.run([program("unshare"), "--mount", "sh", "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return re.findall(rf"(?m)^{keyword.lower()} (.*)", done.stdout)


def write_sshd(main, drop_in):
    folder = os.path.abspath("root/ssh")
    write({"sshd_config": main.replace("HERE", f"{folder}/sshd_config.d"), "sshd_config.d/a b.conf": drop_in}, folder)


@needs_root
@pytest.mark.parametrize(
    "criteria",
    [
        "User *", 'user "*"', "User=*", "Host *", "Group *", "User eve,?*", "Address *", "Address 0.0.0.0/0,::/0",
        "LocalAddress ::/0,0.0.0.0/1,128.0.0.0/1", "LocalPort 22", "User * Host *", '"all"', "ALL # everyone",
        "Address 0.0.0.0/0", "User *,!root",
        "User eve", "User * Address 10.0.0.0/8", "User !eve", "LocalPort 2222", "RDomain *", "User *,!*",
    ],
)  # fmt: skip
def test_a_match_block_overrides_if_it_holds_for_all_or_nearly_all(criteria):
    write_sshd("Include HERE/*.conf\nPasswordAuthentication no\n", f"Match {criteria}\nPasswordAuthentication yes\n")
    is_overridden = "yes" in sshd_values("root/ssh/sshd_config", "PasswordAuthentication")
    assert bool(findings({"ssh/sshd_config": {"PasswordAuthentication": "no"}})) == is_overridden


@needs_root
@pytest.mark.parametrize(
    ("main", "drop_in", "keyword", "declared"),
    [
        ("Include 'HERE/*.conf'\nUsePAM no\n", "UsePAM yes\n", "UsePAM", "no"),
        ("Include HERE/a\\ b.conf\nUsePAM no\n", "UsePAM yes\n", "UsePAM", "no"),
        ('Include HERE/"a b".conf\nUsePAM no\n', "UsePAM yes\n", "UsePAM", "no"),
        ("Include HERE/[[:alpha:]]*\nUsePAM no\n", "UsePAM yes\n", "UsePAM", "no"),
        ("Include HERE/*\nUsePAM no\n", 'UsePAM "no"\n', "UsePAM", "no"),
        ("UsePAM 'NO'\n", "", "UsePAM", "no"),
        ('Banner "/etc/my banner"\n', "", "Banner", "/etc/my banner"),
        ("UsePAM yes\nMatch all\nUsePAM no\n", "", "UsePAM", "no"),
        ("Port 1\nMatch all\nPort 2\n", "", "Port", "2"),
        ("MaxStartups 1:2:3\nInclude HERE/*\n", "MaxStartups 4:5:6\n", "MaxStartups", "1:2:3"),
        ("PermitRootLogin no\nMatch User r*t\nPermitRootLogin yes\n", "", "PermitRootLogin", "no"),
        ("SkeyAuthentication yes\nKbdInteractiveAuthentication no\n", "", "KbdInteractiveAuthentication", "no"),
        ("PermitTTY no\nMatch User eve\nInclude HERE/*\n", "Match User *\nPermitTTY yes\n", "PermitTTY", "no"),
    ],
)
def test_a_field_is_clean_only_if_sshd_has_its_value(main, drop_in, keyword, declared):
    write_sshd(main, drop_in)
    differs = set(sshd_values("root/ssh/sshd_config", keyword)) != {declared}
    assert bool(findings({"ssh/sshd_config": {keyword: declared}})) == differs


def test_quotes_that_join_two_users_are_drift():
    write_sshd('AllowUsers "al bo"\n', "")
    assert list(findings({"ssh/sshd_config": {"AllowUsers": "al bo"}})) == ["ssh/sshd_config:AllowUsers"]


def test_an_earlier_block_that_covers_a_declared_one_wins_and_a_declared_exception_is_meant():
    blocks = "Match User al,bo\nPermitTTY yes\nMatch User bo\nPermitTTY no\nMatch User *,!al\nX11Forwarding no\n"
    write_sshd(f"X11Forwarding yes\n{blocks}", "")
    declared = {"User bo": {"PermitTTY": "no"}, "User *,!al": {"X11Forwarding": "no"}}
    (found,) = findings({"ssh/sshd_config": {"X11Forwarding": "yes", "Match": declared}}).values()
    assert found["note"] == "`Match User al,bo` in ssh/sshd_config wins"


UNITS = "root/etc/systemd/system"
SERVICE = "[Service]\nExecStart=/bin/true\n"


def loaded_unit(name):
    environment = os.environ | {"SYSTEMD_LOG_LEVEL": "debug", "SYSTEMD_UNIT_PATH": os.path.abspath(UNITS)}
    command = [program("systemd-analyze"), "verify", "--man=no", "--generators=no", name]
    return subprocess.run(command, env=environment, capture_output=True, text=True).stdout


@pytest.mark.parametrize(
    ("kind", "line", "later", "shown"),
    [
        ("timer", "Timer.OnBootSec=5min", "[Timer]\nOnCalendar=\nOnCalendar=yearly", "OnBootSec: 5min"),
        ("timer", "Timer.OnBootSec=5min", "[Timer]\nOnCalendar=yearly", "OnBootSec: 5min"),
        (
            "socket",
            "Socket.ListenStream=/run/a",
            "[Socket]\nListenDatagram=\nListenFIFO=/run/b",
            "ListenStream: /run/a",
        ),
        ("path", "Path.PathExists=/a", "[Path]\nDirectoryNotEmpty=\nPathChanged=/b", "PathExists: /a"),
        ("service", "Unit.ConditionPathExists=/a", "[Unit]\nConditionHost=", "ConditionPathExists: /a"),
        ("service", "Unit.ConditionPathExists=/a", "[Unit]\nAssertHost=", "ConditionPathExists: /a"),
        ("service", "Unit.AssertPathExists=/a", "[Unit]\nAssertUser=", "AssertPathExists: /a"),
        ("service", "Service.BindReadOnlyPaths=/a", "[Service]\nBindPaths=", "BindReadOnlyPaths: /a"),
        ("service", "Service.ReadOnlyPaths=/a", "[Service]\nReadOnlyDirectories=", "ReadOnlyPaths: /a"),
        ("service", "Service.ReadOnlyPaths=/a", "[Service]\nReadWritePaths=", "ReadOnlyPaths: /a"),
        ("service", "Service.TimeoutStopSec=7s", "[Service]\nTimeoutSec=9s", "TimeoutStopSec: 7s"),
        ("service", "Service.TimeoutSec=7s", "[Service]\nTimeoutStopSec=9s", "TimeoutStopSec: 7s"),
        ("service", "Unit.FailureAction=reboot", "[Service]\nFailureAction=poweroff", "Failure Action: reboot"),
    ],
)
@pytest.mark.parametrize("file", ["a.{}", "a.{}.d/later.conf"])
def test_a_line_may_set_or_clear_a_key_of_another_name(kind, line, later, shown, file):
    section, key, value = re.split("[.=]", line, maxsplit=2)
    files = {"a.service": SERVICE}
    for name, text in ((f"a.{kind}", f"[{section}]\n{key}={value}"), (file.format(kind), later)):
        files[name] = f"{files.get(name, '')}{text}\n"
    write(files, UNITS)
    dump = loaded_unit(f"a.{kind}")
    assert f"Unit a.{kind}:" in dump
    assert bool(findings({f"etc/systemd/system/a.{kind}": {section: {key: value}}})) == (shown not in dump)


def test_a_drop_in_cannot_change_the_unit_that_a_timer_starts():
    timer = "[Timer]\nOnBootSec=1\nUnit=a.service\n"
    write({"a.service": SERVICE, "t.timer": timer, "t.timer.d/b.conf": "[Timer]\nUnit=b.service\n"}, UNITS)
    assert "Triggers: a.service" in loaded_unit("t.timer")
    (found,) = findings({"etc/systemd/system/t.timer.d/b.conf": {"Timer": {"Unit": "b.service"}}}).values()
    assert found["actual"] == "a.service"


def test_the_drop_ins_of_a_units_other_names_are_those_that_systemd_loads():
    rng = random.Random(3)
    links = {"www@.service": "web-app@.service", "old@.service": "www@.service", "other@.service": "b@.service"}
    write(
        {"web-app@.service": SERVICE, "b@.service": SERVICE, "web-app@x.service.d/m.conf": "[Service]\nNice=1\n"}, UNITS
    )
    for name, target in links.items():
        os.symlink(target, f"{UNITS}/{name}")
    folders = ["www@.service", "www@x.service", "www@y.service", "old@x.service", "other@x.service", "web-@x.service"]
    folders += ["web-@.service", "web-.service", "service"]
    for folder in folders * max(SEEDS // 8, 1):
        file = f"{folder}.d/{rng.choice('mzz')}.conf"
        write({file: "[Service]\nNice=2\n"}, UNITS)
        nice = re.findall(r"Nice: (.*)", loaded_unit("web-app@x.service"))[0]
        found = findings({"etc/systemd/system/web-app@x.service.d/m.conf": {"Service": {"Nice": "1"}}})
        assert bool(found) == (nice != "1"), file
        os.remove(f"{UNITS}/{file}")


def test_a_drop_in_of_an_alias_is_read_with_the_unit_and_says_what_it_overrides():
    write(
        {
            "root/lib/systemd/system/ssh.service": f"{SERVICE}User=ssh\n",
            f"{UNITS}/ssh.service.d/z.conf": "[Service]\nNice=2\n",
        }
    )
    os.symlink("/lib/systemd/system/ssh.service", f"{UNITS}/sshd.service")
    run("baseline", "root")
    write({"sshd.service.d/a.conf": "[Service]\nUser=root\nNice=1\n"}, UNITS)
    file = "etc/systemd/system/sshd.service.d/a.conf"
    assert ask("scan").findings[file]["note"].startswith("overrides lib/systemd/system/ssh.service:Service.User;")
    assert list(findings({file: {"Service": {"Nice": "1", "User": "root"}}})) == [f"{file}:Service.Nice"]


@needs_root
def test_the_sysctls_are_those_that_systemd_sets():
    """It sets them in a network of its own. The key is one that is 0 until something sets it."""
    rng, key = random.Random(4), "net.ipv4.conf.lo.tag"
    names = [key, "net/ipv4/conf/lo/tag", "/net/ipv4/conf/lo/tag", f"-{key}", "net.ipv4.conf.*.tag", "net.*.tag"]
    names += ["net.ipv4.conf.l?.tag", "net.ipv4.conf.{lo,x}*.tag", "net.ipv4.conf.*.ta[g]"]
    lines = [f"{name} = {value}" for name in names for value in (1, 2)] + [f"-{key}"] * 3
    roots = [f"{number}/etc/sysctl.d" for number in range(6 * SEEDS)]
    for root in roots:
        write({f"{name}.conf": "\n".join(rng.choices(lines, k=2)) + "\n" for name in "ab"}, f"root/{root}")
    setting, reading = program("systemd-sysctl", "/lib/systemd/systemd-sysctl"), "/proc/sys/" + key.replace(".", "/")
    script = "".join(f"echo 0 > {reading}; {setting} $PWD/root/{root}/*.conf; cat {reading}\n" for root in roots)
    done = subprocess.run([program("unshare"), "--net", "sh", "-c", script], capture_output=True, text=True)
    theirs = dict(zip(roots, done.stdout.split(), strict=True))
    assert set(theirs.values()) == {"0", "1", "2"}
    for value in "12":
        found = findings({f"{root}/a.conf": {key: value} for root in roots})
        assert {name.rpartition("/")[0] for name in found} == {root for root in roots if theirs[root] != value}


@pytest.mark.parametrize(
    ("key", "later", "actual"),
    [
        ("net.ipv4.ip_forward", "net.ipv4.conf.all.forwarding = 2", "2"),
        ("vm.dirty_ratio", "vm.dirty_bytes = 8192", "0"),
    ],
)
def test_a_sysctl_may_be_changed_through_another(key, later, actual):
    write({"a.conf": f"{key} = 1\n", "b.conf": f"{later}\n"}, "root/etc/sysctl.d")
    (found,) = findings({"etc/sysctl.d/a.conf": {key: "1"}}).values()
    assert found["actual"] == actual
    assert found["note"] == f"`{later.split()[0]}` in etc/sysctl.d/b.conf wins"
