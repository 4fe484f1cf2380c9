"""A watched tree with a history, and short views of what that says."""

import subprocess

from driftline.schemas.times import iso
from driftline.system.clock import now
from tests.support.commands import COMMAND, ask, run, sql
from tests.support.files import write

CONFIG = 'attribution = false\n[target.etc]\nactual = "etc"\n'


def start(files, more=""):
    write({"driftline.toml": CONFIG + more})
    write(files, "etc")
    assert run("baseline").code == 0
    return iso(now())


def edit(files):
    """Write some files and scan. Returns a time at which the history holds them."""
    write(files, "etc")
    assert run("scan").code < 2
    return iso(now())


def state(at=None, side="state", *options):
    """The fields at a time, without the files' own attributes."""
    time = f"'{at}'" if at else "now()"
    rows = sql(f"SELECT key, value FROM {side}_at('etc', {time}) WHERE attribute NOT LIKE '@%' ORDER BY key", *options)
    assert len(rows) == len({row["key"] for row in rows})
    return {row["key"]: row["value"] for row in rows}


def changes(*arguments):
    """The changes of the actual state that `history` lists."""
    ran = ask("history", *arguments)
    assert ran.code == 0, ran.err
    return [(e["key"], e["before"], e["after"]) for e in ran.json if e["event"] in ("added", "changed", "removed")]


def net(*arguments):
    ran = ask("diff", *arguments)
    assert ran.code == 0, ran.err
    return [(each["key"], each["before"], each["after"]) for each in ran.json["changes"] if not each["by_field"]]


def shown(path, at, *options):
    """The bytes that `show` prints."""
    return subprocess.run([*COMMAND, "show", path, "--at", at, *options], capture_output=True, check=True).stdout
