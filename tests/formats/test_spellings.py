"""A declared field is compared with each line that sets it, in whichever section, case or form that is written."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.support.commands import ask, run
from tests.support.files import stored_bytes, write
from tests.support.programs import program

DECLARED = ["--record", "record.json", "--actual", "etc"]


def declare(name, text, fields):
    write({f"etc/{name}": text, "record.json": json.dumps({name: {"fields": fields}})})
    return str(Path("etc", name).resolve())


def last_line(name, *arguments):
    done = subprocess.run([program(name), *arguments], capture_output=True, text=True, stdin=subprocess.DEVNULL)
    return done.stdout.strip().split("\n")[-1]


def git(path):
    return last_line("git", "config", "--file", path, "http.sslVerify")


def php(path):
    return last_line("php", "-n", "-c", path, "-r", "echo ini_get('memory_limit');")


def mysql(path):
    return last_line("my_print_defaults", f"--defaults-file={path}", "mysqld", "server").partition("=")[2]


def apt(path):
    return last_line("apt-config", "--config-file", path, "dump", "--format", "%v", "Mine::Get::Allow")


@pytest.mark.parametrize("first", ["1", "3"])
@pytest.mark.parametrize(
    ("judge", "name", "text", "fields"),
    [
        (git, "gitconfig", "[http]\nsslVerify = ?\n[user]\nname = a\n[http]\nsslVerify = 2\n", {"http.sslVerify": 1}),
        (git, "gitconfig", "[http]\nsslVerify = ?\n[HTTP]\nsslverify = 2\n", {"http.sslVerify": 1}),
        (php, "php.ini", "[PHP]\nmemory_limit = ?G\n[Session]\nmemory_limit = 2G\n", {"PHP": {"memory_limit": "1G"}}),
        (php, "php.ini", "[PHP]\nmemory_limit = 2G\n", {"memory_limit": "1G"}),
        (mysql, "my.cnf", "[mysqld]\nserver-id = ?\nserver_id = 2\n", {"mysqld.server-id": 1}),
        (mysql, "my.cnf", "[mysqld]\nserver-id = ?\n[server]\nloose-server-id = 2\n", {"mysqld.server-id": 1}),
        (apt, "apt.conf", 'Mine::Get::Allow "?";\nmine { Get { allow "2"; }; };\n', {"Mine::Get::Allow": 1}),
    ],
)
def test_the_program_reads_the_declared_value_whatever_overrode_it(judge, name, text, fields, first):
    path = declare(name, text.replace("?", first), fields)
    assert judge(path).removesuffix("G") == "2"
    assert run("check", *DECLARED).code == 1

    assert run("apply", "--yes", *DECLARED).code == 0

    assert judge(path).removesuffix("G") == "1"
    assert run("check", *DECLARED).code == 0


@pytest.mark.parametrize(
    ("name", "right", "override", "fields"),
    [
        ("a.service", "[Service]\nUser=app\n[Install]\nAlias=b\n[Service]\n", "User=root\n", {"Service.User": "app"}),
        ("postgresql.conf", "ssl = on\n", "SSL = off\n", {"ssl": "on"}),
        ("sudoers", "Defaults use_pty\n", "Defaults !use_pty\n", {"Defaults": {"use_pty": "(set)"}}),
        ("sudoers", "Defaults !visiblepw\n", "Defaults visiblepw\n", {"Defaults": {"!visiblepw": "(set)"}}),
        ("my.cnf", "[mysqld]\nssl\n", "skip-ssl\n", {"mysqld.ssl": "(set)"}),
        ("haproxy.cfg", "defaults\noption a\n", "no option a\n", {"defaults": {"option": {"a": "(set)"}}}),
    ],
)
def test_a_line_that_undoes_a_declared_one_is_drift_and_is_removed(name, right, override, fields):
    declare(name, right, fields)
    assert run("check", *DECLARED).code == 0
    path = declare(name, right + override, fields)
    assert run("check", *DECLARED).code == 1
    assert run("apply", "--yes", *DECLARED).code == 0
    assert Path(path).read_text() == right


@pytest.mark.parametrize(
    ("name", "text", "fields"),
    [
        ("a.repo", "[main]\ngpgcheck=1\n[main]\ngpgcheck=0\n", {"main": {"gpgcheck": 1}}),
        ("httpd.conf", "TraceEnable Off\ntraceenable On\n", {"TraceEnable": "Off"}),
        ("logrotate.conf", "weekly\n/a {\n rotate 1\n}\ndaily\n/b {\n rotate 2\n}\n", {"weekly": "(set)"}),
        ("php.ini", "[PHP]\nextension=a\n[Session]\nextension=b\n", {"PHP.extension": "a"}),
        ("gitconfig", "[include]\npath = a\n[include]\npath = b\n", {"include.path": "a"}),
        ("my.cnf", "[mysqld]\nplugin-load-add=a\n[mariadb]\nplugin_load_add=b\n", {"mysqld.plugin-load-add": "a"}),
        ("apt.conf", 'A::B {"a";};\nA { B {"b";}; };\n', {"A::B": {"item": "a"}}),
        ("a.service", "[Service]\nEnvironment=A=1\n[Service]\nEnvironment=B=2\n", {"Service.Environment": "A=1"}),
        ("sudoers", "Defaults use_pty\nDefaults passwd_tries=3, !use_pty\n", {"Defaults": {"use_pty": "(set)"}}),
        ("sudoers", "Defaults passwd_tries=3, use_pty\n", {"Defaults": {"passwd_tries": 1}}),
    ],
)
def test_a_line_that_may_do_more_than_override_is_drift_and_is_left_alone(name, text, fields):
    path = declare(name, text, fields)
    assert run("check", *DECLARED).code == 1
    assert ask("apply", "--yes", *DECLARED).held
    assert Path(path).read_text() == text


def test_a_negation_does_not_pass_for_what_it_negates_and_is_not_adopted_as_its_value():
    fields = {"/a": {"compress": "(set)"}}
    path = declare("logrotate.conf", "/a {\nnocompress\n}\n", fields)
    assert list(ask("check", *DECLARED).values.values()) == [("(set)", "(undone by nocompress)")]
    assert "declare that line" in run("adopt", *DECLARED, "logrotate.conf").out
    assert json.loads(Path("record.json").read_text()) == {"logrotate.conf": {"fields": fields}}
    assert run("apply", "--yes", *DECLARED).code == 0
    assert Path(path).read_text() == "/a {\ncompress\n}\n"


def test_no_line_of_php_is_global_after_a_section_for_one_path():
    path = declare("php.ini", "[PHP]\n[PATH=/a]\nx=1\n[Session]\nmemory_limit=1G\n", {"PHP.memory_limit": "1G"})
    assert php(path) != "1G"
    assert run("apply", "--yes", *DECLARED).code == 0
    assert php(path) == "1G"


@pytest.mark.parametrize(
    ("name", "text", "fields"),
    [
        ("php/8.2/fpm/pool.d/a.conf", "[a]\nuser = a\n[b]\nuser = b\n", {"a": {"user": "a"}}),
        ("php.ini", "[PHP]\nprecision = 1\n[PATH=/a]\nprecision = 2\n", {"PHP.precision": 1}),
        ("wg0.conf", "[Peer]\nEndpoint = a\n[Peer]\nEndpoint = b\n", {"Peer": {"Endpoint": "a"}}),
        ("a.network", "[Route]\nGateway=a\n[Route]\nGateway=b\n", {"Route.Gateway": "a"}),
        ("my.cnf", "[mysqld]\nport = 1\n[client]\nport = 2\n", {"mysqld.port": 1}),
        ("gitconfig", '[remote "a"]\nurl = a\n[remote "A"]\nurl = b\n', {"remote.a.url": "a"}),
        ("httpd.conf", "SetEnv a 1\nSetEnv A 2\n", {"SetEnv": {"a": 1}}),
        ("sudoers", "Defaults use_pty\nDefaults a, use_pty\nDefaults:b !use_pty\n", {"Defaults": {"use_pty": "(set)"}}),
        ("sudoers", "Defaults env_reset, passwd_tries=3\n", {"Defaults": {"env_reset": "(set)", "passwd_tries": 3}}),
        ("my.cnf", "[mysqld]\nport = 1\n[mariadb]\nport = 1\n", {"mysqld.port": 1}),
        ("apt.conf", 'A::B "1";\na::b "1";\n', {"A::B": 1}),
        ("cron.d/a", 'MAILTO=""\n', {"MAILTO": ""}),
    ],
)
def test_a_line_that_sets_something_else_is_no_drift(name, text, fields):
    declare(name, text, fields)
    assert ask("check", *DECLARED).values == {}


def test_an_override_is_found_in_a_closed_file_and_is_not_shown():
    path = declare(
        "my.cnf", "[client]\npassword = CANARY1\n[Client]\npassword = CANARY2\n", {"client.password": "CANARY1"}
    )
    Path(path).chmod(0o600)
    result = run("scan", *DECLARED)
    assert result.code == 1
    assert "my.cnf:client.password" in result.out
    assert "CANARY" not in result.out


def test_a_value_is_adopted_from_the_line_that_spells_its_name_otherwise():
    declare("postgresql.conf", "SSL = off\n", {"ssl": "on"})
    assert run("adopt", *DECLARED, "postgresql.conf:ssl").code == 0
    assert json.loads(Path("record.json").read_text()) == {"postgresql.conf": {"fields": {"ssl": "off"}}}


@pytest.mark.parametrize("second", ["CANARY1", "CANARY2"])
@pytest.mark.parametrize(
    ("name", "text", "fields"),
    [
        ("my.cnf", "[client]\npassword=CANARY1\nport=1\n[client]\npassword=?\n", {"client.password": "CANARY1"}),
        ("sudoers", "Defaults a, secret=CANARY1\nDefaults secret=?\n", {"Defaults": {"secret": "CANARY1"}}),
    ],
)
def test_a_secret_that_is_set_twice_in_an_open_file_is_not_stored(name, text, fields, second):
    declare(name, text.replace("?", second), fields)
    assert run("scan", *DECLARED).code == (second != "CANARY1")
    assert b"CANARY" not in stored_bytes(".driftline")
