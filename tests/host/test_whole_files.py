"""What is shown of a file that is new, gone or closed, and which changes are critical for what they are."""

import os
from pathlib import Path

import pytest

from tests.formats.samples import ALICE, BOB, SAMPLES
from tests.support.commands import TREES, ask, run, sql
from tests.support.files import stored_bytes, write

CONFIG = '[target.etc]\nactual = "etc"\npreset = "linux"\n'
OPENED = CONFIG + '[[target.etc.rule]]\nmatch = "**"\nsensitive = "secrets"\n'
HBA = "postgresql/15/main/pg_hba.conf"


def closed(files):
    write(files, "etc")
    for name in files:
        os.chmod(f"etc/{name}", 0o600)


def edit(name, old, new):
    path = Path("etc", name)
    path.write_text(path.read_text().replace(old, new))


def row(key):
    return " ".join(next(line for line in run("check", "--all").out.splitlines() if f" {key} " in line).split())


@pytest.mark.parametrize("command", ["check", "scan"])
def test_a_new_and_a_deleted_file_show_their_text_owner_and_mode(etc, command):
    run("baseline", "etc")
    write({"cron.d/evil": "# Ours.\n* * * * * root mysqldump -pCANARY-1 app\n"}, etc)
    os.remove("etc/motd")
    found = ask(command).findings
    assert found["cron.d/evil"]["diff"].endswith("+* * * * * root mysqldump -p(sensitive) app")
    assert found["cron.d/evil"]["note"] == f"owner {etc.owner()}, group {etc.group()}, mode 0644"
    assert found["motd"]["diff"].endswith("-This host is managed. Changes by hand are reported.")
    assert "(absent) -> file: * * * * * root mysql" in row("cron.d/evil")
    assert b"CANARY" not in stored_bytes(".driftline")


def test_a_new_closed_file_shows_no_text_and_one_that_is_closed_later_loses_it(etc):
    run("baseline", "etc")
    closed({"one": "CANARY-1\n"})
    write({"two": "CANARY-2\n"}, etc)
    assert {key: bool(found["diff"]) for key, found in ask("scan").findings.items()} == {"one": False, "two": True}
    os.chmod("etc/two", 0o600)
    assert "CANARY" not in ask("scan").out + ask("status").out
    assert b"CANARY" not in stored_bytes(".driftline")


def test_a_text_files_row_shows_its_first_changed_line(etc):
    run("baseline", "etc")
    edit("profile.d/editor.sh", "=vi", "=ed")
    write({"motd": "one\ntwo\nthree\n"}, etc)
    assert "export EDITOR=vi -> export EDITOR=ed" in row("profile.d/editor.sh:@content")
    assert "-> one (and 2 more)" in row("motd:@content")


def test_a_row_says_when_lines_have_only_moved():
    write({"golden/motd": "one\ntwo\nthree\n", "actual/motd": "two\nthree\none\n"})
    assert "the recorded order -> 1 line moved" in run("check", *TREES).out


def test_a_changed_secret_is_not_called_a_moved_line():
    write({"golden/a.sh": "mysql -pCANARY1\n", "actual/a.sh": "mysql -pCANARY2\n"})
    assert "mysql -p(sensitive) -> mysql -p(sensitive)" in run("check", *TREES).out


