"""`adopt` copies no secret into a golden directory, even from a file that is no text."""

import random
import shutil
from pathlib import Path

import pytest

from tests.support.commands import GOLDEN, TREES, ask, run
from tests.support.files import write

NOISE = random.Random(1).randbytes(1 << 20)


@pytest.mark.parametrize("recorded", [{}, {"golden/app.conf": "port = 1\n"}], ids=["new", "changed"])
@pytest.mark.parametrize(
    "data",
    [
        b"password = CANARY\n\0",
        b"\0\0\0\0password CANARY\n",
        b"HOME=/\0DB_PASSWORD=CANARY\0",
        "password = CANARY\r\n".encode("utf-16-le"),
        NOISE[:999] + b"\0postgres://app:CANARY@db/x\0" + NOISE[:999],
        b"# padding\n" * 500_000 + b"password = CANARY\n",
    ],
    ids=["last", "first", "environ", "utf-16", "database", "large"],
)
def test_a_secret_is_not_adopted(data, recorded):
    write({"golden/a": "1", "actual/a": "1", "actual/app.conf": data} | recorded)
    ran = ask("adopt", "**", *TREES)
    (reason,) = ran.held.values()
    assert "sensitive" in reason
    assert data not in [path.read_bytes() for path in Path("golden").iterdir()]


def test_other_binaries_are_adopted():
    write({"golden/a": "1", "actual/a": "1", "actual/noise": NOISE, "actual/text": b"port = 1\n\0"})
    shutil.copy("/usr/bin/passwd", "actual/program")
    Path("actual/program").chmod(0o755)
    run("adopt", "**", *TREES)
    assert run("check", *TREES).code == 0


def test_a_rule_lets_a_binary_through():
    write({"golden/a": "1", "actual/a": "1", "actual/b": b"password = x1\n\0"})
    write({"driftline.toml": f'{GOLDEN}[[target.t.rule]]\nmatch = "b"\nsensitive = false\n'})
    run("adopt", "**")
    assert Path("golden/b").exists()
