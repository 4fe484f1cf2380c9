"""`apply` writes a declared value so that the file's own program reads that value, or else leaves the file alone."""

import glob
import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support.commands import ask, run
from tests.support.files import write
from tests.support.programs import program

DECLARED = ["--record", "record.json", "--actual", "etc"]
VALUES = [
    "plain", "two words", "two  spaces", "a; b", "a;b", "a #b", "a#b", "#a", 'say "hi" now', 'one " quote', "it's",
    "C:\\temp\\new", "end\\", "a=b", "(a) & !b", "costs $5", "yes we can", "none", " edges ", "{a}", "caf\u00e9",
]  # fmt: skip
NEED_ESCAPES = [value for value in VALUES if '"' in value or "\\" in value]


def said(*command):
    return subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=60).stdout


def after(prefix, text):
    return next((line.removeprefix(prefix) for line in text.split("\n") if line.startswith(prefix)), None)


def git(path):
    return said(program("git"), "config", "--file", path, "alias.up").removesuffix("\n")


def ssh(path):
    return after("xauthlocation ", said(program("ssh"), "-G", "-F", path, "a.test"))


def php(path):
    return said(program("php"), "-n", "-c", path, "-r", "echo get_cfg_var('user_agent');")


def mysql(path):
    return after("--init_connect=", said(program("my_print_defaults"), f"--defaults-file={path}", "mysqld"))


def postgresql(path):
    server = program(*sorted(glob.glob("/usr/lib/postgresql/*/bin/postgres")))
    # It lets even root ask for a setting.
    return said(server, "-C", "external_pid_file", "-D", os.path.dirname(path)).removesuffix("\n")


def sudo(path):
    (defaults,) = json.loads(said(program("cvtsudoers"), "--output-format", "json", path))["Defaults"]
    return defaults["Options"][0]["passprompt"]


def apt(path):
    return said(program("apt-config"), "--config-file", path, "dump", "--format", "%v", "Mine")


#: For each file: its judge, its text, the field, and the values that are declined.
FILES = {
    "gitconfig": (git, "[alias]\n\tup = old ; why\n", ("alias", "up"), []),
    "ssh_config": (ssh, "Port 22\n", ("XAuthLocation",), []),
    "php.ini": (php, "[PHP]\nuser_agent = old ; why\n", ("PHP", "user_agent"), []),
    "my.cnf": (mysql, "[mysqld]\ninit_connect = old # why\n", ("mysqld", "init_connect"), []),
    "postgresql.conf": (postgresql, "external_pid_file = 'old'\t# why\n", ("external_pid_file",), []),
    "sudoers": (sudo, "Defaults passprompt=old\n", ("Defaults", "passprompt"), NEED_ESCAPES),
    "apt.conf": (apt, 'Mine "old";\n', ("Mine",), NEED_ESCAPES),
}  # fmt: skip


def declare(values_by_path, field):
    record = {}
    for path, value in values_by_path.items():
        for name in reversed(field):
            value = {name: value}
        record[path] = {"fields": value}
    write({"record.json": json.dumps(record)})


@pytest.mark.parametrize("name", FILES)
def test_the_program_reads_the_declared_value(name):
    judge, text, field, declined = FILES[name]
    values = {f"{number}/{name}": value for number, value in enumerate(VALUES)}
    write(dict.fromkeys(values, text), "etc")
    declare(values, field)

    held = {key.partition(":")[0] for key in ask("apply", "--yes", *DECLARED).held}

    written = {path: value for path, value in values.items() if path not in held}
    assert {path: judge(os.path.abspath(f"etc/{path}")) for path in written} == written
    assert [value for path, value in values.items() if path in held] == declined
    assert all(Path("etc", path).read_text() == text for path in held)
    assert all(("why" in Path("etc", path).read_text()) == ("why" in text) for path in written)
    assert {finding["resource"] for finding in ask("check", *DECLARED).findings.values()} == held


