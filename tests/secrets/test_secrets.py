"""No secret reaches an output or a stored byte, and its drift is still found."""

import json
import os
import shutil
from pathlib import Path

import pytest

from driftline.collector.secrets.detection import secrets_in
from driftline.collector.secrets.names import is_secret_name
from tests.support.commands import GOLDEN, TREES, ask, run, sql
from tests.support.files import CASES, stored_bytes, write

PLAIN = ["--record", "record.infra", "--actual", "actual"]


def assert_no_leak(*target):
    outputs = [run(command, *target, "--format", form) for command in ("check", "scan") for form in ("json", "table")]
    outputs += [ask("explain", "**", *target), ask("history", "**"), ask("diff", "--from", "1"), ask("report")]
    outputs += [ask("sql", f"FROM {view}") for view in ("changes", "current_state", "drift_episodes")]
    assert [ran.code for ran in outputs] == [1] * 4 + [0] * 7
    assert "CANARY" not in "".join(ran.out + ran.err for ran in outputs)
    assert b"CANARY" not in stored_bytes(".driftline")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "text", "mode"),
    [
        ("shadow", "root:CANARY{}:19000:0:99999:7:::\n", 0o640),
        ("opaque", "CANARY{}\n", 0o600),
        ("closed/notes", "CANARY{}\n", 0o644),
        ("a.ini", "[s]\nhost = CANARY{}\n", 0o600),
        ("a.properties", "CANARY{}\n", 0o600),
        ("a.conf", "CANARYx{}==\n", 0o600),
        ("a.env", "DB_PASSWORD=CANARY{}\n", 0o644),
        ("a.env", "URL=postgres://app:CANARY{}@db/x\n", 0o644),
        ("a.yaml", "db:\n  password: |\n    CANARY{}\n", 0o644),
        ("a.yaml", "env:\n- name: API_TOKEN\n  value: CANARY{}\n", 0o644),
        ("a.yaml", "args: [--password, CANARY{}]\n", 0o644),
        ("a.yaml", "secrets:\n  db: CANARY{}\n", 0o644),
        ("a.yaml", "password:\n  - CANARY{}\n\tbroken", 0o644),
        ("a.yaml", "a: 1 # old password: CANARY{}\n", 0o644),
        ("a.json", '{{"conf": "{{\\"apiKey\\": \\"CANARY{}\\"}}"}}', 0o644),
        ("a.xml", '<c><property name="db.password" value="CANARY{}"/></c>', 0o644),
        ("a.xml", "<c><p><name>secret</name><value>CANARY{}</value></p><p/></c>", 0o644),
        ("a.service", "[Service]\nEnvironment=DB_PASSWORD=CANARY{}\n", 0o644),
        ("passwd", "root:CANARY{}:0:0::/:/bin/sh\n", 0o644),
        ("run.sh", "export TOKEN=CANARY{}\n", 0o755),
        ("run.sh", "curl -H 'Authorization: Bearer CANARY{}xyz' x\n", 0o755),
        ("run.sh", "curl https://me:CANARY{}@example.org\n", 0o755),
        ("rc", "machine x login me password CANARY{}\n", 0o644),
        ("db_password", "CANARY{}\n", 0o644),
        ("tls.pem", "-----BEGIN EC PRIVATE KEY-----\nCANARY{}\n-----END EC PRIVATE KEY-----\n", 0o644),
    ],
)
@pytest.mark.parametrize("record", ["baseline", "golden"])
def test_a_secret_in_a_file(name, text, mode, record):
    write({f"golden/{name}": text.format(1), f"actual/{name}": text.format(1)})  # As git does, golden keeps no 0600.
    Path("actual", name).chmod(mode)
    if "/" in name:
        Path("actual", name).parent.chmod(0o700)
    target = TREES if record == "golden" else []
    run("scan", *TREES) if record == "golden" else run("baseline", "actual")
    write({f"actual/{name}": text.format(2), "actual/new": "so that a comment alone still exits 1"})
    assert any(f["sensitive"] and f["resource"] == name for f in ask("scan", *target).findings.values())
    assert_no_leak(*target)


def test_a_line_diff_hides_only_the_secret_lines():
    write({"golden/run": "a=1\npassword=CANARY1\n", "actual/run": "a=2\npassword=CANARY2\n"})
    diff = ask("check", *TREES).findings["run:@content"]["diff"]
    assert diff.endswith("-a=1\n-password=(sensitive)\n+a=2\n+password=(sensitive)")


def test_secret_attributes_by_name_by_look_and_by_rule():
    record = 'password = CANARY1  dsn = "x://u:CANARY@h"  pin = CANARY3  same_token = CANARY4'
    config = (
        '[target.t]\nrecord = "record.infra"\nactual = "actual"\n[[target.t.rule]]\nmatch = "**.pin"\nsensitive = true'
    )
    write({"record.infra": f'resource db "main" {{ {record} }}', "driftline.toml": config})
    write({"password": "CANARY2", "dsn": "CANARY-plain", "pin": "CANARY5", "same_token": "CANARY4\n"}, "actual/db/main")
    assert ask("scan").values == {f"db.main.{name}": ("(sensitive)",) * 2 for name in ("password", "dsn", "pin")}
    assert_no_leak()


