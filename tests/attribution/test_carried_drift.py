"""Drift that a deploy carries elsewhere is not adopted, and a deploy's file that only resembles drift is."""

import os

import pytest

from tests.support.attribution import change_sets, logged_in, needs_root
from tests.support.commands import ask, run, sql
from tests.support.deploys import by_hand, deploy, deploying, findings, recorded_files, recorded_texts
from tests.support.files import write

pytestmark = [needs_root, pytest.mark.slow]

SCRIPT = "echo one\necho two\necho three\n"
SITE = "server {{\n  listen 443 ssl;\n  server_name {};\n  root /srv/www;\n  index index.html;\n}}\n"
JSON = '{"port": 80, "admin": "alice", "tls": true}\n'


def adopt_the_deploys_change_sets():
    for each in change_sets():
        if each["reason"] and each["open"]:
            run("adopt", "--target", each["target"], "--change-set", str(each["id"]))


# Each case has a folder of its own: its files, what is done by hand, and what the deploy then does.
CARRIED = {
    "one_line": ({"a.json": JSON}, "sed -i s/alice/HAND/ a.json", "mv a.json b.json; sed -i s/80/81/ b.json"),
    "same_line": ({"a": "users = alice\n"}, "sed -i s/alice/alice,HAND1/ a", "mv a b; sed -i 's/,/,bob,/' b"),
    "reformatted": ({"a.json": JSON}, "sed -i s/alice/HAND2/ a.json", "tr , '\\n' < a.json | sed 's/^/  /' > b; rm a.json"),
    "split": ({"a.sh": SCRIPT}, "echo run HAND3 >> a.sh", "tail -n1 a.sh > b.sh; sed -i '$d' a.sh"),
    "moved_line": ({"a.sh": SCRIPT, "b.sh": "date\n"}, "echo HAND4 >> a.sh", "tail -n1 a.sh >> b.sh; sed -i '$d' a.sh"),
    "promoted": ({"staged": "x 1\ny 2\nz 3\n", "live": "old\n"}, "echo w HAND5 >> staged", "sed s/1/4/ staged > live"),
    "joined": ({"a": "p 1\nq 1\n", "b": "r 2\ns 2\n"}, "echo t HAND6 >> a; echo u HAND7 >> b", "cat a b > c; rm a b"),
    "included": ({"main": "alpha beta\n"}, "echo grant HAND8 all > extra", "cat extra >> main; rm extra"),
    "rewritten": ({"a": "first\n"}, "chmod 4755 a", "mv a b; echo something else entirely > b"),
}  # fmt: skip


def test_no_hand_edit_is_adopted_wherever_a_deploy_takes_it(start_tree):
    start_tree({f"{case}/{name}": text for case, (files, _, _) in CARRIED.items() for name, text in files.items()})
    for case, (_, hand, script) in CARRIED.items():
        by_hand(f"cd t/{case}; {hand}")
        deploy(f"cd t/{case}; {script}", reason=case)
    assert {key.partition("/")[0] for key in findings()} == set(CARRIED)
    adopt_the_deploys_change_sets()
    for path, (text, mode) in recorded_files().items():
        assert "HAND" not in text, path
        assert mode.startswith("0"), path


def test_a_folders_mode_and_a_links_target_are_not_adopted_under_another_name(start_tree):
    os.makedirs("t/folder")
    os.symlink("/opt/good/app", "t/link")
    start_tree({})
    by_hand("chmod 777 t/folder; ln -sfn /opt/evil/app t/link")
    deploy("mv t/folder t/renamed; chgrp daemon t/renamed; ln -s $(readlink t/link)/bin t/other; rm t/link")
    assert {"renamed", "other"} <= set(findings())


def test_drift_that_a_deploy_moves_to_another_target_is_drift_there(start_tree):
    write({"u/kept": "1\n"})
    start_tree({"a.sh": SCRIPT}, '[target.u]\nactual = "u"\n[target.t]\nactual = "t"\n')
    logged_in("sh", "-c", "echo HAND >> t/a.sh")
    deploy("mv t/a.sh u/a.sh; echo own > u/own")
    assert set(ask("status", "--target", "u").findings) == {"a.sh"}
    adopt_the_deploys_change_sets()
    assert set(recorded_files("u")) == {"kept", "own"}


