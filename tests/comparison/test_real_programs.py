"""Mutate a file, ask the program that reads it, and require a warning whenever its reading has changed."""

import json
import os
import random
import re
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml

from tests.support.commands import TREES, ask
from tests.support.faults import in_namespace
from tests.support.files import write
from tests.support.programs import program

MUTANTS = 60 * int(os.environ.get("SEEDS", 8)) // 8
INSERTS = [*" \t\"'\\#;=:,\r", "\u00a0", "\ufeff", "\f", " # c", " \\\n", "\n", "$", "\n# c\n", "  "]


def mutant(rng, text):
    for _ in range(rng.choice([1, 1, 2])):
        lines = text.split("\n")[:-1]
        at = rng.randrange(len(lines))
        line = lines[at]
        edges = [match.start() for match in re.finditer(r"\b|\W|^|$", line)]
        cut, how = rng.choice(edges), rng.randrange(7)
        if how < 2:
            lines.insert(rng.randrange(len(lines)), lines.pop(at))
        elif how < 4:
            lines[at] = line[:cut] + rng.choice(INSERTS) + line[cut:]
        elif how == 4:
            lines[at] = line[:cut] + line[cut + 1 :] if rng.random() < 0.5 else re.sub("[\"']", "", line)
        elif how == 5:
            lines[at] = re.sub(r"\w+$" if rng.random() < 0.5 else r"^\W*\w+", lambda word: word[0].swapcase(), line)
        else:
            old, new = rng.choice([("=", ": "), ("=", " = "), (" ", "="), (" ", "\t"), ("_", "-"), ('"', "'")])
            lines[at] = line.replace(old, new, rng.choice([1, 2]))
        text = "\n".join(lines) + "\n"
    return text


def said(*command, **options):
    done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, timeout=60, **options)
    return done.returncode, done.stdout


def sshd(path):
    if not os.path.exists("host_key"):
        subprocess.run([program("ssh-keygen"), "-qt", "ed25519", "-N", "", "-f", "host_key"], check=True)
    private_run = in_namespace("mount -t tmpfs -o mode=755 none /run && mkdir /run/sshd")
    command = [*private_run, program("sshd", "/usr/sbin/sshd"), "-T", "-h", os.path.abspath("host_key"), "-f", path]
    return [said(*command, "-C", f"user={user},host=h,addr=10.0.0.1") for user in ("al", "bob")]


def ssh(path):
    return [said(program("ssh"), "-G", "-F", path, host) for host in ("a.test", "b.test")]


def systemd(path):
    """Its dump of the loaded unit, without what names the file or the moment."""
    environment = os.environ | {
        "SYSTEMD_LOG_LEVEL": "debug",
        "SYSTEMD_UNIT_PATH": os.path.dirname(os.path.abspath(path)),
    }
    status, dump = said(program("systemd-analyze"), "verify", "--man=no", "--generators=no", path, env=environment)
    lines = [line for line in dump.split(b"\n") if not re.search(rb"Path: .*\.service|Timestamp|Invocation", line)]
    return status, sorted(lines), [line for line in lines if b"Command Line" in line]


def dash(path):
    return said(
        program("dash"), "-c", f". ./{path}; set | grep -v '^PPID='; export -p", env={"HOME": "/h", "PATH": "/bin"}
    )


def git(path):
    status, listing = said(program("git"), "config", "--file", path, "--list", "-z")
    return status, sorted(listing.split(b"\0"), key=lambda entry: entry.partition(b"\n")[0])


def mysql(path):
    """The options in force: of two that set the same variable, the last wins."""
    status, listing = said(program("my_print_defaults"), f"--defaults-file={path}", "mysqld", "server")
    options = [line.partition(b"=") for line in listing.split(b"\n")]
    named = [(name.replace(b"_", b"-"), *value) for name, *value in options]
    return status, {option[0].replace(b"--skip-", b"--"): option for option in named}


