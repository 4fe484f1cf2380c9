"""Values and config files are compared by what they mean."""

import json
import random

import pytest
import tomlkit
import yaml

from driftline.collector.defaults import parse_defaults
from driftline.collector.formats import infra
from driftline.collector.formats.registry import format_named
from driftline.collector.layouts.registry import TRAITS
from driftline.schemas.config import FormatName
from driftline.schemas.errors import ParseError
from driftline.system.decoding import MAX_TEXT_BYTES, file_text
from tests.support.commands import GOLDEN, TREES, ask, run
from tests.support.files import write


def compare_value(record, actual, rule=""):
    """One attribute: the record as YAML, the actual as a file's content."""
    config = '[target.t]\nrecord = "record.yaml"\nactual = "actual"\n'
    write({"driftline.toml": config + (f'[[target.t.rule]]\nmatch = "vm.web.x"\n{rule}' if rule else "")})
    write({"record.yaml": f"vm:\n  web:\n    id: 1\n    x: {record}\n", "actual/vm/web/id": "1"})
    write({} if actual is None else {"actual/vm/web/x": actual})
    ran = ask("check")
    assert ran.code < 2, ran.err
    return {key.removeprefix("vm.web."): values for key, values in ran.values.items()}


def compare_file(name, record, actual, *arguments):
    write({f"golden/{name}": record, f"actual/{name}": actual})
    ran = ask("check", *(arguments or TREES))
    assert ran.code < 2, ran.err
    return {key.removeprefix(f"{name}:"): finding for key, finding in ran.findings.items()}


@pytest.mark.parametrize(
    ("record", "actual", "compare", "drift"),
    [
        ("[red, blue]", '["blue", "red"]', None, True),
        ("[red, blue]", '["blue", "red"]', "set", False),
        ("a,b", "b, a", "set", False),
        ("{}", "null", None, False),
        ("{}", "[]", None, False),
        ("{}", None, None, False),
        ("{}", None, "exact", True),
        ("{}", "0", None, True),
        ("{}", "false", None, True),
        ("{}", "", None, True),
        ('""', None, None, True),
        ("0", None, None, True),
        ('"null"', None, None, True),
        ("null", "anything", None, False),
        ("4", "4\n", None, False),
        ("[4]", '["4"]', None, False),
        ("1.10", "1.1", None, True),
        ("1.10", "1.1", "number", False),
        ("1000", "1e3", "number", False),
        ("9007199254740993", "9007199254740992", "number", True),
        ("true", "True", None, False),
        ("true", "True", "exact", True),
        ("yes", "true", None, True),
        ("yes", "1", "boolean", False),
        ("on", "off", "boolean", True),
        ("Large", "LARGE", "caseless", False),
        ("2Gi", "2048Mi", "quantity", False),
        ("2Gi", "2G", "quantity", True),
        ("500m", "0.5", "quantity", False),
        ("1h30m", "5400s", "duration", False),
        ("1h", "61m", "duration", True),
        ('">= 1.4"', "1.10.2", "version", False),
        ('">= 1.4"', "1.3.9", "version", True),
        ('">= 1.4"', "1.4.0-rc1", "version", True),
        ('">= 1.4, < 2"', "v2.0", "version", True),
        ('">= 1.4"', "unknown", "version", True),
        ("1.4", "1.4.0", "version", False),
        ('"a\\nb"', "\ufeffa\r\nb\r\n", None, False),
        ("""'{"a": 1, "b": [1, 2]}'""", '{\n "b": [1,2],\n "a": 1\n}', None, False),
        ("{a: 1, b: {c: 2}}", '{"b": {"c": 2}, "a": 1}', None, False),
    ],
)
def test_values(record, actual, compare, drift):
    assert len(compare_value(record, actual, compare and f'compare = "{compare}"')) == drift


def test_a_changed_member_of_a_json_string_is_named():
    record = """'{"Statement": [{"Effect": "Allow", "Action": "s3:Get"}], "Version": 1}'"""
    actual = '{"Version": 1, "Statement": [{"Action": "s3:*", "Effect": "Allow"}]}'
    assert compare_value(record, actual) == {"x.Statement[0].Action": ("s3:Get", "s3:*")}


