"""Ages, delays, the three sides, how episodes end, and the commands that look back."""

import os
from pathlib import Path

import pytest

from driftline.schemas.times import DAY, from_datetime, iso, parse_time
from driftline.service.client import fresh_history
from driftline.statedir.names import StateDir
from driftline.system.clock import now
from tests.support.commands import REFERENCE, TREES, ask, run, spawn, sql
from tests.support.files import write

PLAIN = ["--record", "record.infra", "--actual", "actual"]


def declare(body):
    write({"record.infra": f'resource vm "web" {{ id = 1  {body} }}\n', "actual/vm/web/id": "1"})


def set_actual(**values):
    for name, value in values.items():
        Path("actual/vm/web", name).unlink() if value is None else write({f"actual/vm/web/{name}": f"{value}\n"})


def scan(*arguments):
    return {key.removeprefix("vm.web."): kind for key, kind in ask("scan", *PLAIN, *arguments).kinds.items()}


def endings():
    return [row["resolution"] for row in sql("FROM drift_episodes ORDER BY episode_id")]


@pytest.fixture
def converged():
    declare("count = 3  size = small")
    set_actual(count=3, size="small")
    assert scan() == {}


def test_the_first_scan_has_no_detection_delay(reference):
    run("scan", *REFERENCE)
    query = "SELECT count(*) AS n, count(born_after) + count(detection_delay_seconds) + count(delay_basis) AS known"
    assert sql(f"{query} FROM open_drift") == [{"n": 12, "known": 0}]
    assert ask("report").json["detection_delay"]["count"] == 0


def test_age_survives_restarts_and_further_changes(scan_at):
    declare("count = 3")
    set_actual(count=3)
    scan_at("2026-03-01T09:00")
    set_actual(count=5)
    scan_at("2026-03-01T10:05", changed="2026-03-01T10:00")
    set_actual(count=7)
    scan_at("2026-03-01T10:30", changed="2026-03-01T10:20")
    (finding,) = ask("status", "--at", "2026-03-01T11:00").findings.values()
    assert (finding["age_seconds"], finding["actual"]) == (3600, "7")
    assert (finding["detection_delay_seconds"], finding["delay_basis"]) == (300, "change_time")
    assert ask("status", "--at", "2026-03-01T10:10").values == {"vm.web.count": ("3", "5")}
    assert ask("status", "--at", "1").code == 0
    assert len(sql("FROM drift_episodes")) == 1


@pytest.mark.parametrize(
    ("changed", "delay", "basis"),
    [("2020-01-01T00:00", 3600, "change_time"), ("2030-01-01T00:00", 0, "change_time"), (None, 3600, "last_clean")],
)
def test_a_birth_lies_between_the_last_clean_look_and_the_detection(scan_at, changed, delay, basis):
    declare("count = 3")
    set_actual(count=3)
    scan_at("2026-03-01T09:00")
    set_actual(count=5)
    (finding,) = scan_at("2026-03-01T10:00", changed).findings
    assert (finding.detection_delay_seconds, finding.delay_basis) == (delay, basis)
    assert sql("SELECT detection_delay_seconds AS d FROM open_drift") == [{"d": delay}]


def test_the_birth_is_the_ctime_and_a_deletion_takes_its_folders(converged):
    set_actual(count=5, size=None)
    os.utime("actual/vm/web/count", (0, 0))
    found = {
        row["attribute"]: row["born"] for row in (scan() and sql("SELECT *, epoch_us(born_at) AS born FROM open_drift"))
    }
    assert found == {
        "count": os.stat("actual/vm/web/count").st_ctime_ns // 1000,
        "size": os.stat("actual/vm/web").st_ctime_ns // 1000,
    }


def test_a_clock_that_steps_back_makes_no_negative_age(scan_at):
    declare("count = 3")
    set_actual(count=3)
    scan_at("2099-03-01T10:00")
    set_actual(count=5)
    assert scan_at("2099-03-01T09:00", changed="2099-03-01T08:59").findings[0].age_seconds >= 0
    assert sql("SELECT age_seconds >= 0 AS ok FROM open_drift") == [{"ok": True}]
    set_actual(count=3)
    scan_at("2099-03-01T08:00")
    times = [row["t"] for row in sql("SELECT epoch_us(taken_at) AS t FROM snapshots ORDER BY snapshot_id")]
    assert times == sorted(set(times))
    assert sql("SELECT least(age_seconds, detection_delay_seconds) >= 0 AS ok FROM drift_episodes") == [{"ok": True}]


