"""ACLs, capabilities, xattrs and flags, as setfacl, setcap and chattr make them and as their getters read them."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support.commands import TREES, ask, run
from tests.support.files import stored_bytes, write
from tests.support.programs import program

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root may set capabilities and flags")

DECLARED = ["--record", "files.yaml", "--actual", "etc"]
CHANGES = [
    ("setfacl -m u:daemon:r etc/shadow", "shadow:@acl", "user:daemon:r--,group::r--"),
    ("setfacl -m g:4242:r etc/hosts", "hosts:@acl", "group::r--,group:4242:r--"),
    ("setfacl -m u:daemon:rx etc/app", "app:@acl", "user:daemon:r-x,group::r-x"),
    ("setfacl -dm o::- etc/app", "app:@acl", "default:user::rwx,default:group::r-x,default:other::---"),
    ("setfacl -m u:daemon:r etc/pipe", "pipe:@acl", "user:daemon:r--,group::r--"),
    ("setcap cap_bpf,cap_net_raw+ep etc/hosts", "hosts:@capabilities", "cap_net_raw,cap_bpf=ep"),
    ("setcap cap_chown=i etc/hosts", "hosts:@capabilities", "cap_chown=i"),
    ("setfattr -n user.origin -v 0x6100ff25 etc/hosts", "hosts:@xattrs", "user.origin=a%00%FF%25"),
    ("chattr +i etc/hosts", "hosts:@flags", "immutable"),
    ("chattr +a etc/app", "app:@flags", "append_only"),
]


def do(*commands):
    for command in commands:
        name, *arguments = command.split()
        subprocess.run([program(name), *arguments], check=True)


def as_the_getters_see_it():
    paths = sorted(str(path) for path in Path("etc").rglob("*") if not path.is_symlink())
    getters = (["getfacl"], ["getcap"], ["getfattr", "-d", "-m", "-"], ["lsattr", "-d"])
    return [subprocess.run([program(name), *flags, *paths], capture_output=True).stdout for name, *flags in getters]


@pytest.fixture(autouse=True)
def tree(etc):
    os.mkfifo("etc/pipe")
    yield
    subprocess.run([program("chattr"), "-R", "-ia", etc], capture_output=True)


@pytest.mark.slow
@pytest.mark.parametrize(("command", "key", "text"), CHANGES)
def test_what_was_added_is_found_taken_away_and_put_back_by_undo(command, key, text):
    run("baseline", "etc")
    before = as_the_getters_see_it()
    do(command)
    changed = as_the_getters_see_it()
    assert (ask("check").values, ask("check").code) == ({key: ("none", text)}, 1)
    assert (run("apply", "--yes").code, as_the_getters_see_it(), run("check").code) == (0, before, 0)
    assert (run("apply", "--undo", "--yes").code, as_the_getters_see_it()) == (0, changed)


@pytest.mark.parametrize("command", [command for command, _, _ in CHANGES])
def test_what_the_baseline_has_is_restored_with_a_file_that_was_lost_or_edited(command):
    do(command)
    run("baseline", "etc")
    before = as_the_getters_see_it()
    do("chattr -ia etc/hosts etc/app", "setfacl -b etc/shadow", "rm -r etc/app etc/pipe")
    write({"etc/hosts": "10.0.0.1 other\n"})
    assert (run("apply", "--yes").code, as_the_getters_see_it(), run("check").code) == (0, before, 0)


def test_the_daemon_sees_them_on_files_and_on_folders(watch):
    run("baseline", "etc")
    daemon = watch("--rescan-every", "1s")
    do("setfacl -m u:daemon:r etc/shadow etc/app etc", "chattr +i etc/hosts etc/ssh")
    daemon.expect({"shadow:@acl", "app:@acl", ".:@acl", "hosts:@flags", "ssh:@flags"})
    do("setfacl -b etc/shadow etc/app etc", "chattr -i etc/hosts etc/ssh")
    daemon.expect(set())


def test_to_take_an_acl_away_does_not_hand_its_mask_to_the_group():
    run("baseline", "etc")
    do("setfacl -m u:daemon:rw etc/shadow")
    run("apply", "--yes", "shadow:@acl")
    assert (os.stat("etc/shadow").st_mode & 0o777, run("check").code) == (0o640, 0)


def test_declarations_compare_only_what_they_name_in_any_spelling():
    write({"files.yaml": """