def test_one_inserted_element_is_one_finding():
    assert list(compare_value("[a, b, c]", '["z", "a", "b", "c"]').values()) == [(None, "z")]
    assert compare_value("[a, b]", '["b", "z", "a"]', 'compare = "set"') == {"x[=z]": (None, "z")}
    record, actual = "[{name: a, port: 1}, {name: b, port: 2}]", '[{"name": "b", "port": 3}, {"name": "a", "port": 1}]'
    assert compare_value(record, actual, 'list_key = "name"') == {"x[name=b].port": ("2", "3")}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("record.yaml", "vm:\n  web: {forwarding: no, mode: 0640, at: 22:22, on: push, v: 1.10}"),
        (
            "record.json",
            '{"vm": {"web": {"forwarding": "no", "mode": "0640", "at": "22:22", "on": "push", "v": 1.10}}}',
        ),
        ("record.toml", '[vm.web]\nforwarding = "no"\nmode = "0640"\nat = "22:22"\non = "push"\nv = 1.10'),
    ],
)
def test_scalars_are_compared_and_shown_as_typed(name, text):
    typed = {"forwarding": "no", "mode": "0640", "at": "22:22", "on": "push", "v": "1.10"}
    write({name: text})
    write(typed, "actual/vm/web")
    assert run("check", "--record", name, "--actual", "actual").code == 0
    write({"forwarding": "false", "mode": "416", "at": "1342", "on": "pull", "v": "1.1"}, "actual/vm/web")
    found = ask("check", "--record", name, "--actual", "actual").values
    assert {key.removeprefix("vm.web."): record for key, (record, _) in found.items()} == typed


def test_a_null_high_in_a_record_leaves_all_below_it_unmanaged():
    write({"record.yaml": "vm: {web: {x: 1}, db: null}\nqueue:\n"})
    write({"vm/web/x": "1", "vm/db/x": "1", "queue/a/b": "1", "vm/new/x": "1"}, "actual")
    assert set(ask("check", "--record", "record.yaml", "--actual", "actual").kinds) == {"vm.new.x"}


MATCH = "Port 22\nMatch User bob\n  X11Forwarding no\n"
UNIT = "[Service]\nExecStartPre=/a\nExecStartPre=/b\nExecStart=/bin/app \\\n  --fast\n"
PASSWD = "root:x:0:0:root:/root:/bin/bash\nbin:x:2:2::/bin:/bin/false\n"


