"""A host's export after a restore, a clone, a fresh state directory and `retire`: nothing is lost, and nothing mixed."""

import os
import shutil
import subprocess
from pathlib import Path

import duckdb
import pytest

from driftline.exporter.fleet import journal
from driftline.store import exchange
from tests.support.commands import COMMAND, ask, run, sql
from tests.support.files import write
from tests.support.fleet import LAKE, blind_hosts, export, make_host, own, timeless
from tests.support.programs import program

pytestmark = pytest.mark.slow


def pool(value):
    return {"pool.ini": f"[db]\nsize = {value}\n"}


def opened(*options):
    """The actual values with which episodes opened or changed, in the order of time."""
    return [event["actual"] for event in ask("history", *options).json if event["event"] in ("opened", "updated")]


def back_up():
    run("sql", "SELECT 1", *own("a"))
    shutil.copytree("a/state", "saved", ignore=shutil.ignore_patterns("driftline.duckdb*", "*.sock", "backups"))


def restore():
    shutil.rmtree("a/state")
    shutil.copytree("saved", "a/state")
    shutil.copy("a/state/history.duckdb", "a/state/driftline.duckdb")


def now():
    return sql("SELECT strftime(now(), '%Y-%m-%dT%H:%M:%S.%fZ') AS time", *LAKE)[0]["time"]


def assert_present_is_the_hosts():
    for view in ("open_drift", "current_state", "state_at('etc', now())", "record_at('etc', now())"):
        in_fleet, on_host = sql(f"FROM {view}", *LAKE), sql(f"FROM {view}", *own("a"))
        assert sorted(map(str, timeless(in_fleet))) == sorted(map(str, timeless(on_host))), view
    assert timeless(ask("status", *LAKE).target) == timeless(ask("status", *own("a")).target)


def times_in(table):
    """The times of the rows that a query engine finds."""
    return sorted(duckdb.sql(f"SELECT epoch_us(taken_at) FROM 'lake/{table}/**/*.parquet'").fetchall())


@pytest.mark.parametrize("scans_after", [1, 4], ids=["behind the export", "past the export"])
def test_a_restored_host_keeps_what_came_before_and_after(monkeypatch, scans_after):
    monkeypatch.setattr(journal, "_FULL", 12)
    make_host("a", pool("recorded"))
    export("a", pool("shared"))
    back_up()
    export("a", pool("lost") | {"motd": "lost\n"})
    meanwhile = now()
    export("a", pool("recorded"))
    restore()
    Path("a/etc/motd").unlink()
    write(pool("after"), "a/etc")
    for _ in range(scans_after):
        run("scan", *own("a"))
    export("a")
    export("a", pool("last"))

    assert [value for value in opened(*LAKE) if value != "file"] == ["shared", "lost", "after", "last"]
    assert len(sql("FROM changes WHERE key = 'pool.ini:@content'", *LAKE)) == 6
    assert [row["resolution"] for row in sql("FROM drift_episodes WHERE key = 'motd'", *LAKE)] == ["unmanaged"]
    assert_present_is_the_hosts()
    assert ask("status", "--at", meanwhile, *LAKE).values["pool.ini:db.size"] == ("recorded", "lost")
    then = [row["key"] for row in sql(f"FROM state_at('etc', '{meanwhile}') WHERE attribute = '@content'", *LAKE)]
    assert sorted(key.partition(":")[0] for key in then) == [
        "app.ini",
        "hostname",
        "motd",
        "pool.ini",
        "ssh/sshd_config",
    ]
    numbers = [row["snapshot_id"] for row in sql("FROM snapshots ORDER BY taken_at", *LAKE)]
    assert len(set(numbers)) == len(numbers) == 5 + scans_after
    assert len(set(times_in("snapshots"))) == len(times_in("snapshots")) == len(numbers)
    assert len(times_in("changes")) == len(sql("FROM changes", *LAKE))
    assert ask("report", *LAKE).json["episodes"]["open"] == 1
    assert export("a")["files"] == 0


def test_two_restores_from_one_backup_and_an_export_before_any_scan():
    make_host("a", pool("recorded"))
    back_up()
    for value in ("first", "second"):
        export("a", pool(value))
        restore()
        export("a")
    export("a", pool("third"))
    assert opened(*LAKE) == ["first", "second", "third"]
    assert len(sql("FROM snapshots", *LAKE)) == len(times_in("snapshots")) == 4
    assert_present_is_the_hosts()


def test_a_clone_that_runs_beside_its_original_hides_nothing():
    """The two have one hostname, one machine id and one path, so each in turn is moved to that path."""
    make_host("a", pool("recorded"))
    export("a")
    shutil.copytree("a", "other")

    def change_places():
        for source, place in (("a", "moving"), ("other", "a"), ("moving", "other")):
            os.rename(source, place)

    for value in ("original 1", "clone 1", "original 2", "clone 2"):
        export("a", pool(value))
        change_places()
    assert opened(*LAKE) == ["original 1", "clone 1", "original 2", "clone 2"]
    assert "several hosts" in blind_hosts(ask("status", *LAKE))["a"]


