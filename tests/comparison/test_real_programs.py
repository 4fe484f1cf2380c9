"""Mutate a file, ask the program that reads it, and require a warning whenever its reading has changed."""

import json
import os
import random
import re
import socket
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml

from driftline.collector.formats.grammar import grammars
from driftline.collector.formats.registry import format_for, format_named, format_names
from driftline.collector.layouts.registry import TRAITS
from driftline.schemas.config import Target
from driftline.schemas.rules import Rules
from tests.formats.judges import own_network, sbin
from tests.support.commands import TREES, ask
from tests.support.faults import in_namespace
from tests.support.files import write
from tests.support.programs import program
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

MUTANTS = 60 * int(os.environ.get("SEEDS", 8)) // 8
INSERTS = [*" \t\"'\\#;=:,\r", "\u00a0", "\ufeff", "\f", " # c", " \\\n", "\n", "$", "\n# c\n", "  "]
LINES = [
    "",
    "",
    " ",
    "# c",
    "# c",
    "  # c",
    "#",
    "; c",
    "// c",
    "# c \\",
    '# "c',
    "# {;",
    "#1",
    "#include c",
    "/* # */",
]


def mutant(rng, text):
    for _ in range(rng.choice([1, 1, 2])):
        lines = text.split("\n")[:-1]
        at = rng.randrange(len(lines))
        line = lines[at]
        edges = [match.start() for match in re.finditer(r"\b|\W|^|$", line)]
        cut, how = rng.choice(edges), rng.randrange(11)
        if how < 2:
            lines.insert(rng.randrange(len(lines)), lines.pop(at))
        elif how < 4:
            lines[at] = line[:cut] + rng.choice(INSERTS) + line[cut:]
        elif how == 4:
            lines[at] = line[:cut] + line[cut + 1 :] if rng.random() < 0.5 else re.sub("[\"']", "", line)
        elif how == 5:
            lines[at] = re.sub(r"\w+$" if rng.random() < 0.5 else r"^\W*\w+", lambda word: word[0].swapcase(), line)
        elif how == 6:
            lines.insert(at, rng.choice(LINES))
        elif how == 7:
            lines[at] = rng.choice([" " + line, "\t" + line, line + " ", line + "\t", line.lstrip()])
        elif how in (8, 9) and (spaces := list(re.finditer(r"[ \t]+|[0-9]+:", line))):
            space = rng.choice(spaces)
            new = rng.choice(["", "  ", "\t", "\n", " \\\n"]) if space[0].isspace() else "7:"
            lines[at] = line[: space.start()] + new + line[space.end() :]
        else:
            old, new = rng.choice([("=", ": "), ("=", " = "), (" ", "="), (" ", "\t"), ("_", "-"), ('"', "'")])
            lines[at] = line.replace(old, new, rng.choice([1, 2]))
        text = "\n".join(lines) + "\n"
    return text.removesuffix("\n") if rng.random() < 0.05 else text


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


def sudo(path):
    write({"judged/more/bob": "bob ALL = /bin/id\n"})
    return said(program("cvtsudoers"), "--output-format", "json", path)


def fstab(path):
    return said(program("findmnt"), "--tab-file", path, "--json", "-o", "SOURCE,TARGET,FSTYPE,OPTIONS,FREQ,PASSNO")


def iptables(path):
    """The rules as the kernel has them, in a network of their own."""
    status, saved = said(*own_network("sh", "-c", f"{sbin('iptables-restore')} {path} && {sbin('iptables-save')}"))
    return status, [line for line in saved.split(b"\n") if not line.startswith(b"#")]


def nginx(path):
    """What it answers. It listens on a socket in this folder."""
    settings = "daemon off; master_process off; pid nginx.pid;"
    command = [sbin("nginx"), "-e", "stderr", "-p", os.getcwd(), "-c", os.path.abspath(path), "-g", settings]
    Path("web.sock").unlink(missing_ok=True)
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
        try:
            wait_for(lambda: server.poll() is not None or os.path.exists("nginx.pid"), "nginx")
            if server.poll() is not None or not os.path.exists("web.sock"):
                return None
            return [answer(host, page) for host in ("a.test", "b.test", "c.test") for page in ("/", "/xx", "/admin")]
        finally:
            server.kill()
            Path("nginx.pid").unlink(missing_ok=True)