@pytest.mark.parametrize(
    ("name", "record", "actual", "expected"),
    [
        ("a.json", '{"db": {"port": 1}}', '{"db": {"port": 2}}', {"db.port": ("1", "2")}),
        ("a.json", '{"a": null}', "{}", {"a": ("null", None)}),
        ("a.json", '{"a": {}}', '{"a": []}', {"a": ("{}", "[]")}),
        ("a.json", '{"a": {}}', '{"a": {"b": 1}}', {"a.b": (None, "1")}),
        ("a.json", '{"@mode": 1}', '{"@mode": 2}', {'["@mode"]': ("1", "2")}),
        ("a.yaml", "a: null", 'a: "null"', {"a": ("null", "null")}),
        ("a.yaml", "a: &x {p: 1}\nb: {<<: *x}", "a: {p: 1}\nb: {p: 2}", {"b.p": ("1", "2")}),
        ("a.yaml", "a: 1\n---\nb: 2", "a: 1\n---\nb: 3", {"[root][1].b": ("2", "3")}),
        ("a.yaml", "a: !Ref x", "a: x", {"a": ("!Ref x", "x")}),
        ("a.toml", "[s]\nmode = 0o640", "[s]\nmode = 0o644", {"s.mode": ("0o640", "0o644")}),
        ("a.ini", "[s]\na = 1\n", "[s]\na = 1\nb = 2\n", {"s.b": (None, "2")}),
        ("my.cnf", "[mysqld]\nport = 1\n", "[mysqld]\nport = 1\nskip-grant-tables\n", {"mysqld.skip-grant-tables": (None, "(set)")}),
        ("a.conf", "[P]\na = 1\n[P]\na = 2\n", "[P]\na = 1\n[P]\na = 3\n", {"P[1].a": ("2", "3")}),
        ("a.service", UNIT, UNIT.replace("--fast", "--slow"), {"Service.ExecStart": ("/bin/app --fast", "/bin/app --slow")}),
        ("a.service", UNIT, UNIT.replace("/b\n", "/b\nExecStartPre=/c\n"), {"Service.ExecStartPre[2]": (None, "/c")}),
        (".env", "export A='x y'\nB=1", "export A='x y'\nB=2 # two", {"B": ("1", "2")}),
        (".env", 'A="$B"', "A='$B'", {"A": ('"$B"', "'$B'")}),
        ("a.properties", "a.b=1\\\n  2\n", "a.b : 13\n", {"a.b": ("12", "13")}),
        ("sysctl.conf", "net.ipv4.ip_forward=0", "net/ipv4/ip_forward = 1", {"net.ipv4.ip_forward": ("0", "1")}),
        ("sshd_config", MATCH, MATCH.replace("ing no", "ing yes"), {'Match["User bob"].X11Forwarding': ("no", "yes")}),
        ("sshd_config", "PermitRootLogin no", "permitrootlogin yes", {"PermitRootLogin": ("no", "yes")}),
        ("sshd_config", "PasswordAuthentication no", "PasswordAuthentication yes", {"PasswordAuthentication": ("no", "yes")}),
        ("a.xml", '<a><b p="1">t</b></a>', '<a><b p="2">t</b></a>', {"a.b.@p": ("1", "2")}),
        ("a.xml", "<a><b>1</b><b>2</b></a>", "<a><b>1</b><b>2</b><b>3</b></a>", {"a.b[2]": (None, "3")}),
        ("passwd", PASSWD, PASSWD.replace("false", "sh"), {"bin.shell": ("/bin/false", "/bin/sh")}),
        ("etc/group", "sudo:x:27:a,b\n", "sudo:x:27:b,eve,a\n", {"sudo.members[2]": (None, "eve")}),
    ],
)  # fmt: skip
def test_fields(name, record, actual, expected):
    found = compare_file(name, record, actual)
    assert {key: (finding["record"], finding["actual"]) for key, finding in found.items()} == expected
    assert all(finding["in_scope"] and finding["severity"] == "warning" for finding in found.values())


@pytest.mark.parametrize(
    ("name", "record", "actual"),
    [
        ("sshd_config", "Include d/*\nPermitRootLogin no\n", "PermitRootLogin no\nInclude d/*\n"),
        ("sshd_config", "PermitRootLogin no\npermitrootlogin yes\n", "permitrootlogin yes\nPermitRootLogin no\n"),
        ("sshd_config", "Match User a\nPermitTTY no\nMatch All\nPermitTTY yes\n", "Match All\nPermitTTY yes\nMatch User a\nPermitTTY no\n"),
        ("sshd_config", "PermitTTY no\nMatch User a\nPort 1\n", "Match User a\nPermitTTY no\nPort 1\n"),
        ("a.service", UNIT, UNIT.replace("/a\nExecStartPre=/b", "/b\nExecStartPre=/a")),
        (".env", "A=1\nB=$A\n", "B=$A\nA=1\n"),
        (".env", "A=1\nA=2\n", "A=2\nA=1\n"),
        ("passwd", "root:x:0:0::/:/bin/sh\ntoor:x:0:0::/:/bin/sh\n", "toor:x:0:0::/:/bin/sh\nroot:x:0:0::/:/bin/sh\n"),
        ("a.xml", "<r><allow/><deny/></r>", "<r><deny/><allow/></r>"),
        ("a.xml", "<p>a<b/>c</p>", "<p>ac<b/></p>"),
        ("a.json", '{"a": 1}', '{"a": 2, "a": 1}'),
        ("a.yaml", "a: 1\n---\nb: 2", "b: 2\n---\na: 1"),
        ("a.properties", "a=1\n", "a=1 \n"),
        ("script", "a\nb\n", "b\na\n"),
    ],
)  # fmt: skip
def test_a_change_of_meaning_is_never_lost_by_parsing(name, record, actual):
    assert "warning" in {finding["severity"] for finding in compare_file(name, record, actual).values()}