def test_beside_a_secret_the_rest_of_a_line_is_shown_and_restored(etc):
    job = "0 1 * * * root curl -u app:CANARY-1 https://a.test/ping\n"
    write({"cron.d/ping": job}, etc)
    run("baseline", "etc")
    edit("cron.d/ping", "a.test", "b.test")
    assert ask("scan").values["cron.d/ping:curl.command"][1] == "curl -u app:(sensitive) https://b.test/ping"
    assert run("apply", "--yes").code == 0
    assert Path("etc/cron.d/ping").read_text() == job
    edit("cron.d/ping", "curl -u", "curl -x")
    assert ask("check").values == {"cron.d/ping:curl.command": ("(sensitive)", "(sensitive)")}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("nginx/nginx.conf", "map $arg_a $b {\n  https://app:CANARY@a.test 1;\n}\n"),
        ("apt/sources.list", "deb https://app:CANARY@a.test/apt stable main\n"),
        ("fstab", "//a/b /mnt cifs user=app,password=CANARY 0 0\n"),
        ("haproxy/haproxy.cfg", "listen a\n  stats auth one:first-one\n  stats auth admin:CANARY\n"),
        ("pam.d/db", "auth required pam_mysql.so user=pam passwd=CANARY\n"),
        ("network/interfaces", "iface wlan0 inet dhcp\n  wpa-psk CANARY\n"),
        (HBA, 'host all all ::/0 ldap ldapbindpasswd="CANARY"\n'),
        ("shadow", "root:CANARY:1:2:3:4:::\n"),
        ("shadow", "root:CANARY:1:2:3:4:::\nbroken\n"),
        ("gshadow", "staff:CANARY::\n"),
        ("api.token", "CANARY\n"),
        ("site.pem", "-----BEGIN PRIVATE KEY-----\nCANARY\n-----END PRIVATE KEY-----\n"),
    ],
)
def test_the_secrets_of_an_opened_file_stay_hidden(name, text):
    closed({name: text})
    write({"driftline.toml": OPENED})
    run("baseline")
    edit(name, "CANARY", "CANARYX")
    ran = ask("scan")
    assert ran.code == 1
    assert "CANARY" not in ran.out + run("explain", "**").out + run("plan").out
    assert b"CANARY" not in stored_bytes(".driftline")


def test_closed_files_are_hidden_whole_until_a_rule_opens_them_and_after_it_has_gone(etc):
    closed({"sudoers": "WHO ALL=/bin/ls\n"})
    write({"driftline.toml": CONFIG})
    run("baseline")
    edit("sudoers", "ls", "cat")
    assert ask("scan").values == {"sudoers:@content": ("(sensitive)", "(sensitive)")}
    assert b"WHO" not in stored_bytes(".driftline")

    edit("sudoers", "cat", "ls")
    write({"driftline.toml": OPENED})
    assert run("scan").code == 0
    edit("sudoers", "ls", "cat")
    edit("shadow", "CANARYhash", "CANARYother")
    assert ask("scan").values == {
        "shadow:alice.password": ("(sensitive)", "(sensitive)"),
        "sudoers:WHO": ("ALL=/bin/ls", "ALL=/bin/cat"),
    }
    assert b"CANARY" not in stored_bytes(".driftline")

    write({"driftline.toml": CONFIG})
    assert set(ask("scan").findings) == {"shadow:@content", "sudoers:@content"}
    assert b"/bin/cat" not in stored_bytes(".driftline")
    assert sql("FROM drift_episodes WHERE actual LIKE '%cat'") == []


def test_an_opened_file_is_not_opened_to_other_users_by_an_apply():
    write({"golden/sudoers": "a ALL=ALL\n", "actual/sudoers": "a ALL=ALL\n"})
    os.chmod("actual/sudoers", 0o440)
    write({"driftline.toml": OPENED.replace('"etc"', '"actual"\nrecord = "golden"')})
    assert "--force" in ask("apply", "--yes").held["sudoers:@mode"]


def chmod(name, mode):
    return lambda: os.chmod(f"etc/{name}", mode)


def create(name, text, mode):
    return lambda: (write({name: text}, "etc"), chmod(name, mode)())


