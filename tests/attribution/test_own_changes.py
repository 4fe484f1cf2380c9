"""A deploy adopts its own changes, and no other."""

import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.attribution import attributing, change_sets, needs_root
from tests.support.commands import ask, run, sql
from tests.support.deploys import (
    CONFIG,
    by_hand,
    deploy,
    deploy_command,
    deploying,
    findings,
    recorded_files,
    recorded_texts,
)
from tests.support.files import write

pytestmark = needs_root

USERS = "users:\n- name: a\n  admin: false\n"
SCRIPT = "echo one\necho two\necho three\n"


def logins(finding):
    writer = finding["changed_by"]
    return [each["login"] for each in (writer, *writer.get("also", ()))]


def test_drift_that_a_deploy_shifts_keeps_its_episode_its_writer_and_its_acknowledgement(start_tree):
    start_tree({"c.yaml": USERS})
    (before,) = by_hand("sed -i s/false/true/ t/c.yaml").values()
    run("ack", "c.yaml", "--reason", "incident")
    deploy(r"sed -i 's/^users:/&\n- name: z\n  admin: false/' t/c.yaml")
    assert recorded_texts()["c.yaml"] == "users:\n- name: z\n  admin: false\n- name: a\n  admin: false\n"
    (after,) = findings().values()
    assert after["key"] == "c.yaml:users[1].admin"
    assert after["changed_by"] == before["changed_by"]
    assert after["change_set"] == before["change_set"]
    assert after["acknowledged"]
    assert len(sql("FROM drift_episodes")) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "recorded"),
    [
        ("mv t/a.sh t/b.sh", {"b.sh": SCRIPT}),
        ("mv t/a.sh t/b.sh; sed -i s/one/1/ t/b.sh", {"b.sh": SCRIPT.replace("one", "1")}),
        ("mkdir t/d; mv t/a.sh t/d/a.sh", {"d/a.sh": SCRIPT}),
        ("mv t/a.sh away; sleep 0.6; mv away t/a.sh", {"a.sh": SCRIPT}),
        ("echo echo four >> t/a.sh", {"a.sh": f"{SCRIPT}echo four\n"}),
    ],
)
def test_a_deploys_edits_and_renames_are_replayed_without_the_hand_edit(start_tree, script, recorded):
    start_tree({"a.sh": SCRIPT})
    (before,) = by_hand("echo HAND >> t/a.sh").values()
    deploy(script)
    assert recorded_texts() == {"kept": "1\n", **recorded}
    (after,) = findings().values()
    assert after["key"] == f"{next(iter(recorded))}:@content"
    assert after["changed_by"] == before["changed_by"]
    assert len(sql("FROM drift_episodes")) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "text", "hand", "script"),
    [
        (
            "a.ini",
            "[a]\nn = 1\nm = 1\n",
            "sed -i 's/n = 1/n = HAND/' t/a.ini",
            "sed -i 's/^n /k /;s/m = 1/m = 2/' t/a.ini",
        ),
        ("a.ini", "[a]\nusers = alice\n", "sed -i s/alice/alice,HAND/ t/a.ini", "sed -i '2s/$/,bob/' t/a.ini"),
        ("list", "m\nn\no\n", "echo HAND >> t/list", "sort -o t/list t/list"),
        ("a.json", '{"l": [{"a": "x"}]}', "sed -i s/x/HAND/ t/a.json", 'sed -i \'s/\\[/[{"a": "y"}, /\' t/a.json'),
    ],
)
@pytest.mark.parametrize("ending", ["true", "false"])
def test_what_does_not_merge_is_neither_adopted_nor_in_the_deploys_change_set(
    start_tree, name, text, hand, script, ending
):
    start_tree({name: text})
    by_hand(hand)
    printed = deploy(f"{script}; {ending}")
    assert recorded_texts()[name] == text
    assert "someone else's edit" in printed
    assert any(logins(finding)[1:] == ["daemon"] for finding in findings().values())
    (own,) = (each for each in change_sets() if each["reason"])
    run("adopt", "--change-set", str(own["id"]))
    assert "HAND" not in recorded_texts()[name]