def test_a_fresh_state_directory_adds_to_the_hosts_history():
    make_host("a", pool("recorded"))
    export("a", pool("earlier"))
    meanwhile = now()
    shutil.rmtree("a/state")
    make_host("a", pool("recorded"))
    export("a", pool("later"))
    assert opened(*LAKE) == ["earlier", "later"]
    assert len(ask("activity", *LAKE).json["change_sets"]) == 2
    assert_present_is_the_hosts()
    assert ask("status", "--at", meanwhile, *LAKE).values == {"pool.ini:db.size": ("recorded", "earlier")}
    joined = sql("FROM drift_episodes e JOIN change_sets c ON (c.host, c.id) = (e.host, e.change_set)", *LAKE)
    assert [row["actual"] for row in sorted(joined, key=lambda row: row["detected_at"])] == ["earlier", "later"]
    counts = ask("report", "-t", "a/etc", *LAKE).json["episodes"]
    assert counts["opened"] == 2
    assert counts["open"] == 1


def test_a_history_that_has_only_tables_outlives_a_fresh_state_directory():
    make_host("a", pool("recorded"))
    export("a", pool("earlier"))
    for folder in ("lake/journal", "lake/status", "a/state"):
        shutil.rmtree(folder)
    make_host("a", pool("recorded"))
    export("a", pool("later"))
    assert opened(*LAKE) == ["earlier", "later"]
    assert_present_is_the_hosts()


def test_a_damaged_earlier_history_is_named_and_the_present_one_is_shown():
    make_host("a", pool("recorded"))
    export("a", pool("earlier"))
    (earlier,) = Path("lake/journal/host=a").iterdir()
    shutil.rmtree("a/state")
    make_host("a", pool("recorded"))
    export("a", pool("later"))
    earlier.write_bytes(b"")
    ran = ask("history", *LAKE)
    assert ran.code == 2
    assert earlier.name in ran.err
    assert opened(*LAKE) == ["later"]


def test_a_retired_host_has_a_history_and_no_present():
    for name in "ab":
        make_host(name, pool("recorded"))
        export(name, pool(name))
    meanwhile = now()
    run("retire", "b", *LAKE)
    assert opened(*LAKE) == ["a", "b"]
    assert opened(*LAKE, "--host", "b") == ["b"]
    assert sql("SELECT DISTINCT host FROM open_drift UNION SELECT host FROM current_state", *LAKE) == [{"host": "a"}]
    for time, hosts in ((meanwhile, ["a", "b"]), ("now", ["a"])):
        assert [target["host"] for target in ask("status", "--at", time, *LAKE).json["targets"]] == hosts
    assert ask("report", *LAKE).json["fleet"] == []
    assert "it was retired" in run("status", "--host", "b", *LAKE).err


def at_offset(offset, *arguments):
    command = [program("faketime"), "-f", offset, *COMMAND, *arguments]
    subprocess.run(command, capture_output=True, env=os.environ | {"NO_FAKE_STAT": "1", "DONT_FAKE_MONOTONIC": "1"})


def test_a_corrected_clock_is_no_fork_and_its_times_reach_the_export():
    make_host("a", pool("recorded"))
    write(pool("ahead"), "a/etc")
    at_offset("+400d", "scan", *own("a"))
    export("a")
    export("a", pool("now"))
    assert len(list(Path("lake/journal/host=a").iterdir())) == 1
    assert timeless(ask("history", *LAKE).json) == timeless(ask("history", *own("a")).json)


def test_a_fresh_export_of_an_old_look_is_blind():
    write({"tree/a": "1\n", "rows.csv": "name,size\na,1\n"})
    write({"driftline.toml": '[target.tree]\nactual = "tree"\n[target.fed]\nkey = "name"\n'})
    at_offset("-30d", "baseline", "-t", "tree")
    at_offset("-30d", "ingest", "rows.csv", "-t", "fed", "--baseline")

    def stale(*options):
        assert run("export", "lake", *options).code == 0
        targets = ask("status", *LAKE).json["targets"]
        return [t["name"] for t in targets if any("last seen 30d ago" in spot["reason"] for spot in t["blind_spots"])]

    assert sorted(stale()) == ["fed", "tree"]
    assert run("status", *LAKE).code == 2
    assert stale("--every", "30d") == []
    run("scan")
    assert stale() == ["fed"]
    run("ingest", "rows.csv", "-t", "fed")
    assert stale() == []
    assert run("status", *LAKE).code == 0


def test_a_long_history_is_exported_in_batches(monkeypatch):
    monkeypatch.setattr(exchange, "BATCH", 2)
    monkeypatch.setattr(journal, "_FULL", 1)
    make_host("a", pool("recorded"))
    for number in range(5):
        write(pool(number), "a/etc")
        run("scan", *own("a"))
    export("a")
    assert len(list(Path("lake/journal/host=a").iterdir())) == 6
    assert timeless(ask("history", *LAKE).json) == timeless(ask("history", *own("a")).json)
    for table in ("snapshots", "changes"):
        assert len(times_in(table)) == len(sql(f"FROM {table}", *own("a")))
