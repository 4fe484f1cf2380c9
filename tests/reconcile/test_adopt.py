import json
import os
import random
import subprocess
from pathlib import Path

import pytest

from tests.support.commands import REFERENCE, TREES, ask, run, sql
from tests.support.estates import random_estate, random_trees
from tests.support.files import stored_bytes, write
from tests.support.programs import program


@pytest.mark.parametrize("with_daemon", [False, True])
def test_one_value_changes_and_the_episode_is_adopted(reference, watch, with_daemon):
    if with_daemon:
        watch(*REFERENCE)
    before = Path("record.infra").read_text()
    assert run("adopt", "machine.collector.count", "--reason", "we grew", *REFERENCE).code == 0
    assert [pair for pair in zip(before, Path("record.infra").read_text(), strict=True) if pair[0] != pair[1]] == [
        ("3", "5")
    ]
    assert sql("SELECT key, resolution FROM drift_episodes WHERE closed_at IS NOT NULL") == [
        {"key": "machine.collector.count", "resolution": "adopted"}
    ]
    assert sql("SELECT keys, detail FROM audit_events WHERE event = 'adopt'") == [
        {"keys": ["machine.collector.count"], "detail": "we grew"}
    ]


LAYOUT_CASES = {
    "infra": (
        '# top\nresource vm "a" {\n  x = 1 # why\n  gone = 1\n  ports = [80, 443]\n}\n',
        '# top\nresource vm "a" {\n  x = 2 # why\n  ports = [80, 8080, 443]\n  new = "a b"\n}\n\nresource vm "b" {\n  y = 1\n}\n',
    ),
    "yaml": (
        "# top\nvm:\n  a:\n    x: '1' # why\n    gone: 1\n    ports:\n    - 80 # web\n    - 443\n",
        "# top\nvm:\n  a:\n    x: '2' # why\n    ports:\n    - 80 # web\n    - 8080\n    - 443\n    new: \"a b\"\n  b:\n    y: 1\n",
    ),
    "json": (
        '{"vm": {"a": {\n\t"x": 1,\n\t"ports": [80, 443],\n\t"gone": 1\n}}}',
        '{"vm": {"a": {\n\t"x": 2,\n\t"ports": [80, 8080, 443],\n\t"new": "a b"\n}, "b": {"y": 1}}}',
    ),
    "toml": (
        "# top\n[vm.a]\nx = 1 # why\ngone = 1\nports = [80, 443]\n",
        '# top\n[vm.a]\nx = 2 # why\nports = [80, 8080, 443]\nnew = "a b"\n\n[vm.b]\ny = 1\n',
    ),
}  # fmt: skip


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("kind", LAYOUT_CASES)
def test_comments_layout_and_encoding_are_kept(kind, encoding):
    before, after = (
        text.replace("\n", "\n" if encoding == "utf-8" else "\r\n").encode(encoding) for text in LAYOUT_CASES[kind]
    )
    write(
        {
            f"r.{kind}": before,
            "actual/vm/a/x": "2",
            "actual/vm/a/ports": "[80,8080,443]",
            "actual/vm/a/new": "a b",
            "actual/vm/b/y": "1",
        }
    )
    assert run("adopt", "**", "--record", f"r.{kind}", "--actual", "actual").code == 0
    assert Path(f"r.{kind}").read_bytes() == after


def test_an_anchor_that_others_share_is_not_edited():
    write({"r.yaml": "vm:\n  a: &base {x: 1, y: 1}\n  b: *base\n  c: {x: 1}\n"})
    write(
        {
            f"actual/vm/{name}": value
            for name, value in {"a/x": "2", "a/y": "1", "b/x": "1", "b/y": "1", "c/x": "2"}.items()
        }
    )
    ran = ask("adopt", "**", "--record", "r.yaml", "--actual", "actual")
    assert (ran.code, list(ran.held), list(ask("check").findings)) == (1, ["vm.a.x"], ["vm.a.x"])


def test_a_dry_run_prints_a_patch_that_git_applies():
    write({"golden/a.env": "A=1\nB=1", "actual/a.env": "A=2\nB=1", "golden/gone": "x\n", "actual/new dir/é": "y\n"})
    os.symlink("a.env", "actual/link")
    os.chmod("actual/a.env", 0o755)
    ran = run("adopt", "**", "--dry-run", *TREES)
    assert (ran.code, sorted(os.listdir()), Path("golden/gone").exists()) == (0, ["actual", "golden"], True)
    subprocess.run([program("git"), "apply"], input=ran.out.encode(), check=True)
    assert ask("check", *TREES).findings == {}


def test_a_patch_of_the_reference_record_applies(reference):
    subprocess.run(
        [program("git"), "apply"], input=run("adopt", "**", "--dry-run", *REFERENCE).out.encode(), check=True
    )
    assert ask("check", *REFERENCE).findings == {}


def test_no_secret_reaches_a_record_or_a_patch():
    rule = '[target.t]\nrecord = "r.yaml"\nactual = "actual"\n[[target.t.rule]]\nmatch = "**.pin"\nsensitive = true'
    write({"driftline.toml": rule, "r.yaml": "db:\n  main:\n    pin: CANARY-1\n    size: 1\n    password: CANARY-2\n"})
    write(
        {
            f"actual/db/main/{name}": value
            for name, value in {"pin": "CANARY-1", "size": "2", "password": "NEW", "token": "NEW"}.items()
        }
    )
    preview = run("adopt", "**", "--dry-run")
    assert ("CANARY" in str(preview), "+    size: 2" in preview.out, "--unidiff-zero" in preview.err) == (
        False,
        True,
        True,
    )
    assert set(ask("adopt", "**").held) == {"db.main.password", "db.main.token"}
    assert "NEW" not in Path("r.yaml").read_text()


