"""SIGKILL at any moment, to the daemon and to what it works with."""

import json
import os
import pwd
import random
import signal
import subprocess
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from subprocess import PIPE

import duckdb
import pytest

from tests.cluster.control_plane import ControlPlane
from tests.support.attribution import LOGIN_UID, attributing, children_of, logged_in, needs_root
from tests.support.commands import COMMAND, ask, run, sql
from tests.support.faults import PLAIN, TARGET, assert_sound, churn, estate, repeating, size
from tests.support.files import write
from tests.support.fleet import LAKE, timeless
from tests.support.programs import program

pytestmark = pytest.mark.slow


def wait_for_moment(moment):
    """Spins until the daemon is seen at it. Returns whether it was."""

    def stamp(path):
        with suppress(FileNotFoundError):
            return os.stat(path).st_mtime_ns

    def lake():
        return [os.stat(folder).st_mtime_ns for folder in days]

    days = list(Path("lake").glob("changes/*/*/*"))
    sign = {
        "commit": lambda: stamp(".driftline/driftline.duckdb.wal") or before,
        "checkpoint": lambda: stamp(".driftline/driftline.duckdb"),
        "publish": lambda: stamp(".driftline/history.duckdb.new"),
        "export": lake,
    }[moment]
    before = None
    before, deadline = sign(), time.monotonic() + 30
    while sign() == before:
        if time.monotonic() > deadline:
            return False
    return True


def test_kills_at_any_moment_lose_nothing(watch):
    files, rng, hits = estate(30, 5), random.Random(1), Counter()
    write({"driftline.toml": f'publish_every = "50ms"\n[export]\nto = "lake"\nevery = "100ms"\n{TARGET}'})
    run("scan")
    run("export", "lake")
    for number in range(size(6, 200)):
        moment = ("commit", "checkpoint", "publish", "export", "running", "starting")[number % 6]
        with repeating(churn(random.Random(number), files), 0.002):
            daemon, shown = watch(ready=moment != "starting"), 0
            time.sleep(rng.uniform(0, 0.9 if moment == "starting" else 0.3))
            if moment != "starting":
                shown = daemon.metric("drift_opened_total")
            hits[moment] += moment in ("running", "starting") or wait_for_moment(moment)
            daemon.stop(signal.SIGKILL)
        assert sql("SELECT count(*) AS n FROM drift_episodes")[0]["n"] >= shown
        assert "damaged" not in (fleet := run("status", *LAKE)).out + fleet.err
        assert sql("SELECT count(*) = count(DISTINCT snapshot_id) AND count(*) = max(snapshot_id) AS whole FROM snapshots", *LAKE) == [{"whole": True}]  # fmt: skip
        run("scan")
        assert_sound(timeout=0)
    print(f"kills: {dict(hits)}")
    assert all(hits.values())
    run("export", "lake")
    for table in ("snapshots", "changes"):
        ((exported,),) = duckdb.sql(f"SELECT count(*) FROM 'lake/{table}/**/*.parquet'").fetchall()
        assert sql(f"SELECT count(*) AS n FROM {table}") == [{"n": exported}]
    assert timeless(ask("status", *LAKE).target["findings"]) == timeless(ask("status").target["findings"])
    for view in ("drift_episodes", "audit_events", "change_sets"):
        assert sorted(map(str, timeless(sql(f"FROM {view}", *LAKE)))) == sorted(map(str, timeless(sql(f"FROM {view}"))))


def test_a_block_that_a_kill_left_half_written_is_put_back():
    files, database = estate(3), Path(".driftline/driftline.duckdb")
    run("scan", *PLAIN)
    before = database.read_bytes()
    files[0].write_text("1")
    kill = [program("strace"), "-f", "-o", "trace", "-P", database.absolute(), "--inject=fsync,fdatasync:signal=KILL"]
    assert subprocess.run([*kill, *COMMAND, "scan"]).returncode == -signal.SIGKILL
    after, first_page = database.read_bytes(), slice(3 * 4096, 4 * 4096)
    assert (after[: first_page.start], after[first_page] != before[first_page]) == (before[: first_page.start], True)
    with database.open("r+b") as file:  # The write of the first block got no further than this.
        file.seek(first_page.stop)
        file.write(before[first_page.stop :][: 63 * 4096])
    assert list(ask("status").findings) == ["vm.r0.a0"]
    assert_sound()