def answer(host, page):
    with socket.socket(socket.AF_UNIX) as client:
        client.connect("web.sock")
        client.sendall(f"GET {page} HTTP/1.0\r\nHost: {host}\r\n\r\n".encode())
        with client.makefile("rb") as reply:
            return [line for line in reply if not line.startswith(b"Date:")]


def apt(path):
    return said(program("apt-config"), "--config-file", path, "dump", "Mine")


def apt_sources(path):
    options = ["-o", f"Dir::Etc::SourceList={os.path.abspath(path)}", "-o", "Dir::Etc::SourceParts=-"]
    return said(program("apt-get"), *options, "indextargets", "--no-release-info")


def php(path):
    return said(program("php"), "-n", "-r", "echo json_encode(@parse_ini_file($argv[1], true));", path)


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
    "etc/sudoers": (sudo, 'Defaults env_reset, !lecture\nDefaults:al passprompt = "a b"\nDefaults env_keep += A\n# why\nCmnd_Alias PAGE = /bin/less a b, \\\n  /bin/more ""\nal, %ops ALL = (root : adm) NOPASSWD: PAGE, !/bin/sh\n#1000 ALL = /bin/echo ^a b$\ncy ALL = /bin/echo a\\ b\n#includedir more\n'),
    "etc/fstab": (fstab, '/dev/a / ext4 defaults 0 1\n# why\nLABEL="a" /var/a\\040b ext4 nodev,nosuid 0 2\ntmpfs /tmp tmpfs size=1G\n'),
    "iptables/rules.v4": (iptables, '# why\n*filter\n:INPUT DROP [1:20]\n:mine - [0:0]\n[3:40] -A INPUT -p tcp --dport 22 -j mine\n-A mine -m comment --comment "a [1:2] b" -j ACCEPT\n-A mine -j DROP\nCOMMIT\n'),
    "nginx/nginx.conf": (nginx, 'events {}\nhttp {\n  access_log off;\n  # why\n  server {\n    listen unix:web.sock;\n    server_name a.test;\n    add_header A "b c" always;\n    location ~ "^/x{2}" { return 200 \'d ;e\'; }\n    location / { return 200 f#g; } # so\n  }\n  server {\n    listen unix:web.sock;\n    server_name b.test;\n    if ($uri = /admin) {\n      return 403;\n    }\n    return 200 "${host}\n# h";\n  }\n}\n'),
    "apt.conf.d/a": (apt, 'Mine::A "1";\n// why\nMine {\n  /* Not\n  B "2"; */\n  C { "a b"; "c"; };\n};\n'),
    "sources.list.d/a.sources": (apt_sources, "Types: deb\nURIs: file:/a\n# why\nSuites: one\nComponents: main\n contrib\n\nTypes: deb\nURIs: file:/b\nSuites: two\nComponents: main\n"),
    "php.ini": (php, '[PHP]\n; why\nmemory_limit = 128M ; so\nerror_reporting = E_ALL & ~E_NOTICE\nuser_agent = "a; b"\n'),
    "etc/passwd": (pwck, "root:x:0:0:root:/root:/bin/sh\nbin:x:2:2:A B:/bin:/bin/false\ndaemon:x:1:1::/usr:/bin/false\n"),
    "a.json": (library(json.loads), '{\n"a": "false",\n"b": [1, "2"],\n"c": {"d": "x y"},\n"e": "[1]",\n"f": true\n}\n'),
    "a.yaml": (library(yaml.safe_load), 'a: "no"\nb:\n- 1\n- "2"\n# why\nc:\n  d: x y\n  "on": true\ne: |\n  text\nf: "1:30"\n'),
    "a.toml": (library(tomllib.loads), 'a = "1"\nb = [1, "2"]\n# why\nwhen = "2026-01-01"\n[c]\nd = "x\\ty"\n"e.f" = true\n'),
}  # fmt: skip


def test_only_a_format_that_is_judged_here_may_call_spacing_harmless():
    rules = Rules(TRAITS["files"], Target(), {})
    judged = {format_for(tuple(name.split("/")), text, rules).name for name, (_, text) in FILES.items()}
    lenient = {name for name in format_names() if getattr(format_named(name), "is_spelling_free", False)}
    lenient |= {name for name, grammar in grammars().items() if grammar.free_spacing}
    assert lenient
    assert lenient <= judged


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
    assert reading("") != original
    assert any(reading(mutants[path]) != original for path in sorted(warned))
