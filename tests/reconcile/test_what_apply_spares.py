"""`apply` keeps what it could not bring back, what Driftline runs on, and what someone has acknowledged."""

import os
import socket
import stat
from pathlib import Path

import pytest

from driftline.reconcile.apply.removal import why_irreplaceable
from driftline.system.entries import TreeEntry
from tests.support.attribution import needs_root
from tests.support.commands import TREES, ask, run
from tests.support.files import write


@pytest.mark.parametrize(
    "own",
    [
        "systemd/system/driftline.service.d/override.conf",
        "systemd/system/driftline-attribution.service",
        "systemd/system/multi-user.target.wants/driftline.service",
        "driftline/token",
        "monitoring/driftline.toml",
    ],
)
def test_prune_spares_driftlines_own_setup(own):
    write({"systemd/system/app.service": "[Service]\n"}, "etc")
    run("baseline", "etc")
    write({own: "# Made for Driftline.\n", "systemd/system/app.service.d/stray.conf": "[Service]\n"}, "etc")
    ran = ask("apply", "--yes", "--prune", "--force")
    assert "Driftline's own" in ran.held[own]
    assert Path("etc", own).exists()
    assert not Path("etc/systemd/system/app.service.d").exists()


def make_socket(path):
    with socket.socket(socket.AF_UNIX) as made:
        made.bind(path)


def make_device(path):
    os.mknod(path, stat.S_IFCHR | 0o644, os.makedev(1, 3))


@pytest.mark.parametrize("make", [make_socket, pytest.param(make_device, marks=needs_root)])
@pytest.mark.parametrize("path", ["stray", "folder/stray", "declared"])
def test_what_an_undo_could_not_make_again_is_not_removed(make, path):
    write({"golden/declared": "1\n", "actual/folder/file": "1\n"})
    make(f"actual/{path}")
    before = os.lstat(f"actual/{path}")
    ran = run("apply", "--yes", "--prune", "--force", *TREES)
    assert ran.code == 1
    assert "an undo could not make" in ran.out
    assert os.lstat(f"actual/{path}").st_ino == before.st_ino


def test_a_user_does_not_remove_what_only_root_could_give_back(monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    theirs = TreeEntry("file", 0o644, uid=1001, gid=os.getegid())
    assert "only root" in why_irreplaceable(theirs, force=False)
    assert why_irreplaceable(theirs, force=True) is None
    assert why_irreplaceable(theirs._replace(uid=1000), force=False) is None


#: A file's recorded text, its text with two changes, the key that is acknowledged, and the text that keeps only that.
BESIDE = {
    "sshd_config": ("Port 22\nUsePAM no\n", "# See the incident.\nPort 2222\nUsePAM yes\n", "Port", "# See the incident.\nPort 2222\nUsePAM no\n"),
    "app.yaml": ("a: 1\nb: 1\n", "a: 2\nc: 1\n", "a", "a: 2\nb: 1\n"),
    "app.json": ('{"a": 1, "b": 1}', '{"a": 2, "b": 2}', "b", '{"a": 1, "b": 2}'),
    "app.ini": ("[s]\na = 1\nb = 1\n", "[s]\nb = 2\n", "s.a", "[s]\nb = 1\n"),
}  # fmt: skip


@pytest.mark.parametrize("name", BESIDE)
def test_fields_are_restored_beside_an_acknowledged_one(name):
    recorded, changed, field, expected = BESIDE[name]
    write({name: recorded}, "etc")
    run("baseline", "etc")
    write({name: changed}, "etc")
    run("scan")
    run("ack", f"{name}:{field}", "--reason", "incident")
    assert run("apply", "--yes").code == 0
    assert Path("etc", name).read_text() == expected
    assert {key: found["acknowledged"] for key, found in ask("scan").findings.items()} == {f"{name}:{field}": True}


def test_an_acknowledged_order_is_not_undone_for_a_field():
    write({"etc/sshd_config": "Include a\nUsePAM no\nPort 22\n"})
    run("baseline", "etc")
    write({"etc/sshd_config": (changed := "UsePAM no\nInclude a\nPort 2222\n")})
    run("ack", "sshd_config:@content", "--reason", "incident")
    run("ack", "--clear", "sshd_config:Port")
    assert "would undo" in ask("apply", "--yes").held["sshd_config:Port"]
    assert Path("etc/sshd_config").read_text() == changed