def pwck(path):
    status, complaints = said(program("pwck", "/usr/sbin/pwck"), "--read-only", path, os.devnull)
    return status, sorted(complaints.split(b"\n"))


def library(load):
    def reading(path):
        try:
            return json.dumps(load(Path(path).read_bytes().decode()), sort_keys=True, default=repr)
        except (ValueError, TypeError, yaml.YAMLError):
            return None

    return reading


FILES = {
    "sshd_config": (sshd, 'Port 22\nPermitRootLogin no\n# why\nKbdInteractiveAuthentication no\nChallengeResponseAuthentication yes\nAllowUsers al bob\nBanner "/a b"\nForceCommand echo a #b\nmatch user al\n  PermitTTY no\n  MaxAuthTries 2\n'),
    "ssh_config": (ssh, 'SendEnv LANG\nHost a.test\n  User al\n  ProxyJump j.test\n  ProxyCommand nc "a b" 22\n# why\nHost *\n  User bob\n  Compression yes\n'),
    "a.service": (systemd, '[Unit]\nDescription=An app\nDefaultDependencies=no\nConditionHost=\nConditionPathExists=/go\n# why\n[Service]\nUser=nobody\nEnvironment="A=b c" D=e\nExecStart=/bin/echo a \\\n  "b c"\nTimeoutSec=5\nTimeoutStopSec=9\nNoNewPrivileges=true\n'),
    "default/a": (dash, 'ON=true\nOPTS="-a -b"\n# why\nexport DIR=/srv\nLOG="$DIR/log"\nPRICE=\'$5\'\nEMPTY=\nHOMELY="~"\n'),
    ".gitconfig": (git, '[user]\n\tname = A B\n\temail = a@b.test\n# why\n[core]\n\teditor = "vi # x"\n\tbare\n[remote "Origin"]\n\turl = a\n\turl = b\n'),
    "my.cnf": (mysql, '[mysqld]\nport = 1\nmax_connections=9\n# why\nlocal-infile\nskip-local-infile\ninit_connect="SET a # b"\n[server]\nport=2\n'),
    "etc/passwd": (pwck, "root:x:0:0:root:/root:/bin/sh\nbin:x:2:2:A B:/bin:/bin/false\ndaemon:x:1:1::/usr:/bin/false\n"),
    "a.json": (library(json.loads), '{\n"a": "false",\n"b": [1, "2"],\n"c": {"d": "x y"},\n"e": "[1]",\n"f": true\n}\n'),
    "a.yaml": (library(yaml.safe_load), 'a: "no"\nb:\n- 1\n- "2"\n# why\nc:\n  d: x y\n  "on": true\ne: |\n  text\nf: "1:30"\n'),
    "a.toml": (library(tomllib.loads), 'a = "1"\nb = [1, "2"]\n# why\nwhen = "2026-01-01"\n[c]\nd = "x\\ty"\n"e.f" = true\n'),
}  # fmt: skip


@pytest.mark.parametrize("name", FILES)
def test_a_changed_reading_is_a_warning(name):
    (judge, text), rng = FILES[name], random.Random(name)
    mutants = {f"{number}/{name}": mutant(rng, text) for number in range(MUTANTS)}
    mutants = {path: changed for path, changed in mutants.items() if changed != text}
    write(dict.fromkeys(mutants, text), "golden")
    write(mutants, "actual")
    findings = ask("check", *TREES).findings.values()
    assert {finding["resource"] for finding in findings} == set(mutants)

    def reading(text):
        write({f"judged/{name}": text})
        return judge(f"judged/{name}")

    warned = {finding["resource"] for finding in findings if finding["severity"] == "warning"}
    original = reading(text)
    assert [changed for path, changed in mutants.items() if path not in warned and reading(changed) != original] == []
    # The judge can tell a change from none, so the line above can fail.
    assert reading(text) == original
    assert any(reading(mutants[path]) != original for path in sorted(warned))
