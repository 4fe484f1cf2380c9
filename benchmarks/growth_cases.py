"""Inputs of any size. Each case gives its files and the command that is run among them."""

import json
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple


class Input(NamedTuple):
    files: dict[str, str]
    command: list[str]


class Case(NamedTuple):
    #: The smaller of the two sizes. The larger is ten times that.
    size: int
    build: Callable[[int], Input]


_TREES = ["--record=golden", "--actual=actual"]
#: For a file of each format: what precedes its fields, one field with its number and value, and what follows.
FORMATS = {
    "a.json": ('{"first": 1', ',\n "name{n}": "{v}"', "}\n"),
    "a.yaml": ("", "name{n}: {v}\n", ""),
    "a.toml": ("", 'name{n} = "{v}"\n', ""),
    "a.xml": ("<top>\n", "  <name{n}>{v}</name{n}>\n", "</top>\n"),
    "a.ini": ("[main]\n", "name{n} = {v}\n", ""),
    "a.env": ("", "NAME{n}={v}\n", ""),
    "a.properties": ("", "app.name{n}={v}\n", ""),
    "a.service": ("[Service]\n", "Name{n}={v}\n", ""),
    "my.cnf": ("[mysqld]\n", "name{n} = {v}\n", ""),
    "gitconfig": ("[alias]\n", "\tname{n} = {v}\n", ""),
    "sysctl.conf": ("", "net.name{n} = {v}\n", ""),
    "ssh/ssh_config": ("", "Host name{n}\n  User {v}\n", ""),
    "redis.conf": ("", "name{n} {v}\n", ""),
    "login.defs": ("", "NAME{n} {v}\n", ""),
    "passwd": ("", "name{n}:x:1{n}:100::/home:/bin/{v}\n", ""),
    "group": ("", "name{n}:x:1{n}:{v}\n", ""),
    "sudoers": ("", "name{n} ALL=/bin/{v}\n", ""),
    "pam.d/a": ("", "auth required name{n}.so {v}\n", ""),
    "hosts": ("", "10.0.0.1 name{n} {v}{n}\n", ""),
    "fstab": ("", "tmpfs /name{n} tmpfs {v} 0 0\n", ""),
    "cron.d/a": ("", "0 1 * * * root name{n} {v}\n", ""),
    "pg_hba.conf": ("", "host all name{n} 10.0.0.0/8 {v}\n", ""),
    "krb5.conf": ("[libdefaults]\n", "  name{n} = {v}\n", ""),
    "logrotate.conf": ("", "/var/log/name{n} {{\n  su {v}\n}}\n", ""),
    "nginx/nginx.conf": ("http {\n", "  server {{\n    server_name name{n};\n    root /{v};\n  }}\n", "}\n"),
    "httpd/conf/httpd.conf": ("", "<Directory /name{n}>\n  Require {v}\n</Directory>\n", ""),
    "haproxy/haproxy.cfg": ("backend app\n", "  server name{n} {v}:80\n", ""),
    "sysconfig/iptables": ("*filter\n:INPUT DROP [0:0]\n", "-A INPUT -i name{n} -j {v}\n", "COMMIT\n"),
}


def _pair(name: str, record: str, actual: str, *command: str) -> Input:
    return Input({f"golden/{name}": record, f"actual/{name}": actual}, [*(command or ["check"]), *_TREES])


