"""Files as people really save them, and errors that name their cause."""

import json
import os
from pathlib import Path

import pytest

from tests.support.commands import REFERENCE, ask, run, spawn
from tests.support.files import write

SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be without bom": lambda text: text.encode("utf-16-be"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "tabs": lambda text: text.replace(" = ", "\t=\t").encode(),
    "blank lines": lambda text: ("\n \n" + text.replace("\n", "  \n\n")).encode(),
    "comments": lambda text: ("# café\n" + text.replace("\n", " # naïve\n")).encode(),
    "no final newline": lambda text: text.rstrip().encode(),
}
CONFIG = '[target.default]\nrecord = "record.infra"\nactual = "actual"\ndefaults = "defaults.txt"\n'


@pytest.mark.parametrize("name", ["record.infra", "defaults.txt", "driftline.toml"])
@pytest.mark.parametrize("way", SAVED_AS)
def test_a_file_works_however_it_was_saved(reference, name, way):
    write({"driftline.toml": CONFIG})
    clean = ask("check")
    write({name: SAVED_AS[way](Path(name).read_text())})
    assert (ask("check").kinds, ask("check").values) == (clean.kinds, clean.values)
    assert len(clean.kinds) == 12


def test_every_spelling_of_an_infra_record():
    record = """
    // comment
    resource vm web {   # comment
      url = http://example.org/a#b
      block = 10.40.0.0/16, quoted = "a \\"b\\" # c"; single = 'x y'
      "odd name" = café
      path = "C:\\data"
      zones = [a, "b c", 3]
      tags = { env = prod }
    }
    """
    values = {"url": "http://example.org/a#b", "block": "10.40.0.0/16", "quoted": 'a "b" # c', "single": "x y"}
    values |= {"odd name": "café", "path": "C:\\data", "zones": '["a","b c",3]', "tags/env": "prod"}
    write({"record.infra": record})
    write(values, "actual/vm/web")
    ran = ask("check", *REFERENCE[:4])
    assert (ran.kinds, ran.target["counts"]["record"]) == ({}, 8)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("r.infra", '\nresorce vm "a" { x = 1 }', "r.infra:2: expected `resource TYPE \"NAME\" { ... }` (did you mean 'resource'?)"),
        ("r.infra", 'resource vm "a" {\n x = 1\nresource vm "b" { x = 1 }', "r.infra:1: this `{` is never closed"),
        ("r.infra", 'resource vm "a" {\n x =\n y = 2 }', "r.infra:2: vm.a.x has no value"),
        ("r.infra", 'resource vm "a" {\n password = "CANARY\n}', "r.infra:2: a quote is not closed"),
        ("r.infra", 'resource vm "a" {\n password = two CANARY\n}', "r.infra:2: expected `name = value`"),
        ("r.infra", 'resource vm "a" {\n x = \u201cy\u201d }', "r.infra:2: a curly quote"),
        ("r.infra", 'resource vm "a" {\n x = "1"\n x = "2" }', "r.infra:3: duplicate key vm.a.x: it is already on line 2"),
        ("r.infra", 'resource vm "a" { x = 1 }\nresource vm "a" { y = 1 }', "r.infra:2: duplicate key vm.a: it is already on line 1"),
        ("r.infra", 'resource vm "a" {\n x = café }'.encode("cp1252"), "r.infra:2: this is not UTF-8 text"),
        ("r.infra", 'resource vm "a" { x = ' + "[" * 500, "nested more than 100 levels"),
        ("r.yaml", "vm:\n  a:\n    x: 1\n    x: 2", "r.yaml:4: duplicate key 'x': it is already on line 3"),
        ("r.yaml", "vm:\n\ta: 1", "r.yaml:2: not valid YAML: YAML cannot be indented with tabs"),
        ("r.yaml", 'vm:\n  password: "CANARY\n', "not valid YAML"),
        ("r.yaml", "vm:\n  password: *CANARY\n", "r.yaml:2: an alias has no anchor"),
        ("r.yaml", "a: " + "[" * 200 + "]" * 200, "nested more than 100 levels"),
        ("r.yaml", "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9)), "aliases expand to more than"),
        ("r.json", '{"vm": {\n"x": 1,\n"x": 2}}', "r.json:3: duplicate key 'x': it is already on line 2"),
        ("r.json", '{"vm": {\n"password": CANARY}}', "r.json:2: not valid JSON"),
        ("r.json", "[" * 100_000, "nested more than 100 levels"),
        ("r.toml", "[vm.a]\nx = 1\nx = 2\n", "r.toml:3: duplicate key vm.a.x: it is already on line 2"),
        ("r.toml", "[vm.a]\npassword = CANARY\n", "r.toml:2: not valid TOML"),
        ("r.yaml", "a: {type: file}\nb:\n  mode: 0644\n  ownr: me", "r.yaml:4: 'b': unknown attribute 'ownr' (did you mean 'owner'?)"),
        ("r.yaml", "a: {mode: rwx}", "r.yaml:1: 'a': a mode is three or four octal digits"),
        ("r.yaml", "../a: {mode: 644}", "cannot hold `..`"),
        ("r.yaml", "a: {mode: 644}\n./a/: {mode: 600}", "r.yaml:2: './a/': this path is already declared on line 1"),
    ],
    ids=lambda value: str(value)[:30],
)  # fmt: skip
def test_a_bad_record_names_the_file_the_line_and_the_cause(name, text, message):
    write({name: text, "actual/x": "1"})
    ran = ask("check", "--record", name, "--actual", "actual")
    assert (ran.code, ran.json["status"]) == (2, "error")
    assert message in ran.err
    assert "CANARY" not in ran.out + ran.err


