"""The fields of a fleet: `values`, `diff`, SQL with a host, `keep`, and a silent host in the report."""

import os
import shutil
from pathlib import Path

import duckdb
import pytest

from driftline.exporter.fleet import journal
from driftline.schemas.times import iso
from driftline.service import exports, fleet
from driftline.system.clock import now
from tests.support.commands import ask, run, sql
from tests.support.fleet import LAKE, SSHD, export, make_host, own, timeless
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

KEY = "ssh/sshd_config:PermitRootLogin"


def values(key, *options):
    (found,) = ask("values", key, *LAKE, *options).json
    return {each["value"]: each["hosts"] for each in found["values"]}, found["absent"], sorted(found["unknown"])


def test_values_names_those_that_have_lack_or_cannot_tell():
    texts = {"a": SSHD, "b": SSHD, "c": SSHD.replace("Login no", "Login yes"), "d": "Port 22\n", "e": None, "f": SSHD}
    for name, text in texts.items():
        make_host(name, {"ssh/sshd_config": text, "app.yaml": f"hosts: [{{name: db, port: {ord(name) % 2}}}]\n"})
    os.chmod("f/etc/ssh/sshd_config", 0o600)
    for name in texts:
        export(name, {"motd": "hi\n"})
    assert values(KEY) == ({"no": ["a", "b"], "yes": ["c"]}, ["d", "e"], ["f"])
    assert values(os.path.abspath(f"c/etc/{KEY}"), "--host", "c") == ({"yes": ["c"]}, [], [])
    assert values(os.path.abspath(f"c/etc/{KEY}")) == ({"yes": ["c"]}, [], list("abdef"))
    for key in ("app.yaml:hosts[0].port", "app.yaml:hosts[name=db].port"):
        assert values(key)[0] == {"0": ["b", "d", "f"], "1": ["a", "c", "e"]}
    assert values("app.ini:db.password") == ({}, [], list(texts))
    assert "is a pattern" in run("values", "ssh/*", *LAKE).err
    assert "no host has" in run("values", "nowhere:x", *LAKE).err
    Path("lake/fields/host=a/current.parquet").write_bytes(b"torn")
    assert (run("values", KEY, *LAKE).code, values(KEY)[2]) == (2, ["a", "f"])


def test_a_host_of_a_fleet_has_the_history_that_it_has_itself(monkeypatch):
    monkeypatch.setattr(journal, "_FULL", 20)
    for name in ("a", "b/c"):
        make_host(name[0], host=name)
    start = iso(now())
    export("a", {"ssh/sshd_config": SSHD.replace("22", "23"), "motd": "one\n"})
    middle = iso(now())
    run("adopt", "motd", "--reason", "fine", *own("a"))
    export("a", {"app.ini": "[db]\npassword = CANARY-new\npool = 6\n"})
    export("b", {"motd": "other\n"})
    commands = (
        ["history"], ["history", "--since", middle], ["history", "--until", middle], ["history", KEY],
        ["history", os.path.abspath("a/etc/app.ini")], ["history", "--change-set", 1], ["activity", "--since", middle],
        ["diff", "--from", start, "--to", iso(now())], ["blame", "app.ini"],
    )  # fmt: skip
    for command in commands:
        here, there = ask(*command, *own("a")), ask(*command, *LAKE, "--host", "a")
        assert (here.code, timeless(there.json)) == (0, timeless(here.json)), command
    assert "pick one with --host" in run("history", "--change-set", 1, *LAKE).err
    for source in ("changes", "current_state", "\"state_at\"('etc', now())", "\"record_at\" ('etc', now())", "query_table('chan' || 'ges')"):  # fmt: skip
        there = sql(f"SELECT * EXCLUDE (host) FROM {source} WHERE host = 'a' ORDER BY ALL", *LAKE)
        assert there == sql(f"FROM {source} ORDER BY ALL", *own("a")) != []
    assert sql("SELECT DISTINCT host, target FROM current_state ORDER BY 1", *LAKE) == [{"host": "a", "target": "etc"}, {"host": "b/c", "target": "etc"}]  # fmt: skip


def test_a_filter_on_the_host_reaches_the_files():
    for name in "abc":
        make_host(name)
        export(name)
    (plan,) = sql("EXPLAIN ANALYZE FROM changes WHERE host = 'b'", *LAKE)
    assert "1/3" in plan["explain_value"]


def test_keep_prunes_the_export_but_not_the_state_or_open_drift(monkeypatch):
    monkeypatch.setattr(journal, "_FULL", 20)
    make_host("a")
    export("a", {"motd": "from an earlier history\n"})
    shutil.rmtree("a/state")
    make_host("a", {"motd": "first\n"})
    for text in ("between", "first"):
        export("a", {"motd": f"{text}\n", "ssh/sshd_config": SSHD.replace("22", "23")})
    queries = ("FROM current_state ORDER BY ALL", "SELECT * EXCLUDE (age_seconds) FROM open_drift ORDER BY ALL")
    before = [sql(query, *LAKE) for query in queries]
    config = Path("a/driftline.toml")
    config.write_text(config.read_text().replace('heartbeat = "1s"', 'keep = "1ms"'))
    for _ in range(2):
        export("a")
        assert [sql(query, *LAKE) for query in queries] == before
        assert sql("SELECT key FROM drift_episodes", *LAKE) == [{"key": "ssh/sshd_config:Port"}]
        for table in ("changes", "snapshots"):
            in_files = duckdb.sql(f"SELECT count(*) FROM 'lake/{table}/**/*.parquet'").fetchall()[0][0]
            assert [{"n": in_files}] == sql(f"SELECT count(*) AS n FROM {table}", *LAKE)
    stored = "".join(
        str(duckdb.sql(f"SELECT COLUMNS(*)::VARCHAR FROM '{path}'").fetchall())
        for path in Path("lake").rglob("*.parquet")
    )
    assert ("between" in stored, "earlier history" in stored) == (False, False)
    assert "pruned" in run("status", "--at", "1h", *LAKE).err
    assert "between" in run("history", "motd", *own("a")).out