def test_a_blind_spot_opens_and_closes_nothing(reference):
    before = ask("scan", *REFERENCE)
    write({"actual/queue/reading/partitions": "9"})
    Path("actual/queue/reading").chmod(0)
    blind = spawn("scan", "--format", "json")
    assert (blind.code, blind.kinds, blind.target["counts"]) == (2, before.kinds, before.target["counts"])
    assert run("status").code == 2
    Path("actual/queue/reading").chmod(0o755)
    after = ask("scan")
    assert (after.code, len(after.kinds), len(endings())) == (1, 13, 13)
    assert after.findings["queue.reading.partitions"]["born_after"] < before.target["last_snapshot_at"]
    assert sql("SELECT scope, ended_at > since AS ended FROM blind_spots") == [
        {"scope": "queue/reading", "ended": True}
    ]
    assert ask("report").json["coverage"][0]["blind_seconds"] > 0


def test_a_deployed_record_edit_is_pending_and_never_drift(converged):
    declare("count = 5  size = small")
    assert scan() == scan() == {"count": "pending"}
    status = ask("status")
    assert (status.code, status.target["counts"]["drift"], status.target["counts"]["pending"]) == (0, 0, 1)
    assert sql("SELECT key, record, actual FROM pending_changes") == [
        {"key": "vm.web.count", "record": "5", "actual": "3"}
    ]
    assert "pending" in run("explain", "vm.web.count").out
    assert ask("check", *PLAIN).kinds == {"vm.web.count": "manual_change"}
    set_actual(count=5)
    assert (scan(), endings(), ask("report").json["episodes"]["opened"]) == ({}, [], 0)
    set_actual(count=3)
    assert scan() == {"count": "manual_change"}


def test_a_record_edit_cannot_hide_a_manual_change(converged):
    declare("count = 5  size = small")
    set_actual(size="large")
    assert scan() == {"count": "pending", "size": "manual_change"}
    declare("count = 7  size = small")
    assert scan()["count"] == "pending"
    set_actual(count=9)
    assert scan()["count"] == "manual_change"
    set_actual(count=3)
    assert (scan()["count"], endings()) == ("pending", [None, "reverted"])


def test_both_sides_moving_at_once_is_drift(converged):
    declare("count = 5  size = small")
    set_actual(count=4)
    assert scan() == {"count": "manual_change"}


def test_adding_and_removing_fields_are_edits_and_reformatting_is_not(converged):
    declare('\n # why\n size = "small"\n count = 3\n')
    assert (scan(), len(sql("FROM record_versions"))) == ({}, 1)
    declare("count = 3  zone = a")
    assert scan() == {"size": "pending", "zone": "pending"}
    assert scan("--applied") == scan() == {"size": "out_of_record", "zone": "missing_item"}
    declare("count = 3  size = small")
    scan()
    hashes = [row["hash"] for row in sql("FROM record_versions ORDER BY version")]
    assert hashes[0] == hashes[2] != hashes[1]
    assert sql("SELECT event FROM audit_events WHERE actor IS NOT NULL") == [{"event": "record.applied"}]


def test_pending_is_judged_field_by_field_in_a_golden_file():
    write(
        dict.fromkeys(["golden/a.ini", "actual/a.ini"], "[s]\na = 1\nb = 1\n") | {"golden/old": "x", "actual/old": "x"}
    )
    run("scan", *TREES)
    write({"golden/a.ini": "[s]\na = 2\nb = 1\n", "actual/a.ini": "[s]\na = 1\nb = 9\n", "golden/new": "x"})
    Path("golden/old").unlink()
    assert ask("scan").kinds == {
        "a.ini:s.a": "pending",
        "a.ini:s.b": "manual_change",
        "new": "pending",
        "old": "pending",
    }
    write({"actual/old": "edited"})
    assert ask("scan").kinds["old"] == "out_of_record"


@pytest.mark.parametrize(
    ("record", "actual", "arguments", "resolution"),
    [
        ("count = 3", 3, [], "reverted"),
        ("count = 5", 5, [], "adopted"),
        ("count = null", 5, [], "unmanaged"),
        ("count = 3", 5, ["--ignore", "**.count"], "unmanaged"),
        ("", 5, ["--undeclared", "ignore"], "unmanaged"),
    ],
)
def test_how_an_episode_ends(converged, record, actual, arguments, resolution):
    set_actual(count=5)
    scan()
    declare(f"{record}  size = small")
    set_actual(count=actual)
    assert (scan(*arguments), endings()) == ({}, [resolution])


def test_drift_that_was_ignored_has_no_detection_delay():
    declare("")
    set_actual(extra=1)
    scan("--ignore", "**.extra")
    scan("--ignore", "**.extra")
    assert ask("scan", *PLAIN).findings["vm.web.extra"]["detection_delay_seconds"] is None


def test_a_broken_record_loses_nothing(converged):
    set_actual(count=5)
    scan()
    write({"record.infra": "resource {"})
    ran = ask("scan")
    assert (ran.code, ran.json["status"], set(ran.kinds), endings()) == (2, "error", {"vm.web.count"}, [None])