@needs_root
def test_no_kill_hides_a_hand_change_in_a_deploy_or_blames_the_wrong_writer(watch):
    rng, rounds, outcomes = random.Random(2), size(3, 120), Counter()
    write({"driftline.toml": '[target.t]\nactual = "etc"\n'})
    write({f"etc/{who}/{n}.ini": "a = 0\nb = 0\n" for who in ("hand", "deploy") for n in range(rounds)})
    run("baseline")
    daemon = attributing(watch)
    for number in range(rounds):
        victim, path = ("daemon", "helper", "deploy")[number % 3], f"deploy/{number}.ini"
        script = f"echo 'c = 1' >> etc/{path}; echo; read line; echo 'd = 1' >> etc/{path}"
        command = [*COMMAND, "deploy", "--reason", f"CHG-{number}", "--", "sh", "-c", script]
        with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE) as deploy:
            deploy.stdout.readline()
            logged_in("sed", "-i", "s/a = 0/a = 1/", f"etc/hand/{number}.ini", f"etc/{path}")
            if number % 2:  # Or else one read may hold the writes of both.
                daemon.wait(lambda path=path: f"{path}:a" in ask("status").findings)
            pid = {"daemon": daemon.process.pid, "helper": children_of(daemon)[0], "deploy": deploy.pid}[victim]
            deploy.stdin.write(b"\n")
            deploy.stdin.flush()
            time.sleep(rng.choice((0, 0.01, 0.1, 0.6)) * rng.random())  # Before, during or after its end.
            os.kill(pid, signal.SIGKILL)
            said = deploy.communicate()[1].decode()
        if victim == "deploy":  # It may have reported its success, and then the baseline is about to move.
            ended = f"FROM audit_events WHERE event LIKE 'deploy%' AND detail = 'CHG-{number}'"
            daemon.wait(lambda ended=ended: sql(ended))
        else:
            daemon.stop()
            daemon = attributing(watch)
        assert_sound()
        found = ask("status").findings
        assert {f"hand/{number}.ini:a", f"{path}:a"} <= found.keys()
        if f"{path}:d" in found:
            assert "left no drift" not in said
        else:
            assert sql(f"FROM change_sets WHERE reason = 'CHG-{number}' AND list_contains(keys, '{path}:d')")
        outcomes[victim, "drift" if f"{path}:d" in found else "adopted"] += 1
    episodes = sql("SELECT key, changed_by, closed_at FROM drift_episodes")
    by_hand = [each for each in episodes if each["key"].endswith(":a")]
    assert [each["closed_at"] for each in by_hand] == [None] * 2 * rounds
    login = pwd.getpwuid(LOGIN_UID).pw_name
    named = Counter(
        (each["key"].split("/")[0], each["key"][-1], (each["changed_by"] or {}).get("login")) for each in episodes
    )
    assert named.keys() <= {("hand", "a", login), ("deploy", "a", login)} | {(a, b, None) for a, b, _ in named}
    print(f"deploys: {dict(outcomes)}; writers: {dict(named)}")


@pytest.mark.cluster
def test_a_cluster_watch_loses_nothing_to_kills_of_the_daemon_or_of_the_server(watch, tmp_path, monkeypatch):
    rng, rounds = random.Random(3), size(2, 24)
    maps = [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": f"c{n}", "namespace": "default"}, "data": {"k": "0"}} for n in range(rounds + 5)]  # fmt: skip
    write({"record.json": json.dumps({"apiVersion": "v1", "kind": "List", "items": maps})})
    write({"driftline.toml": '[target.t]\ncluster = "test"\nrecord = "record.json"\n'})
    with closing(ControlPlane(tmp_path / "cluster")) as cluster:
        monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig))
        cluster.kubectl("create", "-f", "record.json")

        def patch(number, value):
            return cluster.ask("patch", f"configmap/c{number}", "-p", json.dumps({"data": {"k": value}})).returncode

        daemon = watch()
        for number in range(rounds):
            with repeating(lambda: patch(rounds + rng.randrange(5), rng.choice("012"))):
                assert patch(number, "1") == 0
                time.sleep(rng.uniform(0, 0.3))
                if number % 2:
                    cluster.kill()
                    cluster.start_server()
                else:
                    daemon.stop(signal.SIGKILL)
                    daemon = watch()
            daemon.wait(lambda: run("status").code == 1, timeout=90)
            assert_sound(timeout=90)
    lasting = [row["key"] for row in sql("FROM drift_episodes") if row["key"].endswith("data.k")]
    assert [lasting.count(f"ConfigMap/default/c{number}:data.k") for number in range(rounds)] == [1] * rounds
    print(f"{rounds} kills, {len(lasting)} episodes")