@pytest.mark.parametrize(
    ("name", "text", "field", "value", "written"),
    [
        ("sshd_config", "Port 22\n", ("Banner",), "/etc/my banner", 'Port 22\nBanner "/etc/my banner"\n'),
        ("sshd_config", "Port 22\n", ("Banner",), '"/etc/my banner"', 'Port 22\nBanner "/etc/my banner"\n'),
        ("sshd_config", "AllowUsers a\n", ("AllowUsers",), "al bob", "AllowUsers al bob\n"),
        ("sshd_config", "ForceCommand a #b\n", ("ForceCommand",), "c", "ForceCommand c\n"),
        ("sshd_config", "HostKey /a\n", ("HostKey",), ["/a", "/b c"], 'HostKey /a\nHostKey "/b c"\n'),
        ("php.ini", "error_reporting = 0\n", ("error_reporting",), "E_ALL & ~E_NOTICE", "error_reporting = E_ALL & ~E_NOTICE\n"),
        ("php.ini", "expose_php = On\n", ("expose_php",), "Off", "expose_php = Off\n"),
        ("redis.conf", "dir /a\n", ("dir",), "/b c", 'dir "/b c"\n'),
        ("redis.conf", "save 1 1\n", ("save",), "60 5", "save 60 5\n"),
        ("a.properties", "a=b\n", ("a",), "C:\\temp\\caf\u00e9", "a=C:\\\\temp\\\\caf\\u00e9\n"),
        ("a.properties", "a=b\n", ("a",), "http\\://h", "a=http\\://h\n"),
        ("nginx.conf", "root /a;\n", ("root",), "/b c", 'root "/b c";\n'),
        ("httpd.conf", "DocumentRoot /a\n", ("DocumentRoot",), "/b c", 'DocumentRoot "/b c"\n'),
        ("ucf.conf", "A=1\n", ("B",), "2", "A=1\nB=2\n"),
        ("haproxy.cfg", "global\n  chroot /a\n", ("global", "chroot"), "/b c", 'global\n  chroot "/b c"\n'),
        ("apt.conf", 'Proxy "a";\n', ("Proxy",), "http://b.test", 'Proxy "http://b.test";\n'),
        ("logrotate.conf", "weekly\n", ("compress",), "(set)", "weekly\ncompress\n"),
        ("a.service", "[Service]\nUser=a\n", ("Service.User",), "b", "[Service]\nUser=b\n"),
        ("gitconfig", "[user]\nname = a\n", ("user.name",), "b", "[user]\nname = b\n"),
        ("gitconfig", '[remote "o"]\nurl = a\n', ("remote.o.url",), "b", '[remote "o"]\nurl = b\n'),
        ("gitconfig", "", ("remote", "o", "url"), "b", '[remote "o"]\nurl = b\n'),
        ("php.ini", "[opcache]\n", ("opcache.enable",), "1", "opcache.enable = 1\n[opcache]\n"),
        ("postgresql.conf", "port = 1\n", ("auto_explain", "log_analyze"), "on", "port = 1\nauto_explain.log_analyze = on\n"),
        ("nginx.conf", "", ("add_header", "Vary"), "a, b", 'add_header Vary "a, b";\n'),
        ("nginx.conf", "", ("add_header", "Vary"), "a, b always", 'add_header Vary "a, b" always;\n'),
        ("sshd_config", "AllowUsers b\n", ("AllowUsers",), ["a"], "AllowUsers a\n"),
        ("a.env", "B='[\"b\"]'\n", ("B",), ["a"], "B='[\"a\"]'\n"),
        ("a.env", "B=1\n", ("B",), '"a b"', 'B="a b"\n'),
        ("cron.d/a", "A=1\n@daily root b\n", ("MAILTO",), "", 'A=1\nMAILTO = ""\n@daily root b\n'),
        ("anacrontab", "1 5 a b\n", ("MAILTO",), "ops", "MAILTO=ops\n1 5 a b\n"),
        ("logrotate.conf", "weekly\ninclude /a\n", ("rotate",), "4", "weekly\nrotate = 4\ninclude /a\n"),
        ("a.yaml", "app: a\n", ("app.example/name",), 2, "app: a\napp.example/name: 2\n"),
    ],
)  # fmt: skip
def test_a_value_gets_quotes_only_where_it_needs_them(name, text, field, value, written):
    write({f"etc/{name}": text})
    declare({name: value}, field)
    assert run("apply", "--yes", *DECLARED).code == 0
    assert Path("etc", name).read_text() == written
    assert run("check", *DECLARED).code == 0


