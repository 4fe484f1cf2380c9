"""The two promises: what a release stored opens whole and goes on, and none of its documented names is gone."""

import json
import os
import re
import tarfile
from pathlib import Path

import pytest

from driftline.store.schema import migrations
from tests.releases.names import public_names
from tests.releases.scenario import FILES, answers, play, succeed, watching
from tests.support.files import stored_bytes, write
from tests.support.network import Receiver

RELEASES = sorted(Path(__file__).parent.glob("format*"))
#: JSON fields that hold sentences for people, which any release may reword.
WORDING = {"action", "notes", "warnings"}
#: Names that a release's list holds, but that its docs do not show: the journal's columns and helper methods.
UNDOCUMENTED = re.compile(
    r"""export\ journal\..*
    |python\ Actor\.(in_words|program_name|shared_with|who)
    |python\ Finding\.fails
    |python\ Result\.exit_status
    |python\ TargetResult\.(blinded|full_name|status)""",
    re.VERBOSE,
)


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request, workdir):
    with tarfile.open(request.param / "stored.tar.xz") as archive:
        archive.extractall(workdir, filter="fully_trusted")
    return request.param


def as_released(now, released):
    """What is said now, without the fields that were added since a release."""
    if isinstance(now, dict) and isinstance(released, dict):
        return {name: as_released(now[name], member) for name, member in released.items() if name in now}
    if isinstance(now, list) and isinstance(released, list) and len(now) == len(released):
        return list(map(as_released, now, released))
    return now


def without_wording(node):
    if isinstance(node, dict):
        return {name: without_wording(member) for name, member in node.items() if name not in WORDING}
    if isinstance(node, list):
        return [without_wording(element) for element in node]
    return node


def without_the_files(said):
    """Answers without what format 3 says otherwise: the fields of files, the rows for their texts, and decisions."""

    def is_field(row):
        return row["target"] == "etc" and not (row["attribute"] or "@").startswith("@")

    events = [each for each in said["history"] if each["episode_id"] or each["target"] != "etc"]
    return said | {
        **{view: [row for row in said[view] if not is_field(row)] for view in ("changes", "current_state")},
        "history": [each for each in events if each["event"] not in ("baseline", "apply", "acknowledged")],
        "diff": [each for each in said["diff"] if each["target"] != "etc"],
    }


def births():
    return {(row["target"], row["key"]): row["born_at"] for row in succeed("sql", "FROM open_drift").json}


def test_every_format_version_has_its_release():
    assert [folder.name for folder in RELEASES] == [f"format{n}" for n in range(1, len(migrations()) + 1)]


def test_the_history_and_the_export_answer_as_they_did(release):
    released = without_wording(json.loads((release / "answers.json").read_text()))
    said = answers()
    if release.name in ("format1", "format2"):
        said, released = without_the_files(said), without_the_files(released)
    assert as_released(said, released) == released


def test_the_history_and_the_export_gain_their_fields(release):
    query = (
        "SELECT key, previous, value FROM changes WHERE change = 'changed' AND target = 'etc' "
        "AND key NOT LIKE '%@%' AND key NOT LIKE 'hosts%' ORDER BY key"
    )
    expected = [
        ["app/db.env:HOST", "db1", "db2"],
        ["app/db.env:PASSWORD", "(sensitive)", "(sensitive)"],
        ["ssh/sshd_config:PermitRootLogin", "no", "yes"],
    ]
    assert [list(row.values()) for row in succeed("sql", query).json] == expected
    changed = {each["key"]: each["after"] for each in succeed("diff", "--from", "3", "-t", "etc").json["changes"]}
    assert (changed["motd:@content"], changed["app/db.env:HOST"]) == ("Go away", "db2")
    succeed("export", "export", "--host", "web1")
    in_files = query.replace("FROM changes", "FROM 'export/changes/**/*.parquet'")
    for rows in (succeed("sql", query, "--exports", "export").json, succeed("sql", in_files).json):
        assert [list(row.values()) for row in rows] == expected
    assert (
        succeed("sql", "FROM current_state ORDER BY ALL").json
        == succeed("sql", "SELECT * EXCLUDE (host) FROM current_state ORDER BY ALL", "--exports", "export").json
    )


def test_a_scan_finds_nothing_new_and_episodes_keep_their_age(release):
    before, versions = births(), succeed("sql", "FROM record_versions").json
    targets = {target["name"]: target for target in succeed("scan").json["targets"]}
    assert births() == before
    assert succeed("sql", "FROM record_versions").json == versions
    assert [f["key"] for f in targets["etc"]["findings"] if f["acknowledged"]] == ["ssh/sshd_config:PermitRootLogin"]
    assert targets["estate"]["counts"]["pending"] == 1
    assert b"CANARY" not in stored_bytes(".driftline")


def test_the_baseline_and_its_texts_judge_and_restore_a_new_edit(release):
    write({"etc/app/app.yaml": "verify: false\nworkers: 4\n", "etc/app/quiet.env": "HOST=db3\nPASSWORD=CANARY-2\n"})
    found = succeed("scan", "--target", "etc").values
    assert found["app/app.yaml:verify"] == ("true", "false")
    assert {key: values for key, values in found.items() if "quiet" in key} == {"app/quiet.env:HOST": ("db1", "db3")}
    assert succeed("apply", "--yes", "--target", "etc", "motd", "app/app.yaml").code == 0
    assert Path("etc/motd").read_text() == FILES["etc/motd"]
    assert Path("etc/app/app.yaml").read_text() == FILES["etc/app/app.yaml"]


@pytest.mark.skipif(os.geteuid() != 0, reason="the backup gives the file back to root")
def test_the_last_apply_can_be_undone(release):
    assert succeed("apply", "--undo", "--yes", "--target", "etc").code == 0
    assert Path("etc/hosts").read_text() == "10.0.0.9 localhost\n"


@pytest.mark.slow
def test_the_webhook_goes_on_from_its_cursor(release):
    with Receiver() as receiver:
        daemon = watching(receiver)
        try:
            daemon.wait(lambda: ("drift.detected", "motd:@content") in receiver.events)
        finally:
            daemon.stop()
    key = "hosts:@content" if release.name == "format1" else "hosts:localhost.address"
    assert receiver.events[0] == ("drift.closed", key)


@pytest.mark.slow
def test_an_export_of_format_2_has_its_present_fields_before_its_host_is_upgraded(release):
    ran = succeed("sql", "SELECT value FROM current_state WHERE key LIKE '%:PermitRootLogin'", "--exports", "export")
    if release.name == "format2":
        assert (ran.json, "no history of the fields" in ran.err) == ([{"value": "yes"}], True)


def test_the_export_is_extended_without_repeating_a_row(release):
    write({"estate/vm/web/count": "2\n"})
    succeed("scan")
    succeed("export", "export", "--host", "web1")
    query = "SELECT snapshot_id FROM {} ORDER BY 1"
    exported = succeed("sql", query.format("'export/snapshots/**/*.parquet'")).json
    assert exported == succeed("sql", query.format("snapshots")).json
    assert succeed("report", "--exports", "export", "--since", "100y").json["episodes"]["reverted"] == 2


@pytest.mark.slow
def test_no_documented_name_is_gone():
    play()
    now = set(public_names())
    for folder in RELEASES:
        released = (folder / "names.txt").read_text().splitlines()
        assert [name for name in released if name not in now and not UNDOCUMENTED.fullmatch(name)] == []
