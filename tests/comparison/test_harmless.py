"""A change of a whole file is harmless only where that is proved."""

import json
import os

import pytest

from tests.support.commands import GOLDEN, TREES, ask, run
from tests.support.files import CASES, write

PAIRS = json.loads((CASES / "files/pairs.json").read_text())
UNIT = "[Unit]\nDescription=A\n[Service]\n"
MORE = [
    ("a.json", '{"a": false}', '{"a": "false"}', False),
    ("a.json", '{"a": [1, 2]}', '{"a": [1, "2"]}', False),
    ("a.json", '{"a": "true"}', '{"a": "True"}', False),
    ("a.json", '{"a": "{\\"b\\": 1}"}', '{"a": "{\\"b\\":1}"}', False),
    ("a.json", '{"a": "\u00e9"}', '{"a": "e\u0301"}', False),
    ("a.json", '{"a": "\u00e9"}', '{"a": "\\u00e9"}\r\n', True),
    ("a.json", '{"a": 1}', '\ufeff{"a": 1}', False),
    ("a.json", '{"a": 1}', '{"a": 1}'.encode("utf-16"), False),
    ("a.yaml", "a: no\n", "a: 'no'\n", False),
    ("a.yaml", "on: 1\n", "'on': 1\n", False),
    ("a.yaml", "a: 1\n", "a: !!float 1\n", False),
    ("a.yaml", "a: 1\n", "a: 1\n---\n", False),
    ("a.yaml", "a: b c\nd: true\n", '\ufeff---\r\nd: True\r\na: "b c"\r\n', True),
    ("a.toml", "a = 1\n", 'a = "1"\n', False),
    ("a.toml", "a = 2026-01-01\n", 'a = "2026-01-01"\n', False),
    ("a.toml", "a = 'x'\n", 'a = "x"\n', True),
    ("a.xml", "<a>x</a>", "<a> x </a>", False),
    ("a.xml", "<a>x</a>", '<?xml version="1.0" encoding="UTF-8"?>\n<a><![CDATA[x]]></a>', True),
    ("a.ini", "[s]\na = 1\nb = 2\n", "[s]\na = 1\n  b = 2\n", False),
    ("a.ini", "[s]\na = 1\n", "[s]\na: 1\n", False),
    ("a.ini", "[s]\na = 1\n", "\ufeff[s]\na = 1\n", False),
    ("a.ini", "[s]\na = 1\n", "[s]\r\na = 1\r\n", False),
    ("smb.conf", "[x]\nread only = yes\nwritable = yes\n", "[x]\nwritable = yes\nread only = yes\n", False),
    ("ucf.conf", "FORCE=yes\n", "FORCE = yes\n", False),
    ("default/a", 'OPTS="-a -b"\n', "OPTS=-a -b\n", False),
    ("default/a", 'A="x;id"\n', "A=x;id\n", False),
    ("default/a", 'A="~"\n', "A=~\n", False),
    ("default/a", "A=x\nB='y z'\n", '# why\nB="y z"\nA="x" # so\n', False),
    ("sshd_config", "ForceCommand a #b\n", "ForceCommand a #c\n", False),
    ("sshd_config", "Port 22\n# a\n", "Port 22\n# a\rPermitRootLogin yes\n", False),
    ("sshd_config", "PermitRootLogin no\n", 'PermitRootLogin "No" # why\r\n', True),
    ("ssh_config", "ProxyJump a\nProxyCommand b\n", "ProxyCommand b\nProxyJump a\n", False),
    ("redis.conf", "replicaof a 1\nslaveof b 1\n", "slaveof b 1\nreplicaof a 1\n", False),
    ("redis.conf", "port 1\nbind ::1\n", "BIND  ::1\nport 1\n", False),
    ("login.defs", "UMASK 077\n", "umask 077\n", False),
    ("sysctl.conf", "net.ipv4.ip_forward=1\nvm.swappiness=1\n", "vm.swappiness = 1\nnet.ipv4.ip_forward = 1\n", False),
    ("sysctl.conf", "kernel.core_pattern=a b\n", "kernel.core_pattern=a  b\n", False),
    ("a.service", UNIT + "User=a\nGroup=b\n", UNIT + "Group = b\nUser=a\n", True),
    ("a.service", UNIT + 'ExecStart=/a "b c"\n', UNIT + 'ExecStart=/a "b \\\n c"\n', False),
    ("my.cnf", "[mysqld]\nport=1\n[server]\nport=2\n", "[server]\nport=2\n[mysqld]\nport=1\n", False),
    ("my.cnf", "[mysqld]\nlog-bin=a\nlog_bin=b\n", "[mysqld]\nlog_bin=b\nlog-bin=a\n", False),
    (".gitconfig", "[user]\nname=a\n[include]\npath=b\n", "[include]\npath=b\n[user]\nname=a\n", False),
    (".gitconfig", "[user]\nname=a\nemail=b\n", "[User]\n\tEmail = b\n\tname = a ; why\n", True),
]


