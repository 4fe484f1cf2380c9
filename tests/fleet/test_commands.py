"""The commands that read a fleet's exports."""

import json
import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import duckdb
import pyarrow
import pytest
from pyarrow import parquet

from driftline.exporter.fleet import journal, tables
from driftline.schemas.times import DAY, HOUR
from tests.support.commands import COMMAND, ask, run, sql
from tests.support.files import ROOT, write
from tests.support.fleet import LAKE, SSHD, blind_hosts, export, make_host, own, timeless
from tests.support.programs import program

pytestmark = pytest.mark.slow

ROOT_LOGIN = {"ssh/sshd_config": SSHD.replace("Login no", "Login yes")}
KEY = "ssh/sshd_config:PermitRootLogin"


@pytest.fixture
def three():
    for name in "abc":
        make_host(name)
        export(name, ROOT_LOGIN if name != "c" else {})


def test_a_fleet_answers_as_each_host_does(three):
    run("apply", *own("a"), "--yes", "--reason", "CHG-1")
    export("a", {"app.ini": "[db]\npassword = CANARY-new\npool = 9\n", "motd": "hello\n"})
    run("ack", "motd", "--reason", "a trial", *own("a"))
    export("a", {"hostname": "other\n"})
    there = (*LAKE, "--host", "a")
    assert timeless(ask("status", *there).target) == timeless(ask("status", *own("a")).target)
    assert {finding["host"] for finding in ask("status", *there).findings.values()} == {"a"}
    assert timeless(ask("status", "--at", "2", *there).target) == timeless(ask("status", "--at", "2", *own("a")).target)
    for command in (["activity"], ["history"], ["history", "app.ini"]):
        assert timeless(ask(*command, *there).json) == timeless(ask(*command, *own("a")).json)
    views = [view["name"] for view in sql("SHOW TABLES", *own("a"))]
    assert [view["name"] for view in sql("SHOW TABLES", *LAKE)] == views
    for view in (*views, "state_at('etc', now())", "record_at('etc', now())"):
        fleets, hosts = sql(f"FROM {view} WHERE host = 'a'", *LAKE), sql(f"FROM {view}", *own("a"))
        assert sorted(map(str, timeless(fleets))) == sorted(map(str, timeless(hosts))), view
    assert sql("SELECT host, open FROM change_sets WHERE id = 1 ORDER BY 1", *LAKE) == [
        {"host": "a", "open": 0},
        {"host": "b", "open": 1},
    ]
    assert "pick one with --host" in run("history", "--since", "2", *LAKE).err


def test_no_secret_and_no_digest_is_exported(three):
    export("a", {"app.ini": "[db]\npassword = CANARY-new\npool = 9\n"})
    texts = [str(parquet.ParquetFile(path).read().to_pylist()) for path in Path("lake").rglob("*") if path.is_file()]
    assert "db.pool" in "".join(texts)
    assert [text for text in texts if "CANARY" in text or re.search("secret:[0-9a-f]", text)] == []


def test_the_same_finding_is_one_row_and_its_hosts_are_a_limit(three):
    export("c", {"motd": "hello\n"})
    ran = run("status", *LAKE)
    assert ran.code == 1
    (row,) = (line for line in ran.out.splitlines() if KEY in line)
    assert "a, b" in row
    assert "3 hosts: 3 drift." in ran.out
    assert run("status", *LAKE, "--format", "hosts").out == "a,b,c\n"
    for form in ("markdown", "junit", "prometheus"):
        assert run("status", *LAKE, "--format", form).code == 1
    write({"inventory": "a\nb\nc\n"})
    for pattern, wanted in (("ssh/*:Permit*", ["a", "b"]), ("nothing", [])):
        limit = run("status", *LAKE, "--format", "hosts", "--match", pattern).out.strip()
        command = [program("ansible"), "all", "-i", "inventory", "--list-hosts", "--limit", limit]
        done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        assert done.stdout.split()[2:] == wanted


def later(monkeypatch, time):
    from driftline.service import fleet

    real = fleet.now
    monkeypatch.setattr(fleet, "now", lambda: real() + time)


def test_an_acknowledgement_lapses_and_a_silent_host_is_blind_until_it_is_retired(monkeypatch):
    for name in "ab":
        make_host(name)
    export("b")
    export("a", ROOT_LOGIN)
    run("ack", KEY, "--reason", "a trial", "--for", "1h", *own("a"))
    export("a", (), "--every", "1d")
    assert run("status", *LAKE).code == 0
    later(monkeypatch, 2 * HOUR)
    assert run("status", *LAKE).code == 1
    later(monkeypatch, DAY)
    assert blind_hosts(ran := ask("status", *LAKE)) == {"b": "silent: its last export was 26h ago"}
    assert ran.code == 2
    assert sql("SELECT host, scope FROM blind_spots", *LAKE) == [{"host": "b", "scope": "."}]
    assert "did you mean" in run("retire", "bb", *LAKE).err
    assert run("retire", "b", *LAKE).code == 0
    assert [host["name"] for host in ask("status", *LAKE).json["hosts"]] == ["a"]
    export("b")
    assert [host["name"] for host in ask("status", *LAKE).json["hosts"]] == ["a", "b"]


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-20])