def test_a_silent_hosts_time_is_blind_in_the_report(monkeypatch):
    for name, every in (("a", "100ms"), ("b", "1h")):
        make_host(name)
        export(name, {}, "--every", every)
    monkeypatch.setattr(exports, "_SLACK_SECONDS", 0)
    export("a", {}, "--every", "100ms")
    wait_for(lambda: ask("status", *LAKE).code == 2)
    blind = {each["target"]: each["blind_seconds"] for each in ask("report", *LAKE).json["coverage"]}
    assert (blind["a/etc"] >= 0.3, blind["b/etc"]) == (True, 0)


def test_an_idle_daemon_sends_one_heartbeat_in_five_minutes_and_a_stopped_one_is_silent_sooner(s3, watch):
    make_host("a", to="s3://lake/fleet")
    config = Path("a/driftline.toml")
    config.write_text(config.read_text().replace(', heartbeat = "1s"', ""))
    daemon = watch(*own("a"))

    def silent_after():
        hosts = fleet.Fleet("s3://lake/fleet")
        hosts.refresh()
        return hosts.hosts()[0].status.silent_after

    daemon.wait(lambda: run("values", KEY, "--exports", "s3://lake/fleet").code == 0)
    assert silent_after() == 3 * 300 + 5
    assert sql(f"SELECT host, value FROM current_state WHERE key = '{KEY}'", "--exports", "s3://lake/fleet") == [{"host": "a", "value": "no"}]  # fmt: skip
    daemon.stop()
    assert silent_after() == 3 * 30 + 5


def test_a_silence_that_has_ended_stays_in_the_report(monkeypatch):
    monkeypatch.setattr(exports, "_SLACK_SECONDS", 0)
    make_host("a")
    export("a", {}, "--every", "100ms")
    wait_for(lambda: ask("status", *LAKE).code == 2)
    blind = []
    for _ in range(2):
        export("a", {}, "--every", "1h")
        blind += [each["blind_seconds"] for each in ask("report", *LAKE).json["coverage"]]
    assert blind[0] == blind[1] >= 0.3


def net(*options):
    ran = ask("diff", *options, *LAKE)
    return ran.code, [(e["host"], e["key"], e["before"], e["after"]) for e in ran.json["changes"] if not e["by_field"]]


def keep_briefly(name):
    config = Path(name, "driftline.toml")
    config.write_text(config.read_text().replace('heartbeat = "1s"', 'heartbeat = "1s", keep = "1ms"'))


def test_one_hosts_keep_does_not_cut_the_others():
    for name in "ab":
        make_host(name)
    start = iso(now())
    export("b", {"ssh/sshd_config": SSHD.replace("22", "23")})
    export("a", {"ssh/sshd_config": SSHD.replace("22", "24")})
    keep_briefly("a")
    export("a", {"ssh/sshd_config": SSHD})
    assert net("--from", start)[1][-1] == ("b", "ssh/sshd_config:Port", "22", "23")
    assert "a: the start of this period has been pruned" in run("diff", "--from", start, *LAKE).err
    assert ask("report", *LAKE).json["episodes"]["opened"] == 1


def test_the_diff_of_several_edits_of_a_text_is_their_sum():
    make_host("a", {"motd": "hi\n"})
    start = iso(now())
    for number in "123":
        export("a", {"motd": f"hi\nx{number}\n", "new": f"y{number}\n"})
    assert net("--from", start)[1] == [("a", "motd:@content", "", "x3"), ("a", "new", None, "file")]
    assert "(absent) -> file: y3" in run("diff", "--from", start, *LAKE).out
    assert len(ask("activity", "--since", 3, "--host", "a", *LAKE).json["change_sets"]) > 1


def restored_host():
    """A host whose port was 24 in a history that a backup has replaced, and is 25 now."""
    make_host("a")
    start = iso(now())
    export("a", {})
    shutil.copytree("a", "backup")
    export("a", {"ssh/sshd_config": SSHD.replace("22", "24")})
    shutil.rmtree("a")
    os.rename("backup", "a")
    export("a", {"ssh/sshd_config": SSHD.replace("22", "25")})
    return start


def test_diff_follows_one_history_of_a_host_and_says_when_that_is_not_all():
    start = restored_host()
    expected = (0, [("a", "ssh/sshd_config:Port", "22", "25")])
    assert net("--from", start) == net("--change-set", 1) == expected
    shutil.rmtree("a")
    make_host("a")
    export("a", {})
    assert (net("--from", start), "was replaced" in run("diff", "--from", start, *LAKE).err) == ((2, []), True)


def test_keep_leaves_a_restored_host_the_rows_from_before_its_backup():
    restored_host()
    keep_briefly("a")
    for _ in range(2):
        export("a", {})
        rows = duckdb.sql("SELECT key, value FROM 'lake/changes/*/*/*/*.parquet' ORDER BY key")
        state = sql("SELECT key FROM current_state WHERE attribute LIKE '@%' ORDER BY key", *LAKE)
        assert [key for key, _ in rows.fetchall() if ":@" in key] == [each["key"] for each in state]