@pytest.mark.parametrize(
    ("name", "text", "field", "value", "cause"),
    [
        ("sshd_config", "AllowUsers a\n", ("AllowUsers",), "o'brien", "leaves a quote open"),
        ("a.ini", "a = 1\n", ("a",), "b ; c", "comments after a value"),
        ("ucf.conf", "A=1\n", ("A",), "b reboot", "may be a shell"),
        ("php.ini", "a = 1\n", ("a",), "${HOME}/b", "variable"),
        ("ntp.conf", "driftfile /a\n", ("driftfile",), "/b#c", "may start a comment"),
        ("sshd_config", "UsePAM no\n", ("UsePAM",), True, "`yes` or `no`"),
        ("nginx.conf", "gzip on;\n", ("sendfile",), False, "`on` or `off`"),
        ("logrotate.conf", "weekly\n", ("compress",), True, "`(set)`"),
        ("a.ini", "[a]\nx = 1\n", ("a.x",), "2", "a: {x: ...}"),
        ("a.yaml", "a:\n  b:\n    x: 1\n", ("a", "b.y"), "2", "b: {y: ...}"),
        ("nginx.conf", "http {\n}\nevents {\n use epoll;\n}\n", ("events.use",), "poll", "events: {use: ...}"),
        ("nginx.conf", "http {\n}\n", ("http.server_tokens",), "off", "http: {server_tokens: ...}"),
        ("sudoers", "Defaults env_reset\n", ("Defaults", "use_pty"), True, "`(set)`"),
        ("sudoers", "Defaults env_reset, !use_pty\n", ("Defaults", "use_pty"), "(set)", "other settings too"),
        ("my.cnf", "[mysqld]\nport=1\n", ("port",), "2", "in a section"),
        ("a.ini", "[a]\nx = 1\n", ("b", "y"), " a", "cannot be changed"),
        ("a.ini", "[a]\nx = b\n", ("a", "x"), ["a"], "cannot be changed"),
        ("a.env", "A=1\n", ("C", "x"), "y", "cannot be changed"),
        ("sshd_config", "Port 22\n", ("Ciphers",), ["a", "b"], "only one line"),
        ("a.env", "A=1\n", ("B",), ["a", "b"], "only one line"),
        ("postgresql.conf", "port = 1\n", ("shared_preload_libraries",), ["a", "b"], "only one line"),
    ],
)
def test_a_value_whose_reading_is_in_doubt_is_not_written(name, text, field, value, cause):
    write({f"etc/{name}": text})
    declare({name: value}, field)
    (reason,) = ask("apply", "--yes", *DECLARED).held.values()
    assert cause in reason
    assert Path("etc", name).read_text() == text


@pytest.mark.parametrize(
    ("name", "text", "section", "added"),
    [
        ("a.ini", "[a]\nx = 1\n", ("b",), "[b]\ny = 2\nz = 3\n"),
        ("a.service", "[Unit]\nx=1\n", ("Service",), "[Service]\ny=2\nz=3\n"),
        ("haproxy.cfg", "global\n  daemon\n", ("defaults",), "defaults\ny 2\nz 3\n"),
        ("sshd_config", "Port 22\n", ("Match", "User bob"), "Match User bob\ny 2\nz 3\n"),
    ],
)
def test_a_new_section_is_written_once(name, text, section, added):
    write({f"etc/{name}": text})
    declare({name: {"y": "2", "z": "3"}}, section)
    assert run("apply", "--yes", *DECLARED).code == 0
    assert Path("etc", name).read_text() == text + added


def test_a_value_that_a_comment_cuts_short_is_not_the_declared_one():
    write({"etc/gitconfig": "[alias]\nup = !git fetch; git rebase\n"})
    declare({"gitconfig": "!git fetch; git rebase"}, ("alias", "up"))
    assert ask("check", *DECLARED).values == {"gitconfig:alias.up": ("!git fetch; git rebase", "!git fetch")}


def test_a_quoted_value_does_not_hide_the_drop_in_that_wins():
    main = 'Include sshd_config.d/*.conf\nBanner "/a b"\n'
    write({"ssh/sshd_config": main, "ssh/sshd_config.d/a.conf": "Banner /c\n"}, "etc")
    declare({"ssh/sshd_config": "/a b"}, ("Banner",))
    assert ask("check", *DECLARED).values == {"ssh/sshd_config:Banner": ("/a b", "/c")}


def test_an_adopted_value_is_applied_with_the_same_meaning():
    write({"etc/gitconfig": '[alias]\nup = log --format="%h; %s"\n'})
    adopted = git("etc/gitconfig")
    declare({"gitconfig": "status"}, ("alias", "up"))
    assert run("adopt", *DECLARED, "gitconfig:alias.up").code == 0
    write({"etc/gitconfig": "[alias]\nup = status\n"})
    assert run("apply", "--yes", *DECLARED).code == 0
    assert git("etc/gitconfig") == adopted
