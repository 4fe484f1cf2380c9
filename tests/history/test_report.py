"""Reports, the simulation, and exports from many hosts."""

import json
import os
from pathlib import Path

import duckdb
import pytest
from pyarrow import parquet

from driftline.schemas.times import DAY, HOUR
from driftline.system.clock import now
from tests.support.commands import ask, run, sql
from tests.support.files import CASES, write

pytestmark = pytest.mark.slow


def contains(found, expected):
    if isinstance(expected, dict):
        return all(name in found and contains(found[name], value) for name, value in expected.items())
    return json.dumps(found) == json.dumps(expected)


def test_the_simulation_gives_the_expected_month_and_can_be_explored():
    outcome = ask("simulate", "--state-dir", "month").json
    assert contains(outcome, json.loads((CASES / "period/expected.json").read_text()))
    report = ask("report", "--state-dir", "month").json
    assert (report["item_days"], report["episodes"]["open_out_of_scope"]) == ({"total": 205, "in_scope": 45}, 12)
    assert len(ask("scan", "--state-dir", "month").kinds) == 13
    assert "already holds a history" in run("simulate", "--state-dir", "month").err


@pytest.mark.parametrize(
    ("seed", "days", "applies", "every"), [(1, 20, [5, 6, 7, 20], 4), (987654, 45, [10, 30], 11), (7, 3, [1], 5)]
)
def test_other_seeds_against_an_independent_calculation(seed, days, applies, every):
    outcome = ask(
        "simulate", "--seed", seed, "--days", days, "--apply-days", str(applies)[1:-1], "--scan-every", every
    ).json
    state, events = seed, []

    def draw():
        nonlocal state
        state = int(float(state) * 1103515245.0 + 12345.0) % 2**31
        return state / 2**31

    for day in range(1, days + 1):
        for happens in [draw() < 0.55, draw() < 0.18]:
            if happens:
                manual = draw() < 0.45
                events.append((day, manual, manual and draw() < 0.35))
    assert [(e["day"], e["kind"] == "manual_change", e["live_fix"]) for e in outcome["events"]] == events

    def closed_on(born):
        return min((day for day in applies if day >= born), default=days + 1)

    in_scope = [
        sum(manual and born <= day < closed_on(born) for born, manual, _ in events) for day in range(1, days + 1)
    ]
    others = [sum(not manual and born <= day for born, manual, _ in events) for day in range(1, days + 1)]
    assert outcome["triggered"]["open_in_scope"] == in_scope
    assert outcome["triggered"]["open_total"] == [a + b for a, b in zip(in_scope, others, strict=True)]
    assert outcome["continuous"]["open_total"] == others
    delays = [-born % every for born, manual, _ in events if manual and born + -born % every <= days]
    mean = round(sum(delays) / len(delays), 1) if delays else None
    assert outcome["detection_delay"] == [
        {"scan_every_days": every, "mean_days": mean, "worst_days": max(delays, default=None), "detected": len(delays)}
    ]
    reverted = [(closed_on(born), fix) for born, manual, fix in events if manual and closed_on(born) <= days]
    back = sum(fix and day < days for day, fix in reverted)
    assert list(outcome["rollback"].values()) == [len(reverted), back, len(reverted) - back, others[-1]]


