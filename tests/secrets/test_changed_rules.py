"""What was stored while the rules hid more, or less, raises no false drift. Nor does a secret in a declared field."""

import json
import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from pyarrow import parquet

from driftline.collector.secrets import detection, named_values, secret_values
from driftline.engine import late_secrets
from driftline.statedir.names import StateDir
from tests.support.commands import ask, run
from tests.support.files import stored_bytes, write

SECRET = "CANARY1x7Hn2Rk9WmQ"
#: Each has a secret that both rules know, so that it is stored sealed and cannot be parsed again.
FILES = {
    "app.yaml": f"password: x1\npeer: {SECRET}\ntoken_budget: 4096\nport: @\n",
    "app.ini": f"[a]\npassword = x1\npeer = {SECRET}\ntoken_budget = 4096\nport = @\n",
    "squid.conf": f"cachemgr_passwd x1y2 all\ncache_peer a {SECRET}\ntoken_budget 4096\nport @\n",
}


@contextmanager
def earlier_rules():
    """Rules that know no secret by its look, and take every setting beside a secret's word for one."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(detection, "_generated", lambda text: iter(()))
        patch.setattr(detection, "_remembered_looks", detection._looks)
        patch.setattr(named_values, "is_setting", lambda name, value: False)
        patch.setattr(secret_values, "is_setting", lambda name, value: False)
        patch.setattr(late_secrets, "_DETECTION", 0)
        yield


def write_files(port):
    write({name: text.replace("@", port) for name, text in FILES.items()}, "actual")


@pytest.mark.parametrize("port", ["1", "2"], ids=["clean", "drifting"])
def test_files(port):
    write_files("1")
    with earlier_rules():
        run("baseline", "actual")
        write_files(port)
        before = ask("scan").values
    assert SECRET.encode() in stored_bytes(".driftline")
    assert ask("check").values == before
    assert ask("scan").values == before
    assert SECRET.encode() not in stored_bytes(".driftline")
    write_files("3")
    assert list(ask("scan").values.values()) == [("1", "3")] * len(FILES)


def test_attributes():
    values = {"token_budget": "4096", "peer": SECRET, "args": json.dumps(["--token-budget=4096", SECRET, "a"])}
    write(values, "actual/app/web")
    with earlier_rules():
        run("baseline", "actual", "--layout", "attributes")
    assert [run(command).code for command in ("check", "scan", "scan")] == [0, 0, 0]
    write({"args": json.dumps(["--token-budget=1", SECRET, "a"])}, "actual/app/web")
    assert run("scan").code == 1


@pytest.mark.parametrize("mode", [0o644, 0o600])
@pytest.mark.parametrize(
    ("path", "text", "fields"),
    [
        ("cron.d/a", "0 1 * * * root mysqldump -p@S@ app\n", {"mysqldump": {"command": "mysqldump -p@S@ app"}}),
        ("tinyproxy.conf", "Port 8888\nBasicAuth me @S@\n", {"Port": "8888", "BasicAuth": "me @S@"}),
    ],
)
def test_a_declared_field_that_holds_a_secret(path, text, fields, mode):
    write({"record.json": json.dumps({path: {"fields": fields}}).replace("@S@", "CANARY1")})
    for secret, findings in (("CANARY1", 0), ("CANARY2", 1)):
        write({path: text.replace("@S@", secret)}, "actual")
        os.chmod(f"actual/{path}", mode)
        assert len(ask("scan", "--record", "record.json", "--actual", "actual").findings) == findings
    assert b"CANARY" not in stored_bytes(".driftline")


@pytest.mark.parametrize("is_added", [False, True])
def test_a_secret_inside_a_statement_leaves_the_history_and_the_export(is_added):
    line = "cache_peer a {}\n".format
    write({"actual/squid.conf": "cache_peer b\n" * is_added + line(SECRET)})
    with earlier_rules():
        run("baseline", "actual")
        edited = line(SECRET.replace("1", "2"))
        write({"actual/squid.conf": f"cache_peer b\n{line(SECRET)}{edited}" if is_added else edited})
        run("scan")
        run("ack", "squid.conf", "--reason", "incident")
        run("export", "out", "--host", "web")
    assert "CANARY" in run("history").out

    (finding,) = ask("scan").findings.values()
    run("export", "out", "--host", "web")

    assert finding["acknowledged"] is not is_added  # An added line has its text in its key, so that is a new one.
    assert b"CANARY" not in stored_bytes(".driftline")
    assert "CANARY" not in run("history").out + run("history", "--exports", "out").out
    assert "CANARY" not in str([parquet.read_table(file).to_pylist() for file in Path("out").rglob("*.parquet")])


def test_a_secret_leaves_a_closed_finding_whose_text_is_gone():
    write({"actual/squid.conf": "port 1\n"})
    with earlier_rules():
        run("baseline", "actual")
        for text in (f"port 1\ncache_peer a {SECRET}\n", "port 1\n"):
            write({"actual/squid.conf": text})
            run("scan")
    shutil.rmtree(StateDir(".driftline").texts("default"))
    assert SECRET in run("history").out
    run("scan")
    assert b"CANARY" not in stored_bytes(".driftline")
