"""A token that is the name of a field is hidden like any other."""

import json
import os
import re
from pathlib import Path

import pytest

from tests.support.commands import TREES, ask, run
from tests.support.files import stored_bytes, write

TOKENS = ["CANARY{}x7Hn2Rk9WmQ", "0a3407de-014b-458b-b5c1-848e92a327a{}", "sk_test_9f8e7d6c5b4a{}", "48210973{}"]
TEXTS = {
    "a.json": '{"port": 1, "clients": {"@": {"user": "alice"}}}\n',
    "b.json": '{"port": 1, "@": "alice"}\n',
    "c.json": '{"port": 1, "clients": [{"@": "alice"}]}\n',
    "a.yaml": "port: 1\nclients:\n  @: alice\n",
    "a.toml": 'port = 1\n[clients]\n@ = "alice"\n',
    "a.ini": "port = 1\n[@]\nuser = alice\n",
}
RULE = '[target.t]\nactual = "actual"\n[[target.t.rule]]\nmatch = "{}"\nsensitive = true\n'


def write_all(texts, token, mode, under="actual"):
    write({name: text.replace("@", token) for name, text in texts.items()}, under)
    for name in texts:
        Path(under, name).chmod(mode)


def assert_hidden(texts, token, mode):
    write_all(texts, token.format(1), mode)
    run("baseline", *([] if Path("driftline.toml").exists() else ["actual"]))
    write_all({name: text.replace("1", "2") for name, text in texts.items()}, token.format(2), mode)
    ran = ask("scan")
    assert {finding["resource"] for finding in ran.findings.values() if finding["key"][-5:] != ":port"} == set(texts)
    assert {f"{name}:port" for name in texts} <= set(ran.findings)
    start = re.escape(token.partition("{}")[0].encode())
    assert re.findall(b".{0,60}" + start, ran.out.encode() + stored_bytes(".driftline"), re.IGNORECASE) == []


@pytest.mark.slow
@pytest.mark.parametrize("token", TOKENS, ids=["mixed", "uuid", "prefixed", "digits"])
def test_in_a_closed_file(token):
    assert_hidden(TEXTS, token, 0o600)


@pytest.mark.parametrize("match", ["*", "*:clients"])
def test_under_a_rule(match):
    write({"driftline.toml": RULE.format(match)})
    assert_hidden({name: text for name, text in TEXTS.items() if "clients" in text}, TOKENS[1], 0o644)


@pytest.mark.slow
def test_by_its_look_in_a_file_that_all_may_read():
    assert_hidden(TEXTS, TOKENS[0], 0o644)


@pytest.mark.slow
def test_by_its_section_whatever_it_looks_like():
    assert_hidden({"a.yaml": "port: 1\napi_keys:\n  @: alice\n"}, "CANARY{}", 0o644)


def test_ordinary_names_of_a_closed_file_are_shown():
    names = ["db_host", "eth0", "s3Bucket", "MAX_SIZE", "oauth2-proxy", "web01.example.org", "10.0.0.1", "ipv6"]
    for value in (1, 2):
        write_all({"a.json": json.dumps(dict.fromkeys(names, value))}, "", 0o600)
        ran = run("baseline", "actual") if value == 1 else ask("scan")
    assert "(sensitive " not in "".join(ran.findings)
    assert len(ran.findings) == len(names)


@pytest.mark.parametrize("mode", [0o600, 0o644])
def test_a_declared_name_is_still_compared(mode):
    name = "aB3dE9fG2hJ1kL"
    write({"record.json": json.dumps({"a.json": {"fields": {"disks": {name: "big"}}}})})
    for size, code in (("big", 0), ("small", 1)):
        write_all({"a.json": json.dumps({"disks": {name: size}})}, "", mode)
        assert run("scan", "--record", "record.json", "--actual", "actual").code == code


def test_apply_restores_such_a_file_and_keeps_its_findings_apart():
    texts = {"a.yaml": TEXTS["a.yaml"]}
    write_all(texts, TOKENS[0].format(1), 0o600, "golden")
    write_all({"a.yaml": TEXTS["a.yaml"].replace("1", "2")}, TOKENS[0].format(2), 0o600)
    run("apply", "a.yaml:port", "--yes", *TREES)
    assert Path("actual/a.yaml").read_text() == TEXTS["a.yaml"].replace("@", TOKENS[0].format(2))
    run("apply", "a.yaml", "--yes", *TREES)
    assert Path("actual/a.yaml").read_text() == Path("golden/a.yaml").read_text()


def test_a_file_that_is_closed_later_loses_such_names_from_its_kept_texts():
    write_all({"a.yaml": TEXTS["a.yaml"] + "password: x1\n"}, TOKENS[1].format(1), 0o644)
    run("baseline", "actual")
    os.chmod("actual/a.yaml", 0o600)
    assert set(ask("scan").findings) == {"a.yaml:@mode"}
    assert b"848e92a327a" not in stored_bytes(".driftline")


@pytest.mark.parametrize("name", ["a.json", "c.json"])
def test_such_a_name_is_not_adopted(name):
    write({f"golden/{name}": '{"port": 1}\n'})
    write_all({name: TEXTS[name]}, TOKENS[0].format(1), 0o644)
    (reason,) = ask("adopt", f"{name}:clients", *TREES).held.values()
    assert "sensitive" in reason
    assert "CANARY" not in Path("golden", name).read_text()
