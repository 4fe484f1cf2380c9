"""The SQL contract, format versions, and refusals that leave the file as it is."""

import os
import shutil
from pathlib import Path

import duckdb
import pytest

from driftline.store import schema
from tests.support.commands import REFERENCE, TREES, ask, run, spawn, sql
from tests.support.files import stored_bytes, write

DATABASE = Path(".driftline/driftline.duckdb")
VIEWS = "snapshots changes current_state drift_episodes open_drift pending_changes drift_daily record_versions blind_spots audit_events change_sets"


@pytest.fixture(autouse=True)
def scanned(reference):
    assert run("scan", *REFERENCE).code == 1


def test_each_view_has_a_target_and_every_column_a_comment():
    columns = sql("FROM duckdb_columns() WHERE schema_name = 'main' AND NOT internal")
    assert {c["table_name"] for c in columns if c["column_name"] == "target"} == set(VIEWS.split())
    assert all(len(column["comment"]) > 10 for column in columns)


def test_a_snapshot_stores_only_its_changes():
    Path("actual/machine/collector/count").write_text("6")
    run("scan")
    run("scan")
    assert [row["changes"] for row in sql("FROM snapshots ORDER BY snapshot_id")] == [25, 1, 0]
    assert sql("SELECT previous, value FROM changes WHERE snapshot_id = 2") == [{"previous": "5", "value": "6"}]
    assert len(sql("FROM record_at('default', now())")) == 20


def test_a_later_migration_upgrades_in_place(monkeypatch):
    later = (*schema.migrations(), "ALTER TABLE store.meta ADD COLUMN later INTEGER DEFAULT 7")
    before = sql("FROM changes")
    monkeypatch.setattr(schema, "migrations", lambda: later)
    assert sql("SELECT format, later FROM store.meta") == [{"format": len(later), "later": 7}]
    assert sql("FROM changes") == before


def test_a_failed_migration_changes_nothing(monkeypatch):
    later = (*schema.migrations(), "DELETE FROM store.changes; SELECT nonsense")
    with monkeypatch.context() as patch:
        patch.setattr(schema, "migrations", lambda: later)
        assert run("scan").code == 2
    assert len(sql("FROM changes")) == 25


@pytest.mark.parametrize(
    ("fault", "message"), [("newer", "newer release"), ("damaged", "left as it is"), ("empty", "left as it is")]
)
def test_a_database_that_cannot_be_trusted_is_refused_and_left_alone(fault, message):
    if fault == "newer":
        with duckdb.connect(DATABASE) as connection:
            connection.execute("UPDATE store.meta SET format = 99")
    else:
        data = DATABASE.read_bytes()
        DATABASE.write_bytes(b"" if fault == "empty" else data[:13000] + bytes(len(data) - 13000))
    before = DATABASE.read_bytes()
    for command in (["scan"], ["status"], ["sql", "SELECT 1"]):
        ran = run(*command)
        assert (ran.code, message in ran.err) == (2, True), ran.err
    assert DATABASE.read_bytes() == before


def test_a_lost_database_is_restored_from_the_copy():
    DATABASE.unlink()
    assert "copy history.duckdb" in run("scan").err
    shutil.copy(".driftline/history.duckdb", DATABASE)
    assert (len(ask("scan").kinds), len(sql("FROM drift_episodes"))) == (12, 12)


def test_a_target_cannot_change_its_layout():
    assert "its history is in the attributes layout" in run("scan", "--record", "actual", "--actual", "actual").err
    assert len(ask("scan").kinds) == 12


def test_pruning_drops_the_texts_that_no_snapshot_needs():
    write({"driftline.toml": '[target.t]\nactual = "etc"\n', "etc/motd": "first\n"})
    run("baseline")
    for text in ("between", "last"):
        write({"etc/motd": f"{text}\n"})
        run("scan")
    assert b"between" in stored_bytes(".driftline/documents")
    write({"driftline.toml": 'keep = "1ms"\n[target.t]\nactual = "etc"\n'})
    run("scan")
    assert b"between" not in stored_bytes(".driftline/documents")
    assert ask("check").findings["motd:@content"]["diff"].endswith("-first\n+last")


@pytest.mark.parametrize("command", ["scan", "watch"])
def test_a_question_mark_in_the_state_path_is_refused_before_anything_is_written(command):
    ran = spawn(command, *REFERENCE, "--state-dir", "what?now/state")
    assert (ran.code, "without a `?`" in ran.err, list(Path().glob("what*"))) == (2, True, [])


@pytest.mark.skipif(os.geteuid() != 0, reason="it is about what root does")
def test_root_leaves_another_users_state_directory_to_that_user():
    shutil.rmtree("actual")
    write({"golden/a": "1", "actual/a": "2"})
    shutil.rmtree(".driftline")
    os.mkdir(".driftline", 0o700)
    os.chown(".driftline", 4242, 4242)
    for command in (
        ["scan", *TREES],
        ["ack", "a", "--reason", "r"],
        ["apply", "--yes", "--force"],
        ["export", "out"],
    ):
        ran = run(*command)
        assert ran.code < 2, ran.err
    roots = [str(path) for path in Path(".driftline").rglob("*") if path.stat().st_uid != 4242]
    assert roots == [".driftline/backups/default/1/0"]
