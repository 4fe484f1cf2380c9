"""A destination that is a folder, with what else may lie in a shared one."""

import os
from pathlib import Path

import pytest

from driftline.exporter.fleet.destination import Unreachable, open_destination


def test_a_listing_skips_what_is_not_an_export():
    root = os.fsdecode(b"lake-\xff")
    lake = open_destination(root)
    lake.write("status/host=a/one.parquet", b"1")
    Path(root, "status/host=a/.two.parquet.tmp").touch()
    Path(root, "status", os.fsdecode(b"stray-\xff")).touch()
    os.symlink("..", f"{root}/status/host=a/loop")
    assert [(file.path, file.size) for file in lake.files("status")] == [("status/host=a/one.parquet", 1)]
    assert lake.hosts_in("status") == ["a"]
    assert lake.files("absent") == []


def test_a_file_is_on_disk_before_it_replaces_the_old_one(monkeypatch):
    lake = open_destination("lake")
    lake.write("status/a", b"old")

    def fail(descriptor):
        assert os.fstat(descriptor).st_size == len(b"longer")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(Unreachable, match="cannot use lake: no space left on device"):
        lake.write("status/a", b"longer")
    assert lake.read("status/a") == b"old"
    assert os.listdir("lake/status") == ["a"]


def test_the_umask_decides_the_modes():
    before = os.umask(0o007)
    try:
        open_destination("lake").write("status/a", b"")
    finally:
        os.umask(before)
    assert os.stat("lake/status").st_mode & 0o777 == 0o770
    assert os.stat("lake/status/a").st_mode & 0o777 == 0o660