KEYS = "app/authorized_keys"
CHANGES = {
    "setuid": (chmod("motd", 0o4644), "critical"),
    "setuid kept": (chmod("app/tool", 0o4750), "warning"),
    "setuid lost": (chmod("app/tool", 0o755), "warning"),
    "a new setuid file": (create("app/sh", "\0", 0o4755), "critical"),
    "world-writable": (chmod("motd", 0o646), "critical"),
    "a new world-writable file": (create("app/x", "x", 0o666), "critical"),
    "a sticky folder": (chmod("app", 0o1777), "warning"),
    "an open folder": (chmod("app", 0o777), "critical"),
    "a new uid 0": (lambda: edit("app/etc/passwd", ":7:", ":0:"), "critical"),
    "a new root": (lambda: edit("app/etc/passwd", "app:", "toor:x:00:1:::\napp:"), "critical"),
    "a new user": (lambda: edit("app/etc/passwd", "app:", "eve:x:10:1:::\napp:"), "warning"),
    "a new key": (lambda: edit(KEYS, "\n", f"\nssh-ed25519 {BOB}\n"), "critical"),
    "a new file of keys": (create("x/authorized_keys", f"ssh-ed25519 {BOB}\n", 0o600), "critical"),
    "a removed key": (lambda: edit(KEYS, "ssh-", "#ssh-"), "warning"),
    "keys that do not parse": (lambda: edit(KEYS, "\n", "\nnonsense\n"), "critical"),
    "trust": (lambda: edit(HBA, "peer", "trust"), "critical"),
    "a new line of trust": (lambda: edit(HBA, "peer", "peer\nhost all all 0.0.0.0/0 trust"), "critical"),
    "another method": (lambda: edit(HBA, "md5", "scram-sha-256"), "warning"),
    "a comment in pg_hba": (lambda: edit(HBA, "# TYPE", "# trust"), "info"),
    "a comment in a crontab": (lambda: edit("crontab", "17 ", "# Hourly.\n17 "), "info"),
}


@pytest.mark.parametrize("what", CHANGES)
def test_severity_follows_what_happened(etc, what):
    write({"app/etc/passwd": "app:x:7:1:::\n", KEYS: f"ssh-ed25519 {ALICE}\n", HBA: SAMPLES[HBA].text}, etc)
    create("app/tool", "\0", 0o4755)()
    write({"driftline.toml": OPENED})
    run("baseline")
    change, severity = CHANGES[what]
    change()
    assert {found["severity"] for key, found in ask("check").findings.items() if key != "x"} == {severity}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root may set a capability")
def test_a_new_capability_is_critical_unless_the_users_own_rule_says_otherwise(etc):
    write({"driftline.toml": CONFIG})
    run("baseline")
    os.setxattr("etc/motd", "security.capability", bytes.fromhex("0100000200200000" + "00" * 12))
    assert ask("check").findings["motd:@capabilities"]["severity"] == "critical"
    write({"driftline.toml": CONFIG + '[[target.etc.rule]]\nmatch = "motd"\nseverity = "info"\n'})
    assert ask("check").findings["motd:@capabilities"]["severity"] == "info"


def test_what_is_said_of_the_content_covers_the_fields_in_every_format():
    write({"hosts": "10.0.0.1 a\n", "fstab": "a /a b\n", "sshd_config": "UsePAM no\n"}, "golden")
    write({"hosts": "10.0.0.2 a\n", "fstab": "a /a c\n", "sshd_config": "UsePAM yes\n"}, "actual")
    assert set(ask("check", *TREES, "--ignore", "**:@content").findings) == set()

    rule = '[[target.t.rule]]\nmatch = ["fstab:@content", "sshd_config:@content"]\nseverity = "critical"\n'
    trigger = '[[target.t.trigger]]\nmatch = "hosts:@content"\ncommand = ["touch", "ran"]\n'
    write({"driftline.toml": f'[target.t]\nrecord = "golden"\nactual = "actual"\n{rule}{trigger}'})
    assert [key for key, found in ask("scan").findings.items() if found["severity"] == "critical"] == [
        'fstab:["/a"].type',
        "sshd_config:UsePAM",
    ]
    run("ack", "fstab:@content", "--for", "1h", "--reason", "r")
    assert run("apply", "--yes", "hosts:@content").code == 0
    assert Path("ran").exists()
    assert {key: found["acknowledged"] for key, found in ask("status").findings.items()} == {
        'fstab:["/a"].type': True,
        "sshd_config:UsePAM": False,
    }
