"""The daemon, as a process over real trees."""

import ctypes
import json
import os
import random
import shutil
import signal
import time
from pathlib import Path

import duckdb
import pytest

from tests.support.commands import REFERENCE, TREES, ask, run, spawn, sql
from tests.support.daemon import samples
from tests.support.files import stored_bytes, write
from tests.support.network import http
from tests.support.waiting import wait_for

PLAIN = ["--record", "record.infra", "--actual", "actual"]
COUNT = Path("actual/vm/web/count")
CONFIG = '[target.{}]\nrecord = "record.infra"\nactual = "actual"\n'


@pytest.fixture
def estate():
    write(
        {
            "record.infra": 'resource vm "web" { count = 3  size = small }\n',
            COUNT: "3\n",
            "actual/vm/web/size": "small\n",
        }
    )


def settle(daemon):
    """Wait until all that was done before is committed. A temporary-looking name is what is held longest."""
    write({"actual/vm/web/marker.tmp": "1"})
    daemon.wait(lambda: any("marker" in key for key in ask("status").kinds))
    Path("actual/vm/web/marker.tmp").unlink()
    daemon.wait(lambda: not any("marker" in key for key in ask("status").kinds))


def episodes():
    return [row["key"] for row in sql("FROM drift_episodes WHERE key NOT LIKE '%marker%' ORDER BY episode_id")]


@pytest.mark.slow
def test_a_copy_of_etc_from_baseline_to_restart(etc, watch):
    write({"edited": "one\n", "doomed": "x\n", "folder/file": "x", "shadow": "root:CANARY:1::::::\n"}, etc)
    (etc / "shadow").chmod(0o640)
    (etc / "link").symlink_to("edited")
    assert spawn("baseline", "etc").code == 0
    daemon = watch()
    assert daemon.expect([]) == {}

    def change(text, mode, absent, present, link):
        write({"edited": text, present: "x\n"}, etc)
        (etc / "folder").chmod(mode)
        (etc / absent).unlink()
        (etc / "link").unlink()
        (etc / "link").symlink_to(link)

    change("two\n", 0o775, "doomed", "added", "folder")
    keys = ["added", "doomed", "edited:@content", "folder:@mode", "link:@link"]
    found = daemon.expect(keys)
    assert all(0 <= f["detection_delay_seconds"] <= f["age_seconds"] for f in found.values())
    assert (daemon.metric("drift_items"), daemon.metric("detection_delay_seconds_count")) == (5, 5)
    assert [row["key"] for row in sql("FROM open_drift ORDER BY key")] == keys
    assert daemon.stop() == 0

    daemon = watch()
    for key, finding in daemon.expect(keys).items():
        assert finding["born_at"] == found[key]["born_at"]
        assert finding["age_seconds"] > found[key]["age_seconds"]
    change("one\n", 0o755, "added", "doomed", "edited")
    daemon.expect([])
    assert (daemon.metric("drift_opened_total"), daemon.metric("drift_closed_total", resolution="reverted")) == (5, 5)
    assert (daemon.metric("missed_changes_total"), daemon.stop()) == (0, 0)
    assert b"CANARY" not in stored_bytes(".driftline")


@pytest.mark.slow
@pytest.mark.parametrize("temporary", ["count.tmp", ".count.Xa81bc", "sedAb12Cd", "next"])
def test_a_rename_over_a_file_is_one_change(estate, watch, temporary):
    daemon = watch(*PLAIN)
    COUNT.with_name(temporary).write_text("5\n")
    time.sleep(0.01 * (temporary != "next"))  # The writer's own pace.
    COUNT.with_name(temporary).rename(COUNT)
    daemon.expect(["vm.web.count"])
    settle(daemon)
    assert episodes() == ["vm.web.count"]
    assert len(sql("FROM changes WHERE snapshot_id > 1 AND key NOT LIKE '%marker%'")) == 1


@pytest.mark.slow
def test_truncating_and_writing_the_same_value_is_no_episode(estate, watch):
    daemon = watch(*PLAIN)
    with COUNT.open("w") as file:
        time.sleep(0.02)  # The writer's own pace.
        file.write("3\n")
    settle(daemon)
    assert episodes() == []
    COUNT.write_text("")
    assert daemon.expect(["vm.web.count"])["vm.web.count"]["actual"] == ""


