"""`check` on the attributes layout, and the forms of its output."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

import driftline
from tests.support.commands import REFERENCE, TREES, ask, run, spawn
from tests.support.daemon import samples
from tests.support.files import write

PLAIN = ["--record", "record.infra", "--actual", "actual"]


def estate(record="count = 3", **actual):
    write({"record.infra": f'resource vm "web" {{ {record} }}\n'})
    write({name: f"{value}\n" for name, value in actual.items()}, "actual/vm/web")


def configure(text=""):
    write({"driftline.toml": f'[target.t]\nrecord = "record.infra"\nactual = "actual"\n{text}'})


def test_the_reference_estate(reference):
    expected, ran = json.loads(Path("expected.json").read_text()), ask("check", *REFERENCE)
    assert (ran.code, ran.json["status"]) == (1, "drift")
    assert ran.target["counts"] == expected["counts"] | {"pending": 0}
    assert [{name: f[name] for name in expected["findings"][0]} for f in ran.target["findings"]] == expected["findings"]
    assert not Path(".driftline").exists()


def test_the_python_api_gives_the_same(reference):
    result = driftline.check(record="record.infra", actual="actual", defaults="defaults.txt")
    assert (result.exit_status, len(result.targets[0].findings)) == (1, 12)
    assert driftline.check(record="nothing.infra", actual="actual").status == "error"
    run("scan", *REFERENCE)
    assert driftline.status().targets[0].counts == result.targets[0].counts


def test_check_imports_no_database(reference):
    code = f"import sys; from driftline import cli; cli.run({['check', *REFERENCE]}); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "driftline.engine.tracker" in loaded
    assert not {"duckdb", "pyarrow", "urllib3", "watchdog"} & set(loaded)


def test_dots_in_names_give_two_keys_each_usable_as_a_pattern():
    estate(count=3)
    write({"dns/a.b/c": "1", "dns/a/b.c": "2"}, "actual")
    keys = {'dns["a.b"].c', 'dns.a["b.c"]'}
    assert set(ask("check", *PLAIN).kinds) == keys
    for key in keys:
        assert set(ask("check", *PLAIN, "--ignore", key).kinds) == keys - {key}


def test_a_star_stays_inside_a_segment():
    estate(count=5)
    assert run("check", *PLAIN, "--ignore", "*.count").code == 1
    assert run("check", *PLAIN, "--ignore", "**.count").code == 0


def test_a_later_negation_brings_keys_back():
    estate(count=3, updated_at="now")
    write({"audit/log/updated_at": "now", "audit/log/other": "1"}, "actual")
    assert set(ask("check", *PLAIN, "--ignore", "**.updated_at", "--ignore", "!audit.**").kinds) == {
        "audit.log.updated_at",
        "audit.log.other",
    }
    assert set(ask("check", *PLAIN, "--ignore", "**", "--ignore", "!**.other").kinds) == {"audit.log.other"}


def test_a_pattern_that_matches_nothing_gets_a_warning(reference):
    configure('ignore = ["machnie.**", "queue.**"]\n[[target.t.rule]]\nmatch = "**.cuont"\nseverity = "info"')
    assert ask("check").target["warnings"] == [
        "the ignore pattern 'machnie.**' matches nothing (did you mean 'machine'?)",
        "the rule '**.cuont' matches nothing",
    ]
    assert "machnie.**" in run("check").err


@pytest.mark.parametrize(
    ("value", "kind"), [("true", "provider_default"), ("True", "provider_default"), ("false", "out_of_record")]
)
def test_a_default_with_a_value_covers_only_that_value(value, kind):
    estate(count=3, tls=value)
    write({"defaults.txt": "# by the provider\n**.tls = true  # always\n"})
    assert ask("check", *REFERENCE).kinds == {"vm.web.tls": kind}


def test_every_format_agrees_when_only_ignored_and_default_items_differ():
    estate(count=5, tls="true")
    write({"defaults.txt": "**.tls"})
    forms = ("table", "json", "markdown", "junit", "prometheus")
    ran = {form: run("check", *REFERENCE, "--ignore", "**.count", "--format", form) for form in forms}
    assert {each.code for each in ran.values()} == {0}
    assert "default: clean" in ran["table"].out
    assert ran["json"].json["status"] == "clean"
    assert ran["markdown"].out.startswith("## Driftline: clean")
    assert ElementTree.fromstring(ran["junit"].out).get("failures") == "0"
    drift = [s for s in samples(ran["prometheus"].out) if s.name == "driftline_drift_items" and s.value]
    assert [s.labels["severity"] for s in drift] == ["info"]
    assert run("check", *REFERENCE, "--ignore", "**.count", "--fail-on", "info").code == 1


def test_later_rules_win_and_fail_on_follows_them(reference):
    rule = '[[target.t.rule]]\nmatch = "{}"\nseverity = "{}"\n'
    configure(rule.format("machine.**", "critical") + rule.format("**.disk_gb", "info"))
    found = ask("check").findings
    assert [found[f"machine.collector.{name}"]["severity"] for name in ("count", "disk_gb")] == ["critical", "info"]
    assert run("check", "--fail-on", "critical").code == 1
    assert run("check", "--fail-on", "critical", "--ignore", "**.count").code == 0


def test_undeclared_attributes_can_be_ignored_but_undeclared_resources_stay(reference):
    found = ask("check", *PLAIN, "--undeclared", "ignore").kinds
    assert "queue.reading.encryption" not in found
    assert found["machine.diagnostics.count"] == "out_of_record"


def test_null_means_unmanaged():
    estate('count = null  size = "null"', count=9, size="large")
    assert ask("check", *PLAIN).values == {"vm.web.size": ("null", "large")}


def test_a_name_that_is_not_utf8_is_escaped_everywhere():
    estate(count=3)
    Path(os.fsdecode(b"actual/vm/web/\xff")).write_text("1")
    key = 'vm.web["\\xff"]'
    assert set(ask("scan", *PLAIN).kinds) == set(ask("scan").kinds) == {key}
    assert ask("sql", "SELECT key FROM open_drift").json == [{"key": key}]
    assert run("check", *PLAIN, "--ignore", key).code == 0


def test_links_are_followed_only_inside_the_tree():
    estate("count = 3  size = small  stolen = x")
    write({"actual/..2026/count": "3\n", "actual/..2026/shared/size": "small", "outside": "CANARY"})
    Path("actual/vm/web").mkdir(parents=True)
    for link, target in {"..data": "..2026", "vm/web/count": "../../..data/count", "vm/db": "../..data/shared"}.items():
        Path("actual", link).symlink_to(target)
    Path("actual/vm/web/stolen").symlink_to(Path("outside").resolve())
    Path("actual/vm/web/loop").symlink_to("..")
    os.mkfifo("actual/vm/web/pipe")
    ran = ask("check", *PLAIN)
    assert ran.kinds == {"vm.db.size": "out_of_record", "vm.web.size": "missing_item"}
    assert [spot["scope"] for spot in ran.target["blind_spots"]] == ["vm/web/loop", "vm/web/pipe", "vm/web/stolen"]
    assert (ran.code, "CANARY" in ran.out) == (2, False)


def test_droppings_are_ignored_unless_that_is_turned_off():
    estate(count=3)
    write({"vm/web/count~": "1", "vm/web/.count.swp": "1", ".git/HEAD": "ref"}, "actual")
    assert run("check", *PLAIN).code == 0
    assert len(ask("check", *PLAIN, "--no-default-ignores").kinds) == 3


@pytest.mark.parametrize("mode", [0o000, 0o400])
def test_an_unreadable_folder_is_blind_and_the_rest_is_still_reported(reference, mode):
    Path("actual/queue/reading").chmod(mode)
    ran = spawn("check", *REFERENCE, "--format", "json")
    assert (ran.code, ran.json["status"]) == (2, "blind")
    assert [(spot["scope"], spot["reason"]) for spot in ran.target["blind_spots"]] == [
        ("queue/reading", "permission denied")
    ]
    assert len(ran.kinds) == 10
    assert not any(key.startswith("queue") for key in ran.kinds)


def test_a_missing_root_is_one_blind_spot(reference):
    ran = ask("check", "--record", "record.infra", "--actual", "actaul")
    assert (ran.code, ran.kinds, len(ran.target["blind_spots"])) == (2, {}, 1)
    assert "did you mean 'actual'" in ran.err


def test_nothing_compared_is_not_clean():
    Path("golden").mkdir()
    Path("actual").mkdir()
    write({"record.infra": "# nothing yet\n"})
    for record in ("golden", "record.infra"):
        ran = run("check", "--record", record, "--actual", "actual")
        assert (ran.code, "nothing" in ran.err) == (2, True)


def test_hostile_text_stays_text():
    value = "=cmd|' /C calc'!A0 <b>x</b> [red] \x1b[31m ]]> \u202e `a`"
    estate(count=value)
    for form in ("table", "json", "markdown", "junit"):
        out = run("scan", *PLAIN, "--format", form).out
        assert "\x1b" not in out
        assert "\u202e" not in out
    assert ask("status").values == {"vm.web.count": ("3", value)}
    assert "<b>x</b>" in ElementTree.fromstring(run("status", "--format", "junit").out).find(".//failure").text
    row = next(line for line in run("status", "--format", "markdown").out.splitlines() if "vm.web.count" in line)
    assert "=cmd\\|" in row
    assert "<b>" not in row
    assert run("sql", "SELECT actual, -5 AS n FROM open_drift", "--format", "csv").out.splitlines()[1] == (
        "'=cmd|' /C calc'!A0 <b>x</b> [red] \\x1b[31m ]]> \\u202e `a`,-5"
    )


def test_a_textfile_is_replaced_whole_and_never_left_stale(reference):
    def written():
        return {s.name: s.value for s in samples(Path("drift.prom").read_text())}

    arguments = ("check", *REFERENCE, "--format", "prometheus", "--output", "drift.prom")
    assert run(*arguments)[:2] == (1, "")
    inode = Path("drift.prom").stat().st_ino
    assert (written()["driftline_target_up"], Path("drift.prom").stat().st_mode & 0o777) == (1, 0o644)
    write({"record.infra": "resource {"})
    assert run(*arguments).code == 2
    assert written()["driftline_target_up"] == 0
    assert Path("drift.prom").stat().st_ino != inode


def test_a_crash_never_exits_1(reference, monkeypatch, capsys):
    from driftline import cli

    monkeypatch.delenv("DRIFTLINE_DEBUG")
    monkeypatch.setattr("driftline.service.dry_run.check", lambda *_: int("CAN" + "ARY"))
    assert cli.run(["check", *REFERENCE]) == 2
    assert "CANARY" not in capsys.readouterr().err


def test_junit_counts_skipped_cases_only_where_jenkins_allows_it(reference):
    suites = ElementTree.fromstring(run("check", *REFERENCE, "--format", "junit").out)
    assert (set(suites.attrib), suites[0].get("skipped")) == ({"name", "tests", "failures", "errors"}, "3")


def test_long_values_are_cut_around_where_they_differ():
    value = "a-long-shared-start," * 10 + "{}" + ",and-a-long-end" * 10
    write(
        {"golden/a.ini": f"[s]\nk = {value.format('before')}\n", "actual/a.ini": f"[s]\nk = {value.format('after')}\n"}
    )
    for command in (["scan", *TREES], ["plan"], ["history", "a.ini"]):
        assert re.search("start,before.*start,after|start,after.*start,before", run(*command).out), command


def test_a_long_line_of_a_diff_is_cut_around_where_it_differs():
    write({"golden/a": "word " * 500 + "before\n", "actual/a": "word " * 500 + "after\n"})
    assert re.search("word before\n.*word after", ask("check", *TREES).findings["a:@content"]["diff"])