def _lines(lines: Iterable[object]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _urls(size: int) -> Input:
    texts = ({f"link{n}": f"https://a.test/{n}?v={v * (n == 7)}" for n in range(size)} for v in (1, 2))
    return _pair("a.json", *(json.dumps(text, separators=(",", ":")) for text in texts))


def _ignores(size: int) -> Input:
    files = {f"{side}/d{n % 10}/f{n}.conf": "a = 1\n" for side in ("golden", "actual") for n in range(10 * size)}
    shapes = ("**/*.ext{}", "gone{}/**", "**:name{}", "d1/*{}x*")
    return Input(files, ["check", *_TREES, *(f"--ignore={shapes[n % 4].format(n)}" for n in range(size))])


def _repeats(size: int) -> Input:
    return _pair("a.json", *(json.dumps({"list": [f"v{n % step}" for n in range(size)]}) for step in (2, 3)))


def _swapped(size: int) -> Input:
    return _pair("a.txt", _lines(f"line {n}" for n in range(size)), _lines(f"line {n ^ 1}" for n in range(size)))


def _inserted(size: int) -> Input:
    lines = [f"line {n % 200}" for n in range(size)]
    return _pair("a.txt", _lines(lines), _lines([*lines[: size // 2], "new", *lines[size // 2 :]]))


def _deep(size: int) -> Input:
    return _pair("a.toml", "a = 1\n", ".".join(["a"] * size) + " = 1\n")


def _applied(name: str, size: int) -> Input:
    """One field in a hundred is put back, and one more must stay, so that the file cannot be replaced whole."""
    head, field, tail = FORMATS[name]

    def text(other: str) -> str:
        return (
            head + "".join(field.format(n=n, v=other if n % 100 == 50 or n == 7 else "one") for n in range(size)) + tail
        )

    kept = (
        "**:**name7",
        "**:**NAME7",
        "**:**Name7",
        '**:auth["name7.so"]',
        "**:**[*].rule[7]",
        "**:**.server[server_name=name7]",
    )
    return _pair(name, text("one"), text("two"), "apply", "--yes", *(f"--ignore={pattern}" for pattern in kept))


def _rows(size: int) -> Input:
    files = {f"{side}.csv": _lines(["id,v", *(f"r{n},{side * (n % 10 == 0)}" for n in range(size))]) for side in "ra"}
    return Input(files, ["scan", "--record=r.csv", "--actual=a.csv", "--key=id"])


def _objects(size: int) -> Input:
    def objects(side: str) -> str:
        head = {"apiVersion": "v1", "kind": "ConfigMap"}
        return json.dumps(
            [head | {"metadata": {"name": f"c{n}"}, "data": {"a": side * (n % 10 == 0)}} for n in range(size)]
        )

    return Input({f"{side}.json": objects(side) for side in "ra"}, ["scan", "--record=r.json", "--actual=a.json"])


def _plan(size: int) -> Input:
    def change(n: int) -> dict[str, object]:
        sides = {"before": {"id": f"i{n}", "size": 1}, "after": {"id": f"i{n}", "size": 1 + (n % 10 == 0)}}
        return {"address": f"a_b.c[{n}]", "mode": "managed", "type": "a_b", "change": {"actions": ["update"], **sides}}

    plan = {"format_version": "1.2", "terraform_version": "1.9.0", "resource_changes": list(map(change, range(size)))}
    return Input({"plan.json": json.dumps(plan)}, ["ingest", "plan.json"])


def _run(size: int) -> Input:
    tasks = [
        {
            "task": {"name": "same", "path": f"site.yml:{n}"},
            "hosts": {"h": {"action": "command", "changed": n % 10 == 0}},
        }
        for n in range(size)
    ]
    run = {"custom_stats": {}, "plays": [{"play": {"name": "p"}, "tasks": tasks}], "stats": {"h": {"failures": 0}}}
    return Input({"run.json": json.dumps(run)}, ["ingest", "run.json", "--layout=ansible"])


def _many_files(command: list[str], size: int) -> Input:
    files = {f"{side}/d{n % 50}/f{n}.ini": f"[s]\na = {side}\n" for side in ("golden", "actual") for n in range(size)}
    return Input(files, [*command, *_TREES])


def _declared(command: list[str], size: int) -> Input:
    record = _lines(f'resource vm "r{n}" {{ size = 1 }}' for n in range(size))
    files = {"record.infra": record} | {f"actual/vm/r{n}/size": str(1 + (n % 10 == 0)) for n in range(size)}
    return Input(files, [*command, "--record=record.infra", "--actual=actual"])


def _secrets(size: int) -> Input:
    return _pair("a.env", *(_lines(f"APP{n}_PASSWORD=Zq{n}x7{v * (n == 7)}" for n in range(size)) for v in (1, 2)))


CASES = {
    "One line of minified JSON with URLs, in keys": Case(400, _urls),
    "Ignore patterns that match nothing, over ten files each": Case(20, _ignores),
    "A list of repeated values": Case(600, _repeats),
    "A text with neighbouring lines swapped": Case(600, _swapped),
    "One line inserted among repeating lines": Case(10_000, _inserted),
    "A TOML key of dotted parts": Case(2000, _deep),
    "Secrets in one file": Case(500, _secrets),
    "`scan` of rows": Case(5000, _rows),
    "`scan` of Kubernetes objects": Case(500, _objects),
    "`ingest` of a plan, in resources": Case(500, _plan),
    "`ingest` of a run, in tasks of one name": Case(500, _run),
    "`apply` of drifted files": Case(200, partial(_many_files, ["apply", "--yes"])),
    "`adopt` of drifted files": Case(200, partial(_many_files, ["adopt", "**"])),
    "`ack` of drifted files": Case(200, partial(_many_files, ["ack", "--reason=r", "**"])),
    "`adopt` of a tenth of a record's resources": Case(1000, partial(_declared, ["adopt", "**"])),
    **{f"`apply` of 1% of the fields of {name}": Case(2000, partial(_applied, name)) for name in FORMATS},
}