@pytest.mark.parametrize(
    ("name", "record", "actual"),
    [
        ("a.json", '{"a":1,"b":2}', '{\n  "b": 2,\n  "a": 1\n}'),
        ("a.yaml", "a: 1", "# why\na:   1"),
        ("a.toml", "a=1", "a = 1 # why"),
        ("a.ini", "; so\n[s]\na=1\nb=2", "[s]\n\na=1\n; why\nb=2"),
        ("sshd_config", "Include d/*\nPort 1\nUsePAM yes\n", "Include d/*\n# why\nUsePAM\tyes\nPort  1\n"),
        ("a.xml", "<a x='1' y='2'><b/></a>", '<!-- why -->\n<a y="2" x="1">\n  <b></b>\n</a>'),
    ],
)
def test_comments_and_spacing_alone_are_one_info_finding(name, record, actual):
    assert {key: f["severity"] for key, f in compare_file(name, record, actual).items()} == {"@content": "info"}


def test_line_ends_are_info_where_the_format_passes_over_them_unless_exact():
    sides = ("[s]\na = 1\n", "[s]\r\na = 1\r\n")
    assert compare_file("a.service", *sides)["@content"]["severity"] == "info"
    write({"c.toml": GOLDEN + '[[target.t.rule]]\nmatch = "*"\ncompare = "exact"'})
    assert compare_file("a.service", *sides, "--config", "c.toml")["@content"]["severity"] == "warning"
    assert compare_file("plain", *sides)["@content"]["severity"] == "warning"


def test_an_ignored_field_leaves_no_checksum_finding():
    assert compare_file("a.ini", "[s]\nat = 1\n", "[s]\nat = 2\n", *TREES, "--ignore", "**.at") == {}


def test_a_file_that_stops_parsing_says_so():
    (finding,) = compare_file("a.json", '{"a": 1}', '{"a": 1,\n').values()
    assert (finding["attribute"], finding["severity"]) == ("@content", "warning")
    assert finding["note"].startswith("no longer parses as json: line 2")


def test_a_rule_can_name_a_format():
    write(
        {"c.toml": '[target.t]\nrecord = "golden"\nactual = "actual"\n[[target.t.rule]]\nmatch = "rc"\nformat = "env"'}
    )
    assert list(compare_file("rc", "A=1", "A=2", "--config", "c.toml")) == ["A"]


