"""A declared field is compared with each line that sets it, in whichever section, case or form that is written."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.support.commands import ask, run
from tests.support.files import write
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
        ("a.repo", "[main]\ngpgcheck=1\n[main]\n", "gpgcheck=0\n", {"main": {"gpgcheck": 1}}),
        ("postgresql.conf", "ssl = on\n", "SSL = off\n", {"ssl": "on"}),
        ("httpd.conf", "TraceEnable Off\n", "traceenable On\n", {"TraceEnable": "Off"}),
        ("sudoers", "Defaults use_pty\n", "Defaults !use_pty\n", {"Defaults": {"use_pty": "(set)"}}),
        ("sudoers", "Defaults !visiblepw\n", "Defaults visiblepw\n", {"Defaults": {"!visiblepw": "(set)"}}),
        ("logrotate.conf", "compress\n", "nocompress\n", {"compress": "(set)"}),
        ("logrotate.conf", "weekly\n", "yearly\n", {"weekly": "(set)"}),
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


def test_a_negation_does_not_pass_for_what_it_negates():
    path = declare("logrotate.conf", "nocompress\n", {"compress": "(set)"})
    assert ask("check", *DECLARED).values == {"logrotate.conf:compress": ("(set)", "nocompress")}
    assert run("apply", "--yes", *DECLARED).code == 0
    assert Path(path).read_text() == "compress\n"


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