def test_an_oversized_record_is_refused_unread():
    with open("record.infra", "wb") as file:
        file.truncate(300 << 20)
    assert "larger than the limit of 256 MiB" in run("check", "--record", "record.infra", "--actual", ".").err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('lisen = "x"', "driftline.toml:1: unknown key 'lisen' (did you mean 'listen'?)"),
        ('listen = "nowhere"', "driftline.toml:1: 'nowhere' is not an address"),
        (CONFIG + 'rescan_evry = "1m"', "driftline.toml:5: unknown key 'rescan_evry' (did you mean 'rescan_every'?)"),
        (CONFIG + 'rescan_every = "soon"', "driftline.toml:5: 'soon' is not a duration"),
        (CONFIG + 'rescan_every = "0s"', "driftline.toml:5: '0s' must be longer than zero"),
        (CONFIG + "rescan_every = 5", "driftline.toml:5: rescan_every: expected text in quotes"),
        (CONFIG + 'keep = "1d"', "driftline.toml:5: unknown key 'keep': it belongs above the first table"),
        (CONFIG + 'ignore = "a"', "driftline.toml:5: ignore: expected a list"),
        (CONFIG + 'ignore = ["a..b"]', "driftline.toml:5: 'a..b' has an empty segment"),
        (CONFIG + 'actual = "b"', "driftline.toml:5: duplicate key target.default.actual: it is already on line 3"),
        (CONFIG + '[[target.default.rule]]\nmatch = "a"\n[[target.default.rule]]\nmatch = "b"\nseverity = "critcal"', "driftline.toml:9: severity: 'critcal' is not one of"),
        (CONFIG + '[[target.default.rule]]\nseverity = "info"', "driftline.toml:5: [target.default.rule] needs `match`"),
        ('[target."a/b"]\nactual = "x"', "driftline.toml:1: 'a/b' cannot name a target"),
    ],
    ids=lambda value: value[-30:],
)  # fmt: skip
def test_a_bad_config_names_the_line_and_the_nearest_spelling(text, message):
    write({"driftline.toml": text})
    for command in ("check", "watch"):
        ran = run(command)
        assert (ran.code, ran.out.strip()) == (2, "")
        assert message in ran.err


def test_a_bad_defaults_file_is_an_error_and_not_a_false_alarm(reference):
    write({"defaults.txt": "queue.reading.encryption\nqueue.reading.tls: true\n"})
    ran = ask("check", *REFERENCE)
    assert (ran.code, ran.kinds) == (2, {})
    assert "defaults.txt:2: expected `key` or `key = value`" in ran.err


def test_missing_and_unreadable_paths(reference):
    assert "did you mean 'record.infra'" in run("check", "--record", "recrod.infra", "--actual", "actual").err
    assert "did you mean 'default'" in (write({"driftline.toml": CONFIG}) or run("check", "--target", "defualt")).err
    Path("record.infra").chmod(0)
    ran = spawn("check")
    assert (ran.code, "record.infra: permission denied" in ran.err, "Traceback" in ran.err) == (2, True, False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["chek"], "did you mean 'check'"),
        (["check"], "nothing to compare"),
        (["check", "--actual", "."], "there is no record"),
        (["status"], "there is no history"),
        (["sql", "SELECT 1"], "there is no history"),
        (["report"], "there is no history"),
        (["watch", "--rescan-every", "x"], "is not a duration"),
        (["simulate", "--apply-days", "1,x"], "is not a schedule"),
        (["simulate", "--scan-every", "0"], "is not a schedule"),
        (["simulate", "--days", "5", "--apply-days", "9"], "after the last day"),
    ],
)
def test_wrong_usage_exits_2_and_leaves_nothing(arguments, message):
    ran = run(*arguments)
    assert (ran.code, message in ran.err, list(Path().iterdir())) == (2, True, [])


def test_a_failure_is_valid_json_too():
    assert json.loads(run("status", "--format", "json").out)["status"] == "error"


def test_one_bad_target_does_not_hide_another(reference):
    write({"driftline.toml": CONFIG + '[target.broken]\nrecord = "gone.yaml"\nactual = "actual"\n'})
    for command in ("check", "scan"):
        ran = ask(command)
        assert ran.code == 2
        assert [(t["counts"]["drift"], bool(t["error"])) for t in ran.json["targets"]] == [(12, False), (0, True)]


def test_json_is_utf8_in_any_locale():
    write({"r.yaml": "vm: {a: {name: Zoë}}", "actual/vm/a/name": "x"})
    plain = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    assert spawn("check", "--record", "r.yaml", "--actual", "actual", "-f", "json", env=plain).values == {
        "vm.a.name": ("Zoë", "x")
    }


@pytest.mark.parametrize(
    ("line", "message"), [('actual = ""', "a path cannot be empty"), ('actual =\xa0"a"', "no-break space")]
)
def test_faults_that_are_hard_to_see_are_named(line, message):
    write({"driftline.toml": f"[target.t]\n{line}\n"})
    assert message in run("check").err