def saved(text):
    return bytes.fromhex(text["hex"]) if isinstance(text, dict) else text


def severities(path, record, actual):
    write({f"golden/{path}": record, f"actual/{path}": actual})
    return [finding["severity"] for finding in ask("check", *TREES).findings.values()]


@pytest.mark.parametrize("pair", PAIRS, ids=lambda pair: pair["name"])
def test_each_pair(pair):
    found = severities(pair["path"], saved(pair["record"]), saved(pair["actual"]))
    if pair["harmless"] is None:  # Its program reads both alike, which need not be proved.
        assert found
    else:
        assert found == ["info"] if pair["harmless"] else "warning" in found


@pytest.mark.parametrize(("path", "record", "actual", "harmless"), MORE)
def test_more_pairs(path, record, actual, harmless):
    found = severities(path, record, actual)
    assert found == ["info"] if harmless else "warning" in found


@pytest.mark.parametrize("mode", [0o644, 0o600])
def test_no_change_of_meaning_is_lost_in_a_baseline_or_in_a_closed_file(mode):
    cases = [(pair["path"], saved(pair["record"]), saved(pair["actual"]), pair["harmless"]) for pair in PAIRS] + MORE
    cases = [case for case in cases if case[-1] is not None]
    cases = {f"{number}/{path}": texts for number, (path, *texts) in enumerate(cases)}
    write({path: record for path, (record, _, _) in cases.items()}, "actual")
    for path in cases:
        os.chmod(f"actual/{path}", mode)
    run("baseline", "actual")
    write({path: actual for path, (_, actual, _) in cases.items()}, "actual")
    warned = {finding["resource"] for finding in ask("scan").findings.values() if finding["severity"] == "warning"}
    changed = {path for path, (_, _, harmless) in cases.items() if not harmless}
    assert warned == changed if mode == 0o644 else warned >= changed


def test_a_changed_type_is_shown_by_its_field():
    write({"golden/a.json": '{"tls": {"verify": false}}', "actual/a.json": '{"tls": {"verify": "false"}}'})
    assert ask("check", *TREES).values == {"a.json:tls.verify": ("false", '"false"')}


def test_an_added_line_is_no_change_of_order():
    lines = ["UsePAM yes\n", "Port 22\n", "PermitTTY no\n"]
    write({"golden/sshd_config": "".join(lines), "actual/sshd_config": "Novelty 1\n".join(lines[:2]) + lines[2]})
    assert list(ask("check", *TREES).findings) == ["sshd_config:Novelty"]


def test_an_ignored_field_hides_no_other_change_of_meaning():
    write({"golden/a.env": "export A=1\nAT=1\n", "actual/a.env": "A=1\nAT=2\n"})
    found = ask("check", *TREES, "--ignore", "a.env:AT").findings
    assert {key: finding["note"] for key, finding in found.items()} == {"a.env:@content": "an `export` changed"}


def test_a_rule_vouches_for_what_it_overlooks():
    rule = '[[target.t.rule]]\nmatch = "a.json:n"\ncompare = "number"'
    write({"golden/a.json": '{"n": 1.10}', "actual/a.json": '{"n": 1.1}', "driftline.toml": GOLDEN + rule})
    assert [finding["severity"] for finding in ask("check").findings.values()] == ["info"]


@pytest.mark.parametrize("secret", ["", "snmp-server community CANARY1 ro\n"])
@pytest.mark.parametrize("record", ["baseline", "golden"])
def test_ignored_lines_are_not_compared(record, secret):
    dump = "! Last change at {}\nhostname {}\n" + secret
    config = GOLDEN if record == "golden" else '[target.t]\nactual = "actual"\n'
    write({"golden/edge": dump.format(1, "a"), "actual/edge": dump.format(1, "a"), "driftline.toml": config})
    run("scan" if record == "golden" else "baseline")
    write({"driftline.toml": config + "[[target.t.rule]]\nmatch = 'edge'\nignore_lines = ['^! Last change']"})
    write({"actual/edge": dump.format(2, "a")})
    assert ask("scan").findings == {}
    write({"actual/edge": dump.format(3, "b")})
    diff = ask("scan").findings["edge:@content"]["diff"]
    assert "-hostname a\n+hostname b" in diff
    assert "Last change" not in diff


@pytest.mark.parametrize(("expression", "cause"), [("(", "is not a regular expression"), ("a|", "matches every line")])
def test_a_bad_expression_for_lines_is_named(expression, cause):
    write({"driftline.toml": f"{GOLDEN}[[target.t.rule]]\nmatch = 'a'\nignore_lines = ['{expression}']"})
    assert f"driftline.toml:6: '{expression}' {cause}" in run("check").err