def test_the_root_is_removed_recreated_and_edited(estate, watch):
    daemon = watch(*PLAIN)
    shutil.copytree("actual", "copy")
    shutil.rmtree("actual")
    daemon.wait(lambda: daemon.metric("blind_spots") == 1)
    assert (ask("status").json["status"], daemon.metric("target_up"), episodes()) == ("blind", 0, [])
    shutil.copytree("copy", "actual")
    daemon.expect([])
    COUNT.write_text("5")
    daemon.expect(["vm.web.count"])
    assert (episodes(), daemon.metric("target_up"), daemon.metric("watcher_up")) == (["vm.web.count"], 1, 1)


def test_folders_moved_in_and_out(estate, watch):
    daemon = watch(*PLAIN)
    write({"outside/db/count": "1"})
    os.rename("outside/db", "actual/vm/db")
    daemon.expect(["vm.db.count"])
    write({"actual/vm/db/count": "2"})
    daemon.wait(lambda: ask("status").values == {"vm.db.count": (None, "2")})
    os.rename("actual/vm/db", "outside/db")
    daemon.expect([])


def test_a_folder_swapped_by_rename_exchange_is_still_watched(estate, watch):
    daemon = watch(*PLAIN)
    write({"other/count": "3", "other/size": "large"})
    assert ctypes.CDLL(None).renameat2(-100, b"other", -100, b"actual/vm/web", 2) == 0
    daemon.expect(["vm.web.size"])
    COUNT.write_text("5")
    daemon.expect(["vm.web.size", "vm.web.count"])


def test_a_root_that_is_a_link_is_followed_when_it_flips(estate, watch):
    os.rename("actual", "one")
    shutil.copytree("one", "two")
    write({"two/vm/web/size": "large"})
    os.symlink("one", "actual")
    daemon = watch(*PLAIN)
    write({"one/top": "1"})
    daemon.expect(["top"])
    os.symlink("two", "next")
    os.rename("next", "actual")
    daemon.expect(["vm.web.size"])
    COUNT.write_text("5")
    daemon.expect(["vm.web.size", "vm.web.count"])


def test_a_mounted_volume_flips_its_data_link(estate, watch):
    volume = COUNT.parent
    COUNT.unlink()
    write({"..one/count": "3"}, volume)
    (volume / "..data").symlink_to("..one")
    COUNT.symlink_to("..data/count")
    daemon = watch(*PLAIN)
    write({"..two/count": "5"}, volume)
    (volume / "..data_tmp").symlink_to("..two")
    (volume / "..data_tmp").rename(volume / "..data")
    shutil.rmtree(volume / "..one")
    daemon.expect({"vm.web.count": "manual_change"})


@pytest.mark.slow
def test_the_rescan_finds_what_raises_no_event_and_opens_nothing_else(estate, watch):
    os.link(COUNT, "hard-link")
    daemon = watch(*PLAIN, "--rescan-every", "300ms")
    Path("hard-link").write_text("5")
    daemon.expect(["vm.web.count"])
    assert daemon.metric("missed_changes_total") == 1

    def after_two_rescans():
        scans = daemon.metric("scan_duration_seconds_count")
        daemon.wait(lambda: daemon.metric("scan_duration_seconds_count") >= scans + 2)
        return daemon.metric("files_read_total")

    assert after_two_rescans() == after_two_rescans()
    reads = daemon.metric("files_read_total")
    run("scan", "--full")
    assert daemon.metric("files_read_total") == reads + 2


def test_a_folder_that_becomes_readable_is_read_and_watched(estate, watch):
    COUNT.parent.chmod(0)
    daemon = watch(*PLAIN)
    assert daemon.metric("blind_spots") == 1
    COUNT.parent.chmod(0o755)
    daemon.expect([])
    COUNT.write_text("5")
    daemon.expect(["vm.web.count"])


