"""`apply` restores what it offers to restore, whole, or says that it did not."""

import errno
import json
import os
import stat
import subprocess
from hashlib import sha256
from pathlib import Path

import pytest

from driftline.reconcile.tree import Tree
from tests.support.commands import TREES, ask, run
from tests.support.files import write
from tests.support.programs import program

ACCOUNTS = {"passwd": "root:x:0:0::/:/bin/sh\n", "group": "root:x:0:\n", "shadow": "root:*:1::::::\n"}
WITH_BOB = {name: text + text.replace("root", "bob") for name, text in ACCOUNTS.items()}


def contents(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", ["ld.so.cache", "sudoers"])
@pytest.mark.parametrize("deleted", [False, True])
def test_what_only_a_digest_is_kept_of_is_not_closable_and_fails_an_apply(etc, name, deleted):
    run("baseline", "etc")
    (etc / name).unlink() if deleted else (etc / name).write_bytes(b"other\n")
    ran = ask("scan")
    ((key, finding),) = ran.findings.items()
    assert (finding["in_scope"], finding["action"], ran.target["counts"]["in_scope"]) == (
        False,
        "adopt, or undo by hand",
        0,
    )
    assert "only a digest" in run("explain", key).out
    for command in (["plan"], ["apply", "--yes"]):
        ran = ask(*command)
        assert (ran.code, ran.target["left_alone"][0]["blocked"], "digest" in ran.held[key]) == (1, True, True)


def test_the_fields_beside_a_changed_secret_are_restored_and_the_secret_stays():
    write({"etc/app.ini": "[db]\nhost = a\npassword = CANARY-old\n"})
    run("baseline", "etc")
    write({"etc/app.ini": "[db]\nhost = b\npassword = CANARY-new\n"})
    assert {key: found["in_scope"] for key, found in ask("check").findings.items()} == {
        "app.ini:db.host": True,
        "app.ini:db.password": False,
    }
    ran = ask("apply", "--yes")
    assert (ran.code, list(ran.held)) == (1, ["app.ini:db.password"])
    assert Path("etc/app.ini").read_text() == "[db]\nhost = a\npassword = CANARY-new\n"


def test_half_an_account_is_not_restored():
    write(ACCOUNTS, "etc")
    run("baseline", "etc")
    write(WITH_BOB, "etc")
    assert ask("check").target["counts"]["in_scope"] == 0
    ran = ask("apply", "--yes")
    assert (ran.code, contents("etc")) == (1, WITH_BOB)
    assert "belongs with shadow" in ran.held["passwd:bob"]

    write({"shadow": ACCOUNTS["shadow"]}, "etc")
    assert all(finding["in_scope"] for finding in ask("scan").findings.values())
    assert (run("apply", "--yes").code, contents("etc")) == (0, ACCOUNTS)


@pytest.mark.parametrize(
    ("certificate", "key"),
    [("tls/web.crt", "tls/web.key"), ("ssl/certs/web.pem", "ssl/private/web.key"), ("live/fullchain.pem", "live/privkey.pem"),
     ("web.pem", "web-key.pem"), ("ssh/ssh_host_rsa_key.pub", "ssh/ssh_host_rsa_key")],
)  # fmt: skip
def test_a_certificate_is_not_restored_without_its_key(certificate, key):
    def pair(age):
        return {certificate: f"{age}\n", key: f"-----BEGIN PRIVATE KEY-----\n{age}\n", "other/ca.crt": f"{age}\n"}

    write(pair("old"), "etc")
    run("baseline", "etc")
    write(pair("new"), "etc")
    assert (run("apply", "--yes").code, contents("etc")) == (1, pair("new") | {"other/ca.crt": "old\n"})
    run("apply", "--yes", "--force")
    assert contents("etc")[certificate] == "old\n"


def test_a_set_is_written_whole_or_not_at_all(monkeypatch):
    write(ACCOUNTS, "golden")
    write(WITH_BOB, "actual")
    assert (run("apply", "--yes", "passwd", *TREES).code, contents("actual")) == (1, WITH_BOB)

    def put(tree, path, before, after, put=Tree.put):
        if path == ("shadow",):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        put(tree, path, before, after)

    with monkeypatch.context() as patch:
        patch.setattr(Tree, "put", put)
        assert (run("apply", "--yes").code, contents("actual")) == (2, WITH_BOB)
    assert (run("apply", "--yes").code, contents("actual")) == (0, ACCOUNTS)


@pytest.mark.parametrize(
    ("name", "present", "declared", "written"),
    [
        ("a.json", '{"tls": "on"}', "false", '{"tls": false}'),
        ("a.json", '{"tls": true}', '"strict"', '{"tls": "strict"}'),
        ("a.json", '{"tls": 1}', '"12"', '{"tls": "12"}'),
        ("a.toml", 'tls = "on"\n', "3", "tls = 3\n"),
        ("a.yaml", 'tls: "on"\n', "false", "tls: false\n"),
    ],
)
def test_a_declared_field_is_written_with_the_records_type(name, present, declared, written):
    write({"files.yaml": f"{name}: {{fields: {{tls: {declared}}}}}", f"etc/{name}": present})
    assert run("apply", "--yes", "--record", "files.yaml", "--actual", "etc").code == 0
    assert Path("etc", name).read_text() == written


@pytest.mark.parametrize(
    "value", ["costs $5 `touch ran`", "it's", 'say "hi"; touch ran', "~ # x", "a\\b", "$(touch ran)"]
)
@pytest.mark.parametrize("present", ["NOTE=x\n", 'NOTE="x"\n', "NOTE='x'\n", ""])
def test_the_shell_reads_a_written_value_as_the_record_has_it(value, present):
    write(
        {"files.json": json.dumps({"default/app": {"fields": {"NOTE": value}}}), "etc/default/app": "A=1\n" + present}
    )
    assert run("apply", "--yes", "--record", "files.json", "--actual", "etc").code == 0
    read = subprocess.run(
        [program("dash"), "-c", '. etc/default/app; printf %s "$NOTE"'], capture_output=True, text=True
    )
    assert (read.stdout, os.path.exists("ran")) == (value, False)


def test_small_files_that_are_held_for_an_apply_cost_no_memory_mappings():
    def mappings():
        return len(Path("/proc/self/maps").read_text().splitlines())

    write({str(number): "x" for number in range(500)}, "actual")
    before = mappings()
    held = [Tree("actual").read((str(number),)) for number in range(500)]
    assert ({entry.data for entry in held}, mappings() - before < 50) == ({b"x"}, True)


def test_a_socket_is_not_replaced_to_restore_its_mode():
    write({"etc/a": "1"})
    os.mknod("etc/service.sock", stat.S_IFSOCK | 0o600)
    run("baseline", "etc")
    os.chmod("etc/service.sock", 0o666)
    assert ask("check").findings["service.sock:@mode"]["in_scope"] is False
    assert (run("apply", "--yes").code, Path("etc/service.sock").is_socket()) == (1, True)


def test_a_pending_checksum_is_not_offered_to_apply():
    write({"etc/a": "1", "files.yaml": f"a: {{sha256: {sha256(b'1').hexdigest()}}}"})
    run("scan", "--record", "files.yaml", "--actual", "etc")
    write({"files.yaml": f"a: {{sha256: {sha256(b'2').hexdigest()}}}"})
    finding = ask("scan").findings["a:@content"]
    assert (finding["kind"], finding["action"], run("apply", "--yes").code) == ("pending", "deploy by hand", 1)