def test_a_golden_file_takes_fields_but_no_secret():
    write({"golden/a.env": "A=1\nB=1\nPASSWORD=old\n", "actual/a.env": "A=2\nB=2\nPASSWORD=CANARY\n"})
    write({"actual/new.env": "TOKEN=CANARY\n", "actual/closed": "CANARY", "actual/notes": "https://me:CANARY@host/\n"})
    os.chmod("actual/closed", 0o600)
    assert "CANARY" not in str(run("adopt", "**", "--dry-run", *TREES))
    assert run("adopt", "a.env:A", *TREES).code == 0
    assert Path("golden/a.env").read_text() == "A=2\nB=1\nPASSWORD=old\n"
    assert set(ask("adopt", "**").held) == {"a.env:PASSWORD", "new.env", "closed", "notes"}
    assert (os.listdir("golden"), Path("golden/a.env").read_text()) == (["a.env"], "A=2\nB=2\nPASSWORD=old\n")


def test_a_baseline_takes_one_field_or_everything():
    write({"etc/a.env": "A=1\nB=1\n", "etc/db.env": "PASSWORD=1x\n", "etc/gone": ""})
    run("baseline", "etc")
    write({"etc/a.env": "A=2\nB=2\n", "etc/db.env": "PASSWORD=2x\n", "etc/new": ""})
    os.remove("etc/gone")
    run("adopt", "a.env:A")
    assert set(ask("check").findings) == {"a.env:B", "db.env:PASSWORD", "gone", "new"}
    assert (run("adopt", "**").code, ask("check").findings) == (0, {})
    assert sql("SELECT DISTINCT resolution FROM drift_episodes") == [{"resolution": "adopted"}]


def test_a_baseline_of_rows():
    write({"rows.csv": "name,size\na,1\nb,1\n"})
    run("ingest", "rows.csv", "--key", "name", "--baseline")
    write({"rows.csv": "name,size\na,2\nb,2\nc,1\n"})
    run("ingest", "rows.csv")
    assert (run("adopt", "a", "c").code, list(ask("status").findings)) == (0, ["b.size"])


def test_declarations():
    record = "motd:\n  content: |\n    hello\n  mode: 0644 # usual\nsysctl.conf:\n  fields: {vm.swappiness: 10}\nlost: {type: file}\n"
    write({"files.yaml": record, "actual/motd": "bye\nnow\n", "actual/sysctl.conf": "vm.swappiness = 60\n"})
    os.chmod("actual/motd", 0o664)
    assert run("adopt", "**", "--record", "files.yaml", "--actual", "actual").code == 0
    for old, new in (("hello", "bye\n    now"), ("0644", "0664"), ("10", "60"), ("type: file", "type: absent")):
        record = record.replace(old, new)
    assert (Path("files.yaml").read_text(), ask("check").findings) == (record, {})


def test_as_default_and_pending(reference):
    run("scan", *REFERENCE)
    ran = ask("adopt", "security", "machine.collector.count", "--as-default")
    assert (list(ran.held), Path("defaults.txt").read_text().splitlines()[-1]) == (
        ["machine.collector.count"],
        "security.temporary.ingress = 0.0.0.0-8443",
    )
    assert ask("status").kinds["security.temporary.ingress"] == "provider_default"
    write({"record.infra": Path("record.infra").read_text().replace("small", "tiny")})
    assert "undo an edit" in ask("adopt", "machine.verifier.size").held["machine.verifier.size"]


@pytest.mark.parametrize("seed", range(16, 16 + int(os.environ.get("SEEDS", 8))))
@pytest.mark.parametrize("record", ["infra", "yaml", "json", "toml", "golden"])
def test_after_adopting_all_nothing_is_found(record, seed):
    target = random_trees(random.Random(seed)) if record == "golden" else random_estate(random.Random(seed), record)
    ran = ask("adopt", "**", *target)
    assert (ran.code, ask("check").findings) == (0, {}), json.dumps(ran.held)


def test_json_in_a_string_keeps_its_other_members_as_they_are():
    write({"r.yaml": """m: {c: {v: '{"id":"1","n":1}'}}""", "actual/m/c/v": '{"n": "2", "id": 1}'})
    assert run("adopt", "m.c.v.n", "--record", "r.yaml", "--actual", "actual").code == 0
    assert Path("r.yaml").read_text() == """m: {c: {v: '{"id":"1","n":"2"}'}}"""


def test_a_credential_in_a_links_target_is_a_secret():
    write({"golden/a": "", "actual/a": ""})
    os.symlink("https://me:CANARY@host/", "actual/link")
    outputs = [run("adopt", "link", "--dry-run", *TREES), ran := ask("adopt", "link", *TREES)]
    assert (list(ran.held), "CANARY" in str(outputs), b"CANARY" in stored_bytes(".driftline")) == (
        ["link"],
        False,
        False,
    )


def test_a_secret_declaration_does_not_block_the_patch_of_another():
    write({"r.yaml": 'key:\n  content: "CANARY\\n"\n  mode: 0600\nmotd:\n  content: "hi\\n"\n', "actual/motd": "ho\n"})
    ran = run("adopt", "motd", "--dry-run", "--record", "r.yaml", "--actual", "actual")
    assert (ran.code, "CANARY" in ran.out, '+  content: "ho' in ran.out) == (0, False, True)