@pytest.mark.slow
def test_odd_names_and_many_items_never_change_the_series(estate, watch):
    COUNT.write_text("5")
    write({"actual/vm/web/old": "1"})
    daemon = watch(*PLAIN)

    def series():
        return {(sample.name, *sample.labels.items()) for sample in samples(daemon.scrape())}

    before = series()
    write({f"actual/vm/n{n // 20}/a{n}": "1" for n in range(4999)} | {os.fsdecode(b"actual/vm/n0/\xff"): "1"})
    daemon.wait(lambda: daemon.metric("drift_items") == 5002, timeout=60)
    assert 'vm.n0["\\xff"]' in ask("status").kinds
    assert series() == before
    for folder in Path("actual/vm").glob("n*"):
        shutil.rmtree(folder)
    daemon.wait(lambda: daemon.metric("drift_items") == 2, timeout=60)
    assert series() == before


@pytest.mark.slow
def test_the_record_and_the_defaults_are_watched(estate, watch):
    write({"defaults.txt": "", "actual/vm/web/tls": "on"})
    daemon = watch(*REFERENCE)
    write({"defaults.txt": "**.tls"})
    daemon.expect({"vm.web.tls": "provider_default"})
    write({"record.infra": 'resource vm "web" { count = '})
    daemon.wait(lambda: daemon.metric("target_up") == 0)
    write({"actual/vm/web/size": "large"})
    daemon.wait(lambda: daemon.metric("drift_items", kind="manual_change") == 1)
    assert (run("status").code, "record.infra:1" in daemon.log) == (2, True)
    write({"record.infra": 'resource vm "web" { count = 5  size = large }'})
    daemon.expect({"vm.web.tls": "provider_default", "vm.web.count": "pending"})
    assert (daemon.metric("target_up"), daemon.metric("pending_items")) == (1, 1)
    write({"record.infra": 'resource vm "web" { count = 7  size = large }', COUNT: "7"})
    daemon.expect(["vm.web.tls"])
    assert episodes() == ["vm.web.tls", "vm.web.size"]


def test_a_golden_directory_is_watched(watch):
    write({"golden/a": "1", "actual/a": "1"})
    daemon = watch(*TREES)
    write({"golden/a": "2"})
    daemon.expect({"a:@content": "pending"})
    write({"actual/a": "2", "actual/b": "1"})
    daemon.expect(["b"])
    assert episodes() == ["b"]


def test_reload_adds_changes_and_retires_targets(estate, watch):
    COUNT.write_text("5")
    broken = '[target.broken]\nrecord = "none.yaml"\nactual = "none"\n'
    write({"driftline.toml": CONFIG.format("a") + CONFIG.format("b") + broken})
    daemon = watch()
    assert [daemon.metric("target_up", target=name) for name in ("a", "b", "broken")] == [1, 1, 0]
    write({"driftline.toml": "listen = "})
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait(lambda: daemon.metric("config_up") == 0)
    assert daemon.metric("drift_items") == 2
    rule = '[[target.a.rule]]\nmatch = "**"\nseverity = "critical"\n'
    write({"driftline.toml": CONFIG.format("a") + rule + CONFIG.format("c")})
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait(
        lambda: daemon.metric("drift_items", severity="critical") == daemon.metric("drift_items", target="c") == 1
    )
    assert daemon.metric("target_up", target="b") is None
    rows = sql("SELECT target, resolution FROM drift_episodes ORDER BY 1")
    assert [tuple(row.values()) for row in rows] == [("a", None), ("b", "unmanaged"), ("c", None)]


@pytest.mark.slow
def test_it_catches_up_and_counters_go_on_after_a_kill(estate, watch):
    daemon = watch(*PLAIN, "--log-format", "json")
    write({"actual/vm/web/size": "CANARY"})
    daemon.expect(["vm.web.size"])
    daemon.wait(lambda: any(json.loads(line).get("key") == "vm.web.size" for line in daemon.log.splitlines()))
    assert "CANARY" not in daemon.log + daemon.scrape()
    daemon.stop(signal.SIGKILL)
    assert set(ask("status").kinds) == {"vm.web.size"}
    COUNT.write_text("5")
    daemon = watch()
    assert daemon.expect(["vm.web.size", "vm.web.count"])["vm.web.count"]["delay_basis"] == "change_time"
    assert (daemon.metric("drift_opened_total"), daemon.metric("detection_delay_seconds_count")) == (2, 2)