@pytest.mark.slow
def test_drift_that_comes_back(scan_at):
    declare("count = 3")
    seen = []
    for day, value in [(1, 5), (2, 5), (3, 5), (4, 5), (5, 6), (20, 6)]:
        set_actual(count=value)
        (finding,) = scan_at(f"2026-03-{day:02d}T10:00").findings
        seen.append((finding.returns, finding.live_fix, finding.flapping))
        set_actual(count=3)
        scan_at(f"2026-03-{day:02d}T11:00")
    fresh = (0, False, False)
    assert seen == [fresh, (1, True, False), (2, True, False), (3, True, True), fresh, fresh]
    assert [row["returned_from"] for row in sql("FROM drift_episodes ORDER BY episode_id")] == [
        None,
        1,
        2,
        3,
        None,
        None,
    ]


def test_history_and_diff(converged):
    set_actual(count=5, extra="x")
    scan()
    set_actual(count=3, size="large")
    scan()
    events = [(event["event"], event["after"] or event["resolution"]) for event in ask("history", "**.count").json]
    assert events == [
        ("record", "3"),
        ("added", "3"),
        ("changed", "5"),
        ("opened", None),
        ("changed", "3"),
        ("closed", "reverted"),
    ]
    assert {event["snapshot_id"] for event in ask("history").json} == {2, 3}
    assert "reverted after" in run("history").out
    changes = ask("diff", "--from", "1", "--to", "3").json["changes"]
    assert [(c["key"], c["before"], c["after"]) for c in changes] == [
        ("vm.web.extra", None, "x"),
        ("vm.web.size", "small", "large"),
    ]
    assert len(ask("diff", "**.count", "--from", "1", "--to", "2").json["changes"]) == 1


def test_diff_shows_lines_for_files():
    write({"actual/notes": "one\n"})
    run("baseline", "actual")
    write({"actual/notes": "two\n"})
    run("scan")
    assert run("diff", "--from", "1").out.endswith("-one\n    +two\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["status", "--at", "teatime"], "is not a time"),
        (["status", "--at", "2001-01-01"], "before the first snapshot"),
        (["status", "--at", "99"], "there is no snapshot 99"),
        (["diff", "--from", "2h"], "before the first snapshot"),
        (["diff", "--from", "now", "--to", "1"], "later than --to"),
        (["history", "machnie.**"], "no key in the history matches"),
        (["report", "--since", "2999-01-01"], "in the future"),
        (["report", "--exports", "nowhere"], "there is no export"),
        (["export", "record.infra/x"], "cannot use record.infra/x"),
        (["export", "ftp://x/y"], "is not a destination"),
        (["sql", "SELEC 1"], "syntax error"),
        (["sql", " "], "the query is empty"),
        (["sql", "COMMIT; DELETE FROM store.changes"], "driftline:"),
        (["sql", "DELETE FROM store.changes"], "read-only"),
    ],
)
def test_a_bad_question_says_why(converged, arguments, message):
    ran = run(*arguments)
    assert (ran.code, message in ran.err) == (2, True), ran.err
    assert len(sql("FROM changes")) == 3


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("2h", "2026-03-10T10:30"),
        ("1 day ago", "2026-03-09T12:30"),
        ("yesterday", "2026-03-09T00:00"),
        ("2026-03-01", "2026-03-01T00:00"),
        ("2026-03-01T09:30+02:00", "2026-03-01T07:30"),
        ("2026-03-01 09:30", "2026-03-01T09:30"),
    ],
)
def test_times(text, meant):
    assert iso(parse_time(text, parse_time("2026-03-10T12:30Z", 0))).startswith(meant)


@pytest.mark.slow
def test_pruning_keeps_what_is_needed_and_gives_the_space_back(scan_at):
    start = now() - 20 * DAY
    declare("count = 3  size = small")
    set_actual(count=5, size="small", gone=1)
    for day in range(12):
        set_actual(size=["small", "large"][day % 2], blob=os.urandom(300_000).hex() if day < 6 else "x")
        if day == 3:
            set_actual(gone=None)
        before = scan_at(start + day * DAY)

    def facts():
        with fresh_history(StateDir(".driftline")) as history:
            counters = history.of("default").counters()[0]
        states = [
            sql(f"SELECT key, value FROM state_at('default', '{iso(start + d * DAY + 5)}') ORDER BY 1")
            for d in (8, 9, 11)
        ]
        return (
            states,
            sql("SELECT key, born_at, episode_id FROM open_drift ORDER BY 1"),
            counters.opened,
            counters.closed,
        )

    kept, size = facts(), Path(".driftline/driftline.duckdb").stat().st_size
    after = scan_at(start + 12 * DAY, keep="4d")
    assert facts() == kept
    assert [f.born_at for f in after.findings] == [f.born_at for f in before.findings]
    assert Path(".driftline/driftline.duckdb").stat().st_size < size - 1_000_000
    assert len(sql("FROM snapshots")) == 5
    assert sql(f"FROM drift_episodes WHERE closed_at < '{iso(start + 8 * DAY)}'") == []
    assert "has been pruned" in run("status", "--at", iso(start + 7 * DAY)).err
    assert from_datetime(after.findings[0].detected_at) == start