@pytest.mark.slow
def test_once_sensitive_always_sensitive():
    write({"golden/a.ini": "[s]\nx = CANARY1\n", "actual/a.ini": "[s]\nx = CANARY1\n"})
    Path("actual/a.ini").chmod(0o600)
    assert set(ask("scan", *TREES).kinds) == {"a.ini:@mode"}
    Path("actual/a.ini").chmod(0o644)
    assert ask("scan").kinds == {}
    write({"actual/a.ini": "[s]\nx = CANARY2\n"})
    assert_no_leak()


@pytest.mark.slow
def test_a_file_that_is_closed_after_it_was_seen_is_removed_from_the_history():
    write({"actual/a.ini": "[s]\nx = CANARY1\n", "actual/notes": "CANARY1\n"})
    run("baseline", "actual")
    write({"actual/a.ini": "[s]\nx = CANARY2\n", "actual/notes": "CANARY2\n"})
    before = ask("scan")
    assert "CANARY2" in before.out
    for name in ("a.ini", "notes"):
        Path("actual", name).chmod(0o600)
    after = ask("scan")
    assert after.findings["a.ini:s.x"]["born_at"] == before.findings["a.ini:s.x"]["born_at"]
    assert_no_leak()


@pytest.mark.slow
def test_a_rule_added_later_seals_the_history_and_raises_no_drift():
    config = '[target.t]\nrecord = "record.infra"\nactual = "actual"\n'
    write({"record.infra": 'resource a "b" { pin = CANARY1  x = CANARY2 }', "driftline.toml": config})
    write({"pin": "CANARY1", "x": "CANARY3"}, "actual/a/b")
    run("scan")
    write({"driftline.toml": config + '[[target.t.rule]]\nmatch = "a.**"\nsensitive = true'})
    assert set(ask("scan").kinds) == {"a.b.x"}
    assert len(sql("FROM drift_episodes")) == len(sql("FROM record_versions")) == 1
    assert len(sql("FROM changes")) == 2
    assert_no_leak()


def test_a_rule_can_overrule_a_guess():
    config = (
        '[target.t]\nrecord = "record.infra"\nactual = "actual"\n[[target.t.rule]]\nmatch = "**"\nsensitive = false'
    )
    write({"record.infra": 'resource a "b" { ssh_key = one }', "actual/a/b/ssh_key": "two", "driftline.toml": config})
    assert ask("check").values == {"a.b.ssh_key": ("one", "two")}


def test_a_lost_key_is_refused_rather_than_reported_as_drift():
    write({"actual/token": "x"})
    run("baseline", "actual")
    Path(".driftline/digest.key").unlink()
    for command in ("scan", "check"):
        ran = run(command)
        assert (ran.code, "digest.key" in ran.err) == (2, True)


def test_names():
    secret = "password DB_PASSWORD dbPassword api_key apiKey SECRET_KEY_BASE token client-secret rootpw PrivateKey psk"
    plain = "PasswordAuthentication PASS_MAX_DAYS password_file public_key HostKey token_ttl passive keyboard bypass"
    assert list(filter(is_secret_name, f"{secret} {plain}".split())) == secret.split()


@pytest.mark.slow
def test_a_format_rule_hides_the_password_column_of_any_file():
    rule = '[[target.t.rule]]\nmatch = "users"\nformat = "passwd"'
    write({"driftline.toml": f'[target.t]\nactual = "etc"\n{rule}', "etc/users": "bob:CANARY1:7:7::/:/bin/sh\n"})
    run("baseline")
    write({"etc/users": "bob:CANARY2:7:7::/:/bin/sh\n"})
    assert ask("scan").values == {"users:bob.password": ("(sensitive)", "(sensitive)")}
    assert_no_leak()


WORLD_READABLE = {case["path"]: case["text"] for case in json.loads((CASES / "files/secrets.json").read_text())} | {
    "more/curl": "curl -fsS -u deploy:@S@ https://h/\n",
    "more/ldap": "ldapsearch -x -D cn=admin -w @S@ uid=a\n",
    "more/docker": "docker login -u a -p @S@ r.test\n",
    "more/chpasswd": "echo 'bob:@S@' | chpasswd\n",
    "more/ipmi": "ipmitool -H h -U a -P @S@ power on\n",
    "more/snmpv3": "createUser a SHA @S@ AES @S@2\n",
    "more/com2sec": "com2sec local default @S@\n",
    "more/cisco": "enable secret 5 @S@\nusername a password 7 @S@\n",
    "more/role.sql": "ALTER ROLE a WITH PASSWORD '@S@';\n",
    "more/bind": 'key "k" {\n  secret "@S@";\n};\n',
    "more/Dockerfile": "ENV API_TOKEN @S@\n",
    "more/main.tf": 'provider "a" {\n  client_secret = "@S@"\n}\n',
    "more/tomcat.xml": '<users>\n<user name="a" password="@S@"/>\n</users>\n',
    "more/maven": "<server><password>@S@</password></server>\n",
    "more/a.toml": '[db]\nlogin = {user = "a", password = "@S@"}\n',
    "more/many.yaml": "kind: ConfigMap\n---\nkind: Secret\ndata:\n  conn: @S@\n",
    "more/alias.yaml": "first: &p @S@\ndb:\n  password: *p\n",
    "more/crlf.ini": "\ufeff[a]\r\nhost = h\r\npassword = @S@\r\n",
    "more/nslcd.conf": "bindpw Horse battery @S@ staple\n",
    "more/redis.conf": "requirepass @S@\nuser a on >@S@2 ~*\n",
    "more/upload": "send 9fK2xQ7mZp4Lr8Tv1Wn6Yb3Hd@S@\n",
    "more/random.yaml": "license: 9fK2xQ7mZp4Lr8Tv1Wn6Yb3Hd@S@\n",
}