def test_members_that_a_person_and_a_deploy_add_to_one_group_keep_their_own_writers(start_tree):
    text = "root:x:0:\nsudo:x:27:alice\n"
    start_tree({"group": text})
    (hand_edit,) = by_hand("sed -i s/alice/alice,HAND/ t/group").values()
    deploy("sed -i '2s/$/,bob/' t/group")
    assert recorded_texts()["group"] == text
    (own,) = (each for each in change_sets() if each["reason"])
    by_member = {finding["actual"]: finding["change_set"] for finding in findings().values()}
    assert by_member == {"HAND": hand_edit["change_set"], "bob": own["id"]}
    run("adopt", "--change-set", str(own["id"]))
    assert "HAND" not in recorded_texts()["group"]


@pytest.mark.slow
def test_an_item_with_two_writers_names_both(start_tree):
    start_tree({"a.sh": SCRIPT})
    by_hand("sed -i s/one/1/ t/a.sh")
    deploy("perl -pi -e 's/1/2/' t/a.sh")
    assert "(perl) and daemon (sed)" in run("status").out
    (episode,) = sql("SELECT change_set, also_changed_by[1].login AS also FROM drift_episodes")
    assert episode == {"change_set": None, "also": "daemon"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("hand", "script"),
    [
        ("echo HAND >> t/a.sh", "cp t/a.sh t/copy.sh"),
        ("echo HAND >> t/a.sh", "sed s/one/1/ t/a.sh > t/copy.sh"),
        ("echo HAND >> t/a.sh", "mv t/a.sh t/kept"),
        ("echo HAND > t/new", "mv t/new t/renamed"),
        ("chmod 4755 t/a.sh", "mv t/a.sh t/b.sh"),
        ("chmod 4644 t/a.sh", "chmod +x t/a.sh"),
    ],
)
def test_drift_is_not_adopted_under_another_name(start_tree, hand, script):
    start_tree({"a.sh": SCRIPT})
    by_hand(hand)
    deploy(script)
    assert findings()
    for text, mode in recorded_files().values():
        assert "HAND" not in text
        assert mode.startswith("0")


@pytest.mark.slow
def test_a_closed_file_that_had_drifted_is_not_adopted_under_another_name(start_tree):
    start_tree({"a": SCRIPT, "b": SCRIPT.upper()})
    Path("t/a").chmod(0o600)
    Path("t/b").chmod(0o600)
    run("baseline")
    by_hand("echo HAND >> t/a; echo HAND >> t/b")
    deploy("mv t/a t/moved; mv t/b t/edited; echo more >> t/edited")
    assert {"moved", "edited"} <= set(findings())


@pytest.mark.slow
def test_drift_that_one_deploy_takes_out_and_another_puts_back_is_drift(start_tree):
    start_tree({"a.sh": SCRIPT})
    by_hand("echo HAND >> t/a.sh")
    deploy("mv t/a.sh away")
    assert findings() == {}
    deploy("mv away t/a.sh", "CHG-2")
    assert recorded_texts()["a.sh"] == SCRIPT
    assert set(findings()) == {"a.sh:@content"}


def test_a_value_that_had_drifted_is_not_adopted_in_a_renamed_folder(start_tree):
    start_tree({"vm/web/count": "1\n", "vm/web/size": "s\n"}, CONFIG.replace("files", "attributes"))
    by_hand("echo 9 > t/vm/web/count")
    deploy("mv t/vm/web t/vm/www; echo 2 > t/kept")
    assert not any("kept" in key for key in findings())
    assert any("www" in key for key in findings())


def test_a_template_that_overwrites_a_hand_edit_leaves_no_drift(start_tree):
    start_tree({"a.conf": "a 1\nb 1\n"})
    by_hand("sed -i 's/a 1/a 2/' t/a.conf; echo HAND x >> t/a.conf")
    printed = deploy(r"printf 'a 1\nb 2\n' > t/a.conf")
    assert findings() == {}
    assert "left no drift" in printed
    assert {row["resolution"] for row in sql("FROM drift_episodes")} == {"reverted"}