hosts: {acl: [u:1:rw], capabilities: CAP_NET_RAW+pe, xattrs: {user.note: two words}, flags: i}
motd: {acl: none}
passwd: {mode: "0644"}
"""})  # fmt: skip
    do("setfacl -m u:daemon:r etc/motd etc/passwd")
    assert set(ask("check", *DECLARED).findings) == {
        "hosts:@acl", "hosts:@capabilities", "hosts:@xattrs", "hosts:@flags", "motd:@acl"
    }  # fmt: skip
    assert (run("apply", "--yes", *DECLARED).code, run("check").code) == (0, 0)
    acls, capabilities, xattrs, _ = as_the_getters_see_it()
    assert (acls.count(b"user:daemon:"), capabilities) == (2, b"etc/hosts cap_net_raw=ep\n")
    assert b"user:daemon:rw-\n" in acls
    assert b'user.note="two words"' in xattrs

    do("chattr -i etc/hosts", "setfacl -m g:daemon:r etc/hosts")
    assert (run("adopt", "hosts").code, run("check").code) == (0, 0)


@pytest.mark.parametrize(
    ("declared", "cause"),
    [
        ("acl: alice", "no entry of an ACL"),
        ("capabilities: cap_net_row=ep", "cap_net_raw"),
        ("flags: imutable", "immutable"),
        ("xattrs: a=b", "namespace"),
    ],
)
def test_a_bad_declaration_names_its_cause(declared, cause):
    write({"files.yaml": f"hosts:\n  {declared}\n"})
    ran = run("check", *DECLARED)
    assert (ran.code, "files.yaml:2" in ran.err, cause in ran.err) == (2, True, True), ran.err


def test_an_older_baseline_gives_one_note_and_no_findings():
    run("baseline", "etc")
    file = Path(".driftline/baselines/default.json")
    file.write_text(
        json.dumps({name: part for name, part in json.loads(file.read_text()).items() if name != "extended"})
    )
    do("setfacl -m u:daemon:r etc/hosts")
    write({"etc/motd": "other\n"})
    run("adopt", "motd")
    ran = ask("scan")
    assert (ran.code, ran.findings, ["driftline baseline" in note for note in ran.target["notes"]]) == (0, {}, [True])
    run("baseline")
    do("setfacl -b etc/hosts")
    assert (set(ask("scan").findings), ask("status").target["notes"]) == ({"hosts:@acl"}, [])


def test_a_rewritten_file_does_not_inherit_its_folders_default_acl():
    write({"golden/a.conf": "x = 1\n", "actual/a.conf": "x = 2\n"})
    do("setfacl -dm u:daemon:rwx actual")
    assert (run("apply", "--yes", *TREES).code, os.listxattr("actual/a.conf")) == (0, [])


def test_a_lock_that_the_record_says_nothing_of_is_respected():
    write({"files.yaml": "motd: {content: managed}"})
    do("chattr +i etc/motd")
    ran = ask("apply", "--yes", *DECLARED)
    assert (ran.code, "chattr" in ran.held["motd:@content"]) == (1, True)


@pytest.mark.parametrize("grant", ["setcap cap_setuid=ep etc/ld.so.cache", "chmod u+s etc/ld.so.cache"])
def test_privileges_are_not_given_back_to_other_content(grant):
    do(grant)
    run("baseline", "etc")
    os.unlink("etc/ld.so.cache")
    write({"etc/ld.so.cache": b"\0another program"})
    assert run("apply", "--yes").code == 1
    assert (os.listxattr("etc/ld.so.cache"), os.stat("etc/ld.so.cache").st_mode & 0o7777) == ([], 0o644)


def test_a_secret_in_an_xattr_is_sealed():
    run("baseline", "etc")
    os.setxattr("etc/hosts", "user.xdg.origin.url", b"https://bob:CANARY@example.org/hosts")
    os.setxattr("etc/shadow", "user.note", b"CANARY")
    ran = ask("scan")
    assert set(ran.findings) == {"hosts:@xattrs", "shadow:@xattrs"}
    assert b"CANARY" not in ran.out.encode() + stored_bytes(".driftline")
