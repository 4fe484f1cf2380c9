"""A value that turns out to be secret leaves every file of the export."""

import os
import shutil
from pathlib import Path

import pytest
from pyarrow import parquet

from driftline.exporter.fleet import journal, tables
from driftline.exporter.fleet.destination import Unreachable, open_destination
from tests.support.commands import ask, run, sql
from tests.support.files import CASES, write
from tests.support.fleet import LAKE, export, make_host, own

pytestmark = pytest.mark.slow


def files_with(text):
    files = (path for path in Path("lake").rglob("*.parquet"))
    return [str(path) for path in files if text in str(parquet.ParquetFile(path).read().to_pylist())]


def export_in_the_clear(more=""):
    make_host("a", {"door.yaml": "knock: none\n", "notes": "first\n"}, more=more)
    for number in range(2):
        export("a", {"door.yaml": f"knock: CANARY{number}\n", "notes": f"CANARY{number}\n", "a.ini": f"n = {number}\n"})
    export("a", {"door.yaml": "knock: CANARY9\n", "notes": "first\n", "motd": "ordinary words\n"})
    assert files_with("CANARY0")


def close_the_files():
    for name in ("door.yaml", "notes"):
        os.chmod(f"a/etc/{name}", 0o600)


def add_a_rule():
    with open("a/driftline.toml", "a") as config:
        config.write('[[target.etc.rule]]\nmatch = ["door.yaml", "notes"]\nsensitive = true\n')


@pytest.mark.parametrize(
    ("seal", "past"),
    [(close_the_files, "kept"), (add_a_rule, "pruned"), (close_the_files, "of an earlier history")],
)
def test_the_next_export_seals_it_and_loses_no_row(monkeypatch, seal, past):
    monkeypatch.setattr(journal, "_FULL", 25)
    monkeypatch.setattr(tables, "_FULL", 3)
    export_in_the_clear('keep = "1ms"' if past == "pruned" else "")
    query = "SELECT taken_at, key FROM changes UNION ALL SELECT detected_at, key FROM drift_episodes"
    before = sql(query, *LAKE)
    seal()
    if past == "of an earlier history":
        shutil.rmtree("a/state")
        run("baseline", *own("a"))
    run("scan", *own("a"))
    export("a")
    assert files_with("CANARY") == []
    assert files_with("ordinary words")
    after = sql(query, *LAKE)
    assert [row for row in before if row not in after] == []


def test_a_rewrite_that_is_cut_short_is_done_again(monkeypatch):
    monkeypatch.setattr(journal, "_FULL", 25)
    export_in_the_clear()
    close_the_files()
    run("scan", *own("a"))
    folder = type(open_destination("lake"))
    real_write, failed = folder.write, set()

    def fail_once_for_each_file(self, path, data):
        if path.startswith(("episodes", "journal")) and path not in failed:
            failed.add(path)
            raise Unreachable("the store is away")
        real_write(self, path, data)

    monkeypatch.setattr(folder, "write", fail_once_for_each_file)
    assert any(run("export", "lake", *own("a")).code == 0 for _ in range(30))
    assert len(failed) > 2
    assert files_with("CANARY") == []


def test_the_status_of_a_machine_that_is_gone_is_not_left_with_it():
    export_in_the_clear()
    close_the_files()
    shutil.copytree("a", "successor", ignore=shutil.ignore_patterns("state"))
    run("baseline", *own("successor"))
    export("successor")
    assert files_with("CANARY") == []


@pytest.mark.parametrize(
    "documents",
    [["tofu/clean.plan.json.gz", "tofu/drift.plan.json.gz"], ["terraform/helm-1.json.gz"]],
    ids=["tofu", "helm"],
)
def test_sealing_leaves_alone_what_was_judged_rightly(documents):
    def ingest_and_export():
        shutil.rmtree(".driftline", ignore_errors=True)
        for document in documents:
            assert run("ingest", str(CASES / document), "-t", "cloud").code < 2
        assert run("export", "lake").code == 0

    ingest_and_export()
    history = {path: path.read_bytes() for path in Path("lake").rglob("part-*")}
    write(
        {
            "driftline.toml": '[target.cloud]\nlayout = "terraform"\n[[target.cloud.rule]]\nmatch = "absent.name"\nsensitive = true\n'
        }
    )
    ingest_and_export()
    assert {path: path.read_bytes() for path in history} == history
    assert ask("status", *LAKE).code == 1