def test_another_field_on_the_same_line_is_adopted(start_tree):
    start_tree({"a.json": '{"a": 1, "b": 1}\n'})
    by_hand('sed -i \'s/"a": 1/"a": 2/\' t/a.json')
    deploy('sed -i \'s/"b": 1/"b": 3/\' t/a.json')
    assert recorded_texts()["a.json"] == '{"a": 1, "b": 3}\n'
    assert set(findings()) == {"a.json:a"}


@pytest.mark.slow
def test_a_failed_deploys_lines_are_not_adopted_beside_a_good_ones(start_tree):
    start_tree({"a.sh": SCRIPT})
    with deploying("echo BAD >> t/a.sh", "false", reason="BAD"):
        deploy("echo good >> t/a.sh")
        assert ask("status").findings == {}
    assert recorded_texts()["a.sh"] == f"{SCRIPT}good\n"
    (failed,) = (each for each in change_sets() if each["reason"] == "BAD")
    assert findings()["a.sh:@content"]["change_set"] == failed["id"]


@pytest.mark.slow
@pytest.mark.parametrize("rerun", ["true", "sed -i 's/n = 2/n = 3/' t/a.ini; echo more >> t/a.sh"])
def test_a_good_rerun_with_the_same_reason_settles_the_failed_run(start_tree, watch, rerun):
    daemon = start_tree({"a.ini": "[a]\nn = 1\nm = 1\n", "a.sh": SCRIPT})
    by_hand("sed -i 's/m = 1/m = 5/' t/a.ini")
    deploy("sed -i 's/n = 1/n = 2/' t/a.ini; echo half >> t/a.sh; false")
    daemon.stop()
    attributing(watch)
    deploy("true", reason="another")
    assert set(findings()) == {"a.ini:a.m", "a.ini:a.n", "a.sh:@content"}
    deploy(rerun)
    assert set(findings()) == {"a.ini:a.m"}


def test_a_rerun_without_attribution_says_how_to_adopt_the_failed_run():
    write({"driftline.toml": CONFIG, "t/a.sh": SCRIPT})
    run("baseline")
    deploy("echo half >> t/a.sh; false")
    advice = deploy("true").rpartition("To adopt: driftline ")[2]
    assert run(*advice.split()).code == 0
    assert findings() == {}


def test_a_deploy_goes_on_through_a_reload(start_tree):
    daemon = start_tree({"a.sh": SCRIPT})
    with deploying("echo first >> t/a.sh", "echo second > t/b.sh"):
        write({"driftline.toml": f'{CONFIG}ignore = ["*.log"]\n'})
        daemon.process.send_signal(signal.SIGHUP)
        daemon.wait(lambda: "reloaded" in daemon.log)
        assert ask("scan").findings == {}
    assert findings() == {}
    assert sql("FROM drift_episodes") == []


def test_a_deploy_in_a_container_adopts_only_its_own_writes(start_tree):
    start_tree({"a.sh": SCRIPT})
    contained = ["unshare", "--pid", "--fork", "--mount-proc", *deploy_command("echo 1 > t/b; echo; read line", "r")]
    with subprocess.Popen(contained, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        by_hand("echo HAND >> t/a.sh")
        process.communicate(b"\n")
    assert set(findings()) == {"a.sh:@content"}


def test_a_hand_edit_that_a_rule_ignores_is_not_adopted(start_tree):
    text = "a=1\nm=1\nn=1\nz=1\n"
    start_tree({"a.env": text}, CONFIG + 'ignore = ["a.env:a", "a.env:@mode"]\n')
    before = recorded_files()["a.env"]
    assert by_hand("sed -i s/a=1/a=HAND/ t/a.env; chmod 666 t/a.env") == {}
    deploy("sed -i s/z=1/z=2/ t/a.env")
    assert recorded_files()["a.env"] == (text.replace("z=1", "z=2"), before[1])
    assert findings() == {}


def test_a_deploy_that_rewrites_an_ignored_field_raises_no_drift(start_tree):
    start_tree({"a.env": "stamp=1\nz=1\n"}, CONFIG + 'ignore = ["a.env:stamp"]\n')
    by_hand("sed -i s/stamp=1/stamp=2/ t/a.env")
    deploy("sed -i 's/stamp=2/stamp=3/; s/z=1/z=2/' t/a.env")
    assert findings() == {}