@pytest.mark.slow
@pytest.mark.parametrize("secret", ["CANARY{}", "CANARYx7Kq{}pZ"])
def test_no_secret_in_a_world_readable_file_is_shown_or_stored(secret):
    write({path: text.replace("@S@", secret.format(1)) for path, text in WORLD_READABLE.items()}, "actual")
    run("baseline", "actual")
    write({path: text.replace("@S@", secret.format(2)) for path, text in WORLD_READABLE.items()}, "actual")
    findings = ask("scan").findings.values()
    assert {finding["resource"] for finding in findings} == set(WORLD_READABLE)
    assert [finding["key"] for finding in findings if "CANARY" in str(finding)] == []
    assert_no_leak()


@pytest.mark.parametrize(
    "text",
    [
        "# Change to yes to enable challenge-response passwords (beware issues with\n",
        "proxy_pass http://127.0.0.1:8000;\nfastcgi_pass unix:/run/php.sock;\n",
        '{"maxKeys": 1000, "max_tokens": 4096}\n',
        "passwd:         files systemd\n",
        "password   [success=1 default=ignore] pam_unix.so obscure\npassword requisite pam_deny.so\n",
        "Enter the password below, and keep your key safe.\n",
        'DB_PASSWORD="$(cat /run/secrets/db)"\nssl_certificate_key /etc/ssl/private/a.key;\n',
        "image: app@sha256:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08\n",
        "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIO9fK2xQ7mZp4Lr8Tv1Wn6Yb3HdJs5Gc0Ae2Uo7Ni4Pk al@h\n",
        "mysql -P 3306 -p < dump.sql\nmkdir -p /srv/app\n",
        "url = http://h:8080/a@b\n",
    ],
)
def test_what_is_no_secret(text):
    assert [text[start:end] for start, end in secrets_in(text)] == []


def test_a_late_rule_seals_a_file_that_is_gone():
    write({"golden/kept": "x", "actual/kept": "x", "golden/notes": "x\n", "golden/a.ini": "[s]\npin = x\n"})
    write({"actual/notes": "CANARY\n", "actual/a.ini": "[s]\npin = CANARY\n", "driftline.toml": GOLDEN})
    run("scan")
    for path in ("actual/notes", "golden/notes", "actual/a.ini", "golden/a.ini"):
        os.unlink(path)
    run("scan")
    assert b"CANARY" in stored_bytes(".driftline")
    write({"driftline.toml": f'{GOLDEN}[[target.t.rule]]\nmatch = ["notes", "a.ini:s.pin"]\nsensitive = true\n'})
    assert (run("scan").code, b"CANARY" in stored_bytes(".driftline")) == (0, False)


def test_a_late_rule_seals_an_attribute_baseline_and_attributes_that_are_gone():
    config = '[target.t]\nactual = "actual"\nlayout = "attributes"\n'
    write({"actual/vm/web/pin": "CANARY", "actual/vm/old/pin": "CANARY-old", "driftline.toml": config})
    run("baseline")
    shutil.rmtree("actual/vm/old")
    run("baseline")
    write({"driftline.toml": f'{config}[[target.t.rule]]\nmatch = "**.pin"\nsensitive = true\n'})
    assert (run("scan").code, b"CANARY" in stored_bytes(".driftline"), run("scan").code) == (0, False, 0)
    write({"actual/vm/web/pin": "other"})
    assert run("scan").code == 1


@pytest.mark.parametrize(
    ("broken", "is_shown"),
    [
        ("pin = CANARY\nport = 1\nstray line\n", True),
        ("pin CANARY\nport = 1\n", False),
        ("pin = a\nCANARY too\nport = 1\n", False),
    ],
)
def test_a_broken_line_is_shown_only_if_it_lies_clear_of_the_secrets(broken, is_shown):
    write({"golden/a.cnf": "pin = CANARY\nport = 1\n", "actual/a.cnf": "pin = CANARY\nport = 2\n"})
    write({"driftline.toml": f'{GOLDEN}[[target.t.rule]]\nmatch = "a.cnf:pin"\nsensitive = true\n'})
    run("scan")
    write({"actual/a.cnf": broken})
    ran = ask("scan")
    assert (ran.findings["a.cnf:@content"]["diff"] is not None) == is_shown
    assert b"CANARY" not in ran.out.encode() + stored_bytes(".driftline")
