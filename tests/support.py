"""Helpers that drive Driftline as a user does."""

import contextlib
import ctypes
import io
import json
import os
import re
import resource
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import duckdb
import pytest
import tomlkit
import yaml
from prometheus_client.parser import text_string_to_metric_families

from driftline import cli

ROOT = Path(__file__).parent.parent
CASES = Path(__file__).parent / "cases"
COMMAND = [sys.executable, "-m", "driftline"]
REFERENCE = ["--record", "record.infra", "--actual", "actual", "--defaults", "defaults.txt"]
TREES = ["--record", "golden", "--actual", "actual"]
GOLDEN = '[target.t]\nrecord = "golden"\nactual = "actual"\n'
INFRA = '[target.t]\nrecord = "record.infra"\nactual = "actual"\n'


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def target(self):
        (target,) = self.json["targets"]
        return target

    @property
    def findings(self):
        return {finding["key"]: finding for finding in self.target["findings"]}

    @property
    def held(self):
        return {left["key"]: left["reason"] for left in self.target["left_alone"]}

    @property
    def kinds(self):
        return {key: finding["kind"] for key, finding in self.findings.items()}

    @property
    def values(self):
        return {key: (finding["record"], finding["actual"]) for key, finding in self.findings.items()}


def run(*arguments):
    """The command line, inside this process."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        code = cli.run([str(argument) for argument in arguments])
    assert "internal error" not in err.getvalue() + out.getvalue(), err.getvalue() + out.getvalue()
    return Ran(code, out.getvalue(), err.getvalue())


def ask(*arguments):
    return run(*arguments, "--format", "json")


def sql(query, *arguments):
    ran = ask("sql", query, *arguments)
    assert ran.code == 0, ran.err
    return ran.json


def obey_permissions():
    """Make a child of root subject to file modes, by dropping the two capabilities that override them."""
    if os.geteuid() == 0:
        for capability in (1, 2):
            ctypes.CDLL(None).prctl(24, capability, 0, 0, 0)


def confined(limit=None):
    """What a child runs first: file modes apply to it, and so does a (resource, amount) limit."""

    def confine():
        obey_permissions()
        if limit:
            resource.setrlimit(limit[0], (limit[1], resource.RLIM_INFINITY))

    return confine


def spawn(*arguments, limit=None, **options):
    """The command line as a process."""
    command = [*COMMAND, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=confined(limit), timeout=120, **options)
    return Ran(done.returncode, done.stdout, done.stderr)


def write(files, under="."):
    for name, content in files.items():
        path = Path(under, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def random_estate(rng, kind):
    """A record of attributes and a tree that differ in every way. Returns the options that name them."""
    scalars = [
        "1",
        "2",
        "1.10",
        "true",
        "no",
        "",
        "a b",
        'q"#\\',
        "é: [x",
        "two\nlines",
        " pad ",
        "0640",
        '{"j": 1}',
        '{"j": 2, "k": [1]}',
    ]

    def value(depth):
        shape = rng.random()
        if shape < 0.2 and depth < 2:
            return {name: value(depth + 1) for name in rng.sample(["p", "q", "r.s"], rng.randint(1, 2))}
        return rng.choices(["x", "y", "z"], k=rng.randint(1, 3)) if shape < 0.35 else rng.choice(scalars)

    def side():
        names = rng.sample(["a", "b", "c d"], rng.randint(1, 3))
        return {name: {key: value(0) for key in rng.sample("wxyz", rng.randint(1, 4))} for name in names}

    def infra(node):
        if isinstance(node, dict):
            return "{" + rng.choice([" ", "\n"]).join(f"{json.dumps(k)} = {infra(v)}" for k, v in node.items()) + "}"
        return json.dumps(node, ensure_ascii=False)

    def lay(path, node):
        if isinstance(node, dict) and (path.count("/") < 3 or rng.random() < 0.7):
            for name, member in node.items():
                lay(f"{path}/{name}", member)
        else:
            write({path: f"{node if isinstance(node, str) else json.dumps(node)}\n"})

    record = {"vm": side() | {"same": {"n": "1"}}}
    spell = {
        "infra": lambda: "\n".join(f'resource vm "{name}" {infra(body)}' for name, body in record["vm"].items()),
        "yaml": lambda: yaml.safe_dump(record, default_flow_style=rng.choice([False, None, True])),
        "json": lambda: json.dumps(record, indent=rng.choice([None, 2])),
        "toml": lambda: tomlkit.dumps(record),
    }
    write({f"record.{kind}": spell[kind]()})
    lay("actual/vm", side() | {"same": {"n": "1"}, "extra": {"n": "1"}})
    return ["--record", f"record.{kind}", "--actual", "actual"]


def random_trees(rng):
    def fill(folder, depth):
        os.mkdir(folder, rng.choice([0o755, 0o775]))
        for name in rng.sample(["a", "b.env", "c.json", "d e"], rng.randint(1, 4)):
            shape, path = rng.random(), f"{folder}/{name}"
            if shape < 0.3 and depth < 2:
                fill(path, depth + 1)
            elif shape < 0.45:
                os.symlink(rng.choice(["a", "..", "/nowhere"]), path)
            else:
                write(
                    {
                        path: rng.choice(
                            ["A=1\nB=2\n", "B=3\n# c\n", '{"a": [1]}', '{"a": [1, 2], "b": 1}', "", b"\0\xff"]
                        )
                    }
                )
                os.chmod(path, rng.choice([0o644, 0o755]))

    for side in ("golden", "actual"):
        fill(side, 0)
    write({"golden/same": "1", "actual/same": "1", "actual/extra": "1"})
    return TREES


def wait_for(condition, what="the condition", timeout=20):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what() if callable(what) else what}"
        time.sleep(0.02)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def http(url, headers=None, method="GET"):
    """The status and the body; status 0 if nothing answers."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(urllib.request.Request(url, headers=headers or {}, method=method), timeout=20) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return 0, ""