def test_the_figures_of_a_known_history(scan_at):
    start = (now() // DAY - 3) * DAY
    write({"record.infra": 'resource vm "<b>" { a = 1  b = 1 }'})
    steps = [(0, 1, 1, None), (2.5, 9, 1, 1.5), (6, 1, 1, None), (30.25, 9, 1, 27.25), (36, 9, 9, 34)]
    for hours, a, b, changed in steps:
        write({"actual/vm/<b>/a": str(a), "actual/vm/<b>/b": str(b)})
        scan_at(start + int(hours * HOUR), changed and start + int(changed * HOUR))
    report = ask("report").json
    assert [day["open_total"] for day in report["daily"]] == [0, 2, 2, 2]
    assert list(report["detection_delay"].values()) == pytest.approx([3, 7200, 7200, 10440, 10800])
    assert report["time_to_close"]["worst_seconds"] == 4.5 * 3600
    assert report["reverts"] == {"reverted": 1, "came_back": 1, "share": 1.0}
    hourly, daily = report["schedules"][:2]
    assert (hourly["mean_delay_seconds"], hourly["missed"]) == (1500, 0)
    assert (daily["worst_delay_seconds"], daily["missed"], daily["files_read"]) == (20.75 * 3600, 1, 8)
    assert ask("report", "--since", "today").json["episodes"]["opened"] == 0
    run("report", "--output", "report.html")
    page = Path("report.html").read_text()
    assert ("&lt;b&gt;" in page, page.count("<svg"), "src=" in page, "href=" in page) == (True, 2, False, False)
    assert '"<b>"' not in page + run("report", "--format", "markdown").out
    assert "█" in run("report").out


def fleet(count, drifting, names="t"):
    write({"record.infra": 'resource vm "web" { count = 3  password = CANARY }'})
    for n in range(count):
        write({f"h{n}/vm/web/count": "5" if n < drifting else "3", f"h{n}/vm/web/password": "CANARY"})
    write(
        {
            "driftline.toml": "".join(
                f'[target.{names}{n}]\nrecord = "record.infra"\nactual = "h{n}"\n' for n in range(count)
            )
        }
    )


@pytest.mark.parametrize(("count", "drifting", "suspect"), [(5, 4, True), (5, 3, False), (4, 4, False)])
def test_a_key_that_differs_almost_everywhere_points_at_the_record(count, drifting, suspect):
    fleet(count, drifting)
    run("scan")
    (shared,) = ask("report").json["fleet"]
    assert (shared["key"], shared["drifted"], shared["of"], shared["record_suspect"]) == (
        "vm.web.count",
        drifting,
        count,
        suspect,
    )


def exported(table):
    return duckdb.sql(f"FROM read_parquet('lake/{table}/**/*.parquet', hive_partitioning = true)")


def test_an_export_is_incremental_repeatable_and_finished_after_a_failure():
    fleet(1, 1)
    run("scan")
    write({"lake/snapshots": "in the way"})
    assert run("export", "lake", "--host", "a/b").code == 2
    Path("lake/snapshots").unlink()
    assert ask("export", "lake", "--host", "a/b").json["rows"] == {"changes": 0, "episodes": 0, "snapshots": 1}
    assert ask("export", "lake", "--host", "a/b").json["files"] == 0
    write({"h0/vm/web/count": "3"})
    run("scan")
    assert ask("export", "lake", "--host", "a/b").json["rows"] == {"changes": 1, "episodes": 1, "snapshots": 1}
    assert len(exported("changes")) == len(sql("FROM changes")) == 3
    assert exported("snapshots").select("host, target").distinct().fetchall() == [("a/b", "t0")]
    assert "CANARY" not in str(exported("changes").fetchall())
    files = [path for path in Path("lake").glob("*/*/target=*/**/*") if path.is_file()]
    types = {str(field.type) for path in files for field in parquet.read_schema(path)}
    actor = "struct<login: string, user: string, program: string, via: list<element: string>, unit: string, manager: string>"
    assert types == {"string", "int32", "int64", "double", "bool", "timestamp[us, tz=UTC]", actor}
    own, merged = ask("report").json, ask("report", "--exports", "lake").json
    assert all(own[name] == merged[name] for name in ("daily", "episodes", "time_to_close", "reverts"))


def export_three_hosts(destination):
    fleet(6, 5)
    for host in range(3):
        state = ("--state-dir", f"state{host}")
        run("scan", "-c", "driftline.toml", "-t", f"t{2 * host}", "-t", f"t{2 * host + 1}", *state)
        assert run("export", destination, "--host", f"host{host}", *state).code == 0
    return ask("report", "--exports", destination).json


def test_three_hosts_in_s3_give_one_report(s3):
    report = export_three_hosts("s3://lake/drift")
    assert (len(report["targets"]), report["episodes"]["open"]) == (6, 5)
    assert [(shared["drifted"], shared["of"], shared["record_suspect"]) for shared in report["fleet"]] == [(5, 6, True)]
    again = ("--host", "host0", "--state-dir", "state0")
    assert ask("export", "s3://lake/drift", *again).json["files"] == 0
    assert run("export", "s3://no-such-bucket/drift", *again).code == 2
    s3.kill()
    s3.wait()
    ran = run("export", "s3://lake/drift", *again)
    assert (ran.code, "cannot use s3://lake/drift" in ran.err) == (2, True)


@pytest.mark.spark
def test_spark_counts_the_same_as_duckdb(monkeypatch):
    from pyspark.sql import SparkSession

    report = export_three_hosts("lake")
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    spark = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false").getOrCreate()
    try:
        for table in ("snapshots", "changes", "episodes"):
            frame = spark.read.parquet(os.path.abspath(f"lake/{table}"))
            frame.createTempView(table)
            assert len(frame.collect()) == len(exported(table))
        counts = spark.sql("""
            SELECT key, count(*) FROM (
                SELECT key FROM episodes GROUP BY host, target, store_id, episode_id, key HAVING max(closed_at) IS NULL
            ) GROUP BY key""").collect()
    finally:
        spark.stop()
    assert [tuple(row) for row in counts] == [(shared["key"], shared["drifted"]) for shared in report["fleet"]]