def from_the_future(path):
    parquet.write_table(pyarrow.table({"status": [json.dumps({"format": 99, "anything": []})]}), path)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [(cut_short, "damaged or half written"), (lambda path: path.write_bytes(b""), "damaged"), (from_the_future, "newer release")],
)  # fmt: skip
def test_a_host_with_a_bad_status_is_blind_and_the_others_are_shown(three, damage, cause):
    damage(*Path("lake/status/host=a").iterdir())
    ran = ask("status", *LAKE, "--target", "etc")
    assert ran.code == 2
    assert cause in blind_hosts(ran).pop("a")
    assert [finding["host"] for target in ran.json["targets"] for finding in target["findings"]] == ["b"]
    ran = ask("activity", *LAKE)
    assert (ran.code, cause in ran.err) == (2, True)
    assert [each["host"] for each in ran.json["change_sets"]] == ["b"]


@pytest.mark.parametrize(("damage", "cause"), [(cut_short, "damaged"), (Path.unlink, "missing")])
def test_a_damaged_journal_is_named_and_the_next_export_mends_it(three, damage, cause):
    whole = sql("FROM changes ORDER BY ALL", *LAKE)
    damage(*Path("lake/journal/host=a").iterdir())
    cut_short(*Path("lake/changes/host=a").rglob("*.parquet"))
    ran = ask("sql", "SELECT DISTINCT host FROM changes ORDER BY 1", *LAKE)
    assert (ran.code, ran.json) == (2, [{"host": "b"}, {"host": "c"}])
    assert cause in ran.err
    export("a")
    assert sql("FROM changes ORDER BY ALL", *LAKE) == whole
    assert len(duckdb.read_parquet("lake/changes/**/*.parquet")) == len(whole)


def test_two_hosts_of_one_name_are_blind_and_a_new_history_is_not(three):
    shutil.rmtree("c/state")
    make_host("c")
    export("c")
    assert blind_hosts(ask("status", *LAKE)) == {}
    assert len(sql("FROM snapshots WHERE host = 'c'", *LAKE)) == 2
    make_host("twin", host="a")
    export("twin")
    assert blind_hosts(ask("status", *LAKE)) == {"a": "several hosts export under this name: give each its own `host`"}


@pytest.mark.parametrize(("offset", "cause"), [("+2h", "its clock is 2h ahead"), ("-2d", "its clock is 2d behind")])
def test_a_host_whose_clock_is_wrong_is_blind(three, offset, cause):
    command = [program("faketime"), "-f", offset, *COMMAND, "export", "lake", *own("c")]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | {"NO_FAKE_STAT": "1"})
    assert blind_hosts(ask("status", *LAKE))["c"].replace("120m", "2h").replace("48h", "2d").startswith(cause)


def test_many_exports_leave_few_files_and_each_row_once(monkeypatch):
    make_host("a")
    export("a", {"motd": "0\n"})
    files = {path for path in Path("lake").rglob("*") if path.is_file()}
    for number in range(1, 9):
        export("a", {"motd": f"{number}\n"})
        if number == 4:
            assert {path for path in Path("lake").rglob("*") if path.is_file()} == files
            monkeypatch.setattr(journal, "_FULL", 12)
            monkeypatch.setattr(tables, "_FULL", 3)
    assert 1 < len(list(Path("lake/journal").rglob("*.parquet"))) < 5
    for view in ("changes", "snapshots"):
        exported = len(duckdb.read_parquet(f"lake/{view}/**/*.parquet"))
        assert exported == len(sql(f"FROM {view}", *LAKE)) == len(sql(f"FROM {view}", *own("a")))


def test_an_export_of_format_1_has_a_history_but_is_blind(three):
    with tarfile.open(ROOT / "tests/releases/format1/stored.tar.xz") as archive:
        archive.extractall("old", filter="fully_trusted")
    shutil.copytree(next(Path("old").rglob("snapshots")).parent, "lake", dirs_exist_ok=True)
    ran = ask("status", *LAKE, "--host", "web1")
    assert ran.code == 2
    assert "earlier release" in ran.json["hosts"][0]["blind"]
    assert sql("FROM open_drift WHERE host = 'web1'", *LAKE)
    assert {event["host"] for event in ask("history", *LAKE).json} == {"a", "b", "c", "web1"}
    assert len(sql("FROM changes WHERE host = 'web1'", *LAKE)) == len(
        duckdb.read_parquet("lake/changes/host=web1/**/*.parquet")
    )
    run("retire", "web1", *LAKE)
    assert len(ask("status", *LAKE).json["hosts"]) == 3


def test_what_was_pruned_after_its_export_stays_in_the_fleet():
    make_host("a", more='keep = "1ms"')
    for number in range(3):
        export("a", {"motd": f"{number}\n"})
    assert len(sql("FROM snapshots", *own("a"))) < len(sql("FROM snapshots", *LAKE))
    shutil.rmtree("lake/journal")
    export("a", {"motd": "last\n"})
    assert len(sql("FROM snapshots", *LAKE)) == len(duckdb.read_parquet("lake/snapshots/**/*.parquet"))