def program(*names):
    """An outside program. Without it the test is skipped, except in CI, where that would hide a gap."""
    found = next(filter(None, map(shutil.which, names)), None)
    if found is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not installed")
    return found


def stored_bytes(folder):
    """All that a state directory holds, also where it is compressed."""
    found = []
    for path in filter(Path.is_file, Path(folder).rglob("*")):
        found.append(data := path.read_bytes())
        with contextlib.suppress(zlib.error):
            found.append(zlib.decompress(data))
        if path.name == "history.duckdb":
            with duckdb.connect(path, read_only=True) as connection:
                for (table,) in connection.sql("SELECT table_name FROM duckdb_tables()").fetchall():
                    found.append(repr(connection.sql(f"FROM store.{table}").fetchall()).encode())
    return b"\n".join(found)


def samples(text):
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


class Daemon:
    """`driftline watch` as a process, on a free loopback port."""

    def __init__(self, log, arguments, ready=True, prefix=(), **options):
        self.log_path = log
        with log.open("w") as stream:
            command = [*prefix, *COMMAND, "watch", "--listen", "127.0.0.1:0", *map(str, arguments)]
            self.process = subprocess.Popen(command, stderr=stream, **{"preexec_fn": obey_permissions, **options})
        if ready:
            self.wait_until_ready()

    def wait_until_ready(self):
        self.url = self.wait(lambda: re.search(r"listening on (http://[\d.:]+)", self.log))[1]
        self.wait(lambda: http(f"{self.url}/readyz")[0] == 200)

    @property
    def log(self):
        return self.log_path.read_text()

    def wait(self, condition, timeout=20):
        def alive_and():
            assert self.process.poll() is None, self.log
            return condition()

        return wait_for(alive_and, lambda: f"the daemon, whose log is:\n{self.log}", timeout)

    def scrape(self):
        return http(f"{self.url}/metrics")[1]

    def metric(self, name, **labels):
        """The sum of the series with these labels."""
        found = [
            s for s in samples(self.scrape()) if s.name == f"driftline_{name}" and labels.items() <= s.labels.items()
        ]
        return sum(sample.value for sample in found) if found else None

    def expect(self, keys, *arguments):
        """Wait until exactly these findings are open."""
        seen = [None]

        def matches():
            ran = seen[0] = ask("status", *arguments)
            return ran.code < 2 and (ran.kinds == keys if isinstance(keys, dict) else set(ran.kinds) == set(keys))

        wait_for(matches, lambda: f"{keys}; last seen: {seen[0].out}{seen[0].err}\nlog:\n{self.log}")
        return seen[0].findings

    def stop(self, how=signal.SIGTERM):
        if self.process.poll() is None:
            self.process.send_signal(how)
        return self.process.wait(timeout=30)


class Receiver(ThreadingHTTPServer):
    """Collects POSTs on loopback. `answers` holds the (status, headers) of the first ones; None hangs."""

    def __init__(self, answers=(), port=0):
        self.answers, self.requests, self.closing = list(answers), [], threading.Event()

        class Handler(BaseHTTPRequestHandler):
            def do_POST(handler):
                body = handler.rfile.read(int(handler.headers["Content-Length"]))
                answer = self.answers.pop(0) if self.answers else (200, {})
                self.requests.append((time.monotonic(), handler.headers, body))
                if answer is None:
                    self.closing.wait()
                    return
                handler.send_response(answer[0])
                for header in answer[1].items():
                    handler.send_header(*header)
                handler.end_headers()

            def log_message(*_):
                pass

        super().__init__(("127.0.0.1", port), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hook"
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.05}, daemon=True).start()

    @property
    def bodies(self):
        return [json.loads(body) for _, _, body in self.requests]

    @property
    def events(self):
        return [(event["event"], event["key"]) for body in self.bodies for event in body["events"]]

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()
