"""Run the command line, inside this process or as a child."""

import contextlib
import ctypes
import io
import json
import os
import re
import resource
import subprocess
import sys
from typing import NamedTuple

from driftline import cli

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
    printed = err.getvalue() + out.getvalue()
    assert not re.search("internal error([:,]| in the daemon)", printed), printed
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


def spawn(*arguments, limit=None, timeout=120, **options):
    """The command line as a process."""
    command = [*COMMAND, *map(str, arguments)]
    done = subprocess.run(
        command, capture_output=True, text=True, preexec_fn=confined(limit), timeout=timeout, **options
    )
    return Ran(done.returncode, done.stdout, done.stderr)
