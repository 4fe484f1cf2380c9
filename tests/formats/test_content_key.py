"""`FILE:@content` stands for all that a file holds, its fields included, in every format and every command."""

import os
from pathlib import Path
from typing import NamedTuple

import pytest

from driftline.collector.layouts.registry import TRAITS
from driftline.schemas.keys import Key
from driftline.schemas.patterns import pattern_for
from tests.support.commands import GOLDEN, ask, run
from tests.support.files import write


class Edit(NamedTuple):
    path: str
    before: str
    after: str
    field: str

    @property
    def content(self):
        return f"{self.path}:@content"

    @property
    def key(self):
        return f"{self.path}:{self.field}"


EDITS = [
    Edit("app.yaml", "port: 1\n", "port: 2\n", "port"),
    Edit("app.json", '{"@type": "a"}\n', '{"@type": "b"}\n', '["@type"]'),
    Edit("app.ini", "[a]\nport = 1\n", "[a]\nport = 2\n", "a.port"),
    Edit("sshd_config", "MaxAuthTries 3\n", "MaxAuthTries 9\n", "MaxAuthTries"),
    Edit("hosts", "10.0.0.1 db\n", "10.0.0.2 db\n", "db.address"),
    Edit("motd", "Welcome\n", "Go away\n", "@content"),
]
OTHER = "other.yaml:port"


@pytest.fixture(params=EDITS, ids=lambda edit: edit.path)
def edit(request, workdir):
    """One file is edited, and so is another that no pattern names."""
    edit = request.param
    write({f"golden/{edit.path}": edit.before, f"actual/{edit.path}": edit.after, "driftline.toml": GOLDEN})
    write({"golden/other.yaml": "port: 1\n", "actual/other.yaml": "port: 2\n"})
    return edit


def test_an_ignore_pattern_hides_the_fields_but_not_the_mode(edit):
    write({"driftline.toml": f'{GOLDEN}ignore = ["{edit.content}"]\n'})
    os.chmod(f"actual/{edit.path}", 0o755)
    ran = ask("check")
    assert ran.findings.keys() == {f"{edit.path}:@mode", OTHER}
    assert ran.target["warnings"] == []


def test_a_negation_brings_the_fields_back(edit):
    write({"driftline.toml": f'{GOLDEN}ignore = ["**:*", "!{edit.content}"]\n'})
    assert ask("check").findings.keys() == {edit.key}


def test_a_rule_applies_to_the_fields(edit):
    write({"driftline.toml": f'{GOLDEN}[[target.t.rule]]\nmatch = "{edit.content}"\nseverity = "critical"\n'})
    severities = {key: finding["severity"] for key, finding in ask("check").findings.items()}
    assert severities == {edit.key: "critical", OTHER: "warning"}


def test_ack_takes_the_fields(edit):
    run("scan")
    assert run("ack", edit.content, "--reason", "a test").code == 0
    for command in ("status", "check"):
        assert [key for key, finding in ask(command).findings.items() if finding["acknowledged"]] == [edit.key]


def test_apply_restores_the_fields(edit):
    run("apply", "--yes", edit.content)
    assert Path("actual", edit.path).read_text() == edit.before
    assert ask("check").findings.keys() == {OTHER}


def test_a_write_of_a_field_fires_a_trigger(edit):
    write({"driftline.toml": f'{GOLDEN}[[target.t.trigger]]\nmatch = "{edit.content}"\ncommand = ["touch", "fired"]\n'})
    run("apply", "--yes", OTHER)
    assert not os.path.exists("fired")
    run("apply", "--yes", edit.key)
    assert os.path.exists("fired")


def test_adopt_records_the_fields(edit):
    run("adopt", edit.content)
    assert Path("golden", edit.path).read_text() == edit.after
    assert ask("check").findings.keys() == {OTHER}


def test_explain_shows_the_fields(edit):
    keys = {each["key"] for each in ask("explain", edit.content).json}
    assert keys >= {edit.key, edit.content}
    assert not any(key.endswith(":@mode") for key in keys)


def test_history_lists_the_fields(edit):
    run("scan")
    assert {each["key"] for each in ask("history", edit.content).json if each["event"] == "opened"} == {edit.key}


def test_the_status_of_a_fleet_is_filtered_to_the_fields(edit):
    run("scan")
    run("export", "fleet", "--host", "web1")
    assert ask("status", "--exports", "fleet", "--match", edit.content).findings.keys() == {edit.key}


@pytest.mark.parametrize(
    ("path", "before", "added"), [("app.yaml", "a: 1\n", "b: 2\n"), ("hosts", "10.0.0.1 a\n", "10.0.0.2 b\n")]
)
def test_a_default_accepts_added_fields_but_no_added_file(workdir, path, before, added):
    write({f"golden/{path}": before, f"actual/{path}": before + added, f"actual/new/{path}": before})
    write(
        {"driftline.toml": f'{GOLDEN}defaults = "defaults.txt"\n', "defaults.txt": f"{path}:@content\nnew:@content\n"}
    )
    kinds = ask("check").kinds
    assert kinds[f"{path}:b"] == "provider_default"
    assert kinds["new"] == "out_of_record"


@pytest.mark.parametrize(
    ("layout", "pattern", "matches"),
    [
        ("files", "**:@content", True),
        ("files", "a/b:@*", True),
        ("files", "a:@content", False),
        ("files", "a/b:*content", False),
        ("files", "**content", False),
        ("kubernetes", "**:@content", False),
        ("ansible", "**:@content", False),
    ],
)
def test_only_the_content_of_a_file_covers_fields(layout, pattern, matches):
    assert pattern_for(TRAITS[layout], pattern).matches(Key(("a", "b"), ("port",))) is matches


@pytest.mark.parametrize("match", ["app.rc", "app.rc:@content"])
def test_a_rule_gives_a_format_to_a_file_or_to_its_content(workdir, match):
    rule = f'[[target.t.rule]]\nmatch = "{match}"\nformat = "yaml"\n'
    write({"golden/app.rc": "a: 1\n", "actual/app.rc": "a: 2\n", "driftline.toml": GOLDEN + rule})
    assert ask("check").values == {"app.rc:a": ("1", "2")}