@pytest.mark.parametrize(
    ("name", "actual"),
    [
        ("a.json", '{"a": "' + "x" * MAX_TEXT_BYTES + '"}'),
        ("a.json", "[" * 200 + "]" * 200),
        ("a.yaml", "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9))),
        ("a.xml", '<!DOCTYPE a [<!ENTITY e SYSTEM "../outside">]><a>&e;</a>'),
    ],
    ids=["size", "depth", "aliases", "entities"],
)
def test_past_a_limit_an_actual_file_falls_back_to_its_checksum(name, actual):
    write({"outside": "CANARY"})
    found = compare_file(name, "<a/>" if name == "a.xml" else "{}", actual)
    assert list(found) == ["@content"]
    assert "CANARY" not in str(found)


def random_tree(rng, depth=0):
    scalars = [
        lambda: rng.randrange(100),
        lambda: rng.random() < 0.5,
        lambda: "".join(rng.choices("ab é:#'\"{\n", k=4)),
    ]
    makers = [lambda: [random_tree(rng, depth + 1) for _ in range(rng.randrange(3))]]
    makers += [lambda: {rng.choice(["a", "b.c", "d e", "@f"]) + str(n): random_tree(rng, depth + 1) for n in range(3)}]
    return (makers[1] if depth == 0 else rng.choice(scalars + makers * (depth < 3)))()


def test_anything_is_clean_against_itself_and_against_a_reformatted_copy():
    rng = random.Random(7)
    for number in range(60):
        tree, noise = random_tree(rng), rng.randbytes(30)
        backwards = dict(reversed(tree.items()))
        flat = {f"k{n}": rng.randrange(99) for n in range(4)}
        pairs = {
            "json": (json.dumps(tree), json.dumps(backwards, indent=3, ensure_ascii=False)),
            "yaml": (yaml.dump(tree), yaml.dump(backwards, default_flow_style=True, sort_keys=False)),
            "toml": (tomlkit.dumps(tree), "# comment\n" + tomlkit.dumps(backwards)),
            "bin": (noise, noise),
        }
        plain = "# a\n" + "".join(f"{k}={v}\n" for k, v in flat.items())
        for extension in ("ini", "env", "properties"):
            pairs[extension] = (plain, plain.replace("\n", "\n\n# c\n"))
        pairs["service"] = (plain, "".join(f"\n# c\r\n{k} = {v}\r\n" for k, v in reversed(flat.items())))
        for extension, (record, actual) in pairs.items():
            write({f"golden/{number}.{extension}": record, f"actual/{number}.{extension}": actual})
    ran = ask("check", *TREES)
    assert {(finding["attribute"], finding["severity"]) for finding in ran.findings.values()} == {("@content", "info")}
    assert (ran.code, ask("check", "--record", "actual", "--actual", "actual").kinds) == (0, {})


PIECES = [
    *"[]{}<>/=:,#;&*!?|'\"\\ \t\n\n\r.-@%a1é",
    "<<",
    "---",
    "resource",
    "null",
    "<a>",
    "</a>",
    "\\u",
    "0x",
    "\ufeff",
    "Match ",
]


@pytest.mark.slow
@pytest.mark.parametrize("name", [*FormatName.__args__, "infra", "defaults"])
def test_a_parser_raises_only_its_own_error(name):
    parsers = {
        "infra": lambda text: infra.parse('resource a "b" {' + text),
        "defaults": lambda t: parse_defaults(t, TRAITS["attributes"]),
    }
    parse, rng, parsed = parsers.get(name) or format_named(name).parse, random.Random(name), 0
    inputs = [rng.randbytes(12) for _ in range(500)] + [b"", b"}", b"1", b"<a/>"]
    inputs += ["".join(rng.choices(PIECES, k=rng.randrange(12))).encode() for _ in range(4000)]
    for text in filter(lambda text: text is not None, map(file_text, inputs)):
        try:
            parse(text.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace"))
            parsed += 1
        except ParseError:
            pass
    assert parsed


def test_explain_gives_values_places_rules_and_reasons(reference):
    rules = '[[target.t.rule]]\nmatch = "machine.**"\nseverity = "critical"\ncompare = "number"\n'
    files = 'record = "record.infra"\nactual = "actual"\ndefaults = "defaults.txt"\nignore = ["dns_record"]\n'
    write({"driftline.toml": f"[target.t]\n{files}{rules}", "actual/machine/collector/count": "5.0"})
    (found,) = ask("explain", "machine.collector.count").json
    assert (found["actual"]["raw"], found["actual"]["normalised"]) == ("5.0", "5")
    assert (found["record"]["file"].endswith("record.infra"), found["record"]["line"]) == (True, 2)
    assert found["rules"] == [
        {"match": "machine.**", "origin": "config", "sets": {"severity": "critical", "compare": "number"}}
    ]
    assert "critical: set by the last rule that matches, machine.**" in found["why"]
    assert "defaults.txt:2: applies" in run("explain", "queue.reading.encryption").out
    assert "both sides are the same" in run("explain", "machine.verifier.size").out
    assert "it is ignored" in run("explain", "dns_record.collector.internal").out
    assert run("explain", "machine.nothing").code == 2


def test_explain_finds_a_fields_line_in_a_golden_file():
    text = "# Port 1\nPort 22\nPermitRootLogin {}\n"
    write({"golden/sshd_config": text.format("no"), "actual/sshd_config": text.format("no")})
    (found,) = ask("explain", "sshd_config:Port", *TREES).json
    assert (found["kind"], found["record"]["raw"], found["record"]["line"]) == (None, "22", 2)


@pytest.mark.parametrize(
    ("name", "record", "actual"),
    [
        ("a.env", "export A=1\n", "A=1\n"),
        ("a.yaml", "#cloud-config\na: 1\n", "a: 1\n"),
        ("run", "#!/bin/sh\n", "#!/bin/sh\r\n"),
    ],
)
def test_a_meaning_outside_the_fields_is_not_lost(name, record, actual):
    write({f"golden/{name}": record, f"actual/{name}": actual})
    assert ask("check", *TREES).findings[f"{name}:@content"]["severity"] == "warning"


def test_ignoring_everything_gets_a_warning(reference):
    assert (
        "all that is there is ignored"
        in run("check", "--record", "record.infra", "--actual", "actual", "--ignore", "**").err
    )