def test_appending_to_a_file_that_was_deleted_by_hand_does_not_adopt_the_deletion(start_tree):
    start_tree({"a.sh": SCRIPT, "a.ini": "[a]\nn = 1\nm = 1\nk = 1\n"})
    before = recorded_texts()
    by_hand("rm t/a.sh t/a.ini")
    deploy(r"echo echo four >> t/a.sh; printf '[b]\nx = 2\n' >> t/a.ini")
    adopt_the_deploys_change_sets()
    assert recorded_texts() == before


def test_a_template_makes_a_deleted_file_again_but_the_lost_mode_is_drift(start_tree):
    write({"t/b": SCRIPT})
    os.chmod("t/b", 0o755)
    start_tree({"a": SCRIPT})
    by_hand("rm t/a t/b")
    deploy(r"printf 'echo one\necho two\necho four\n' | tee t/a > t/b")
    assert set(findings()) == {"b:@mode"}


@pytest.mark.parametrize("settle", [lambda: deploy("true"), adopt_the_deploys_change_sets], ids=["rerun", "adopt"])
def test_a_mode_that_is_set_by_hand_on_a_failed_deploys_new_file_is_not_the_deploys(start_tree, settle):
    start_tree({})
    deploy("echo new > t/new; false")
    by_hand("chmod 4755 t/new")
    settle()
    assert "new" not in recorded_files()


def test_a_deploys_files_that_only_resemble_drift_are_adopted(start_tree):
    start_tree({"a.site": SITE.format("a.org"), "b.site": SITE.format("b.org"), "job.sh": SCRIPT})
    write({"c": SITE.format("c.org"), "d": SITE.format("d.org")})
    by_hand("cp t/job.sh t/job.sh.old; cp c t/c.site; sed -i s/443/8443/ t/a.site")
    by_hand(r"printf '#!/bin/sh\nrsync -a /srv/www backup:/www\n' > t/temporary; chmod +x t/temporary")
    drift = set(findings()) - {"temporary"}
    deploy(
        "cp t/job.sh t/same.sh; sed s/one/1/ t/job.sh > t/similar.sh; cp d t/d.site; sed -i s/443/8443/ t/b.site; "
        r"rm t/temporary; printf '#!/bin/sh\nexec logger started\n' > t/hook; chmod +x t/hook"
    )
    assert set(findings()) == drift


def test_a_rerun_may_move_what_its_failed_run_wrote(start_tree):
    start_tree({})
    deploy("echo half done > t/staged; false")
    deploy("mv t/staged t/final")
    assert findings() == {}


OVERLAPS = {
    "same_line": ("sed -i s/one/1/ t/a.sh", "sed -i s/1/2/ t/a.sh"),
    "new_file": ("echo first > t/new", "echo second >> t/new"),
    "same_field": ("sed -i 's/n = 1/n = 2/' t/a.ini", "sed -i 's/n = 2/n = 3/;s/m = 1/m = 2/' t/a.ini"),
    "equal_files": ("echo ready > t/one", "echo ready > t/two"),
}


@pytest.mark.parametrize("last", ["true", "sed -i s/2/3/ t/a.sh"])
def test_good_deploys_that_overlap_raise_no_alert(start_tree, last):
    start_tree({"a.sh": SCRIPT, "a.ini": "[a]\nn = 1\nm = 1\n"})
    first, second = ("; ".join(scripts) for scripts in zip(*OVERLAPS.values(), strict=True))
    with deploying(first, last, reason="outer"):
        deploy(second, reason="inner")
    assert findings() == {}
    assert sql("FROM drift_episodes") == []


def test_what_a_good_deploy_wrote_over_a_failed_ones_edits_is_drift(start_tree):
    start_tree({"a.sh": SCRIPT})
    with deploying("sed -i s/one/BAD/ t/a.sh", "false", reason="outer"):
        deploy("sed -i s/BAD/BAD,good/ t/a.sh", reason="inner")
    assert recorded_texts()["a.sh"] == SCRIPT
    assert set(findings()) == {"a.sh:@content"}


def test_good_deploys_that_set_the_same_attribute_raise_no_alert(start_tree):
    start_tree({"vm/web/count": "1\n"}, '[target.t]\nactual = "t"\nlayout = "attributes"\n')
    with deploying("echo 2 > t/vm/web/count", reason="outer"):
        deploy("echo 3 > t/vm/web/count", reason="inner")
    assert findings() == {}