@pytest.mark.slow
def test_refusals(estate, watch):
    daemon = watch(*PLAIN)
    second = spawn("watch", "--listen", "127.0.0.1:0")
    assert (second.code, f"another daemon (process {daemon.process.pid})" in second.err) == (2, True)
    busy = spawn("watch", *PLAIN, "--state-dir", "other", "--listen", daemon.url.removeprefix("http://"))
    assert (busy.code, "address already in use" in busy.err) == (2, True)
    assert [http(f"{daemon.url}/{path}")[0] for path in ("healthz", "readyz", "nothing")] == [200, 200, 404]
    assert http(f"{daemon.url}/metrics", method="POST")[0] == 405


def test_commands_go_through_the_daemon_even_in_a_deep_state_directory_inside_the_tree(watch):
    state = ("--state-dir", "actual/" + "s" * 120)
    write({"actual/a": "1"})
    run("baseline", "actual", *state)
    daemon = watch(*state)
    write({"actual/a": "2"})
    assert set(ask("scan", *state).kinds) == set(ask("check", *state).kinds) == {"a:@content"}
    assert run("baseline", *state).code == 0
    assert sql("SELECT resolution FROM drift_episodes", *state) == [{"resolution": "adopted"}]
    assert daemon.metric("drift_closed_total") == 1


@pytest.mark.slow
def test_a_copy_is_published_for_other_readers_and_exported_on_a_timer(estate, watch):
    settings = 'publish_to = "shared"\npublish_every = "200ms"\n[export]\nto = "lake"\nevery = "200ms"\nhost = "h1"\n'
    write({"driftline.toml": settings + CONFIG.format("a")})
    daemon = watch()
    COUNT.write_text("5")

    def published():
        with duckdb.connect("shared/history.duckdb", read_only=True) as connection:
            return connection.sql("SELECT key FROM open_drift").fetchall()

    daemon.wait(lambda: os.path.exists("shared/history.duckdb") and published() == [("vm.web.count",)])
    assert os.stat("shared/history.duckdb").st_mode & 0o777 == 0o640
    daemon.wait(lambda: (ran := ask("report", "--exports", "lake")).code == 0 and ran.json["episodes"]["open"] == 1)


def disturb(rng):
    entries = sorted(Path("actual").rglob("*"))
    folder = rng.choice([Path("actual"), *(entry for entry in entries if entry.is_dir() and len(entry.parts) < 5)])
    new, old = folder / rng.choice(["web", "db", "count", "size", "a.b"]), rng.choice(entries or [None])
    action = rng.choice(["write", "write", "write", "folder", "rename", "delete", "out", "in", "chmod"])
    try:
        if action == "write":
            (old if old and rng.random() < 0.5 else new).write_text(rng.choice(["3", "5", "small", ""]))
        elif action == "folder":
            write({new / "deep/count": "3"})
        elif action == "in":
            write({"outside/tree/x/count": "1"})
            os.rename("outside/tree", new)
        elif old and action == "chmod":
            old.chmod(rng.choice([0o755, 0o775]))
        elif old and action == "delete":
            shutil.rmtree(old) if old.is_dir() else old.unlink()
        elif old:
            old.rename(new if action == "rename" else f"outside-{rng.random()}")
    except OSError:
        pass  # The move was impossible, such as a folder into itself.


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5, 5 + int(os.environ.get("SEEDS", 2))))
@pytest.mark.parametrize("layout", ["attributes", "files"])
def test_after_any_changes_the_daemon_agrees_with_check_and_remembers_every_state(estate, watch, layout, seed):
    shutil.copytree("actual", "golden")
    target, rng, states = PLAIN if layout == "attributes" else TREES, random.Random(seed), []
    watch(*target, "--rescan-every", "1h")
    for number in range(6):
        for _ in range(rng.randint(1, 14)):
            disturb(rng)
        expected = ask("check", *target).values
        fresh = ("--state-dir", f"fresh-{number}")
        run("scan", *target, *fresh)
        query = "SELECT key, value FROM current_state ORDER BY key"
        state = sql(query, *fresh)
        wait_for(lambda: sql(query) == state, lambda: f"{state}, not {sql(query)}")  # noqa: B023
        assert ask("status").values == expected
        states.append((ask("status").target["last_snapshot_at"], state))
    for when, state in states:
        assert sql(f"SELECT key, value FROM state_at('default', '{when}') ORDER BY key") == state
