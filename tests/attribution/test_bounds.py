"""Each table of attribution has a bound, and past it a writer is unknown."""

import os
import subprocess
import time
from pathlib import Path

import pytest

from driftline.collector.attribution import marked_tree, processes
from driftline.collector.attribution.fanotify import Fanotify
from driftline.collector.attribution.known_process import Window
from driftline.collector.attribution.marked_tree import MarkedTree
from driftline.collector.attribution.messages import Process, Write
from driftline.collector.attribution.unread_writes import MAX_WRITERS_OF_A_PATH, UnreadWrites
from tests.support.attribution import needs_root


def write_by(number):
    process = Process(number, str(number), "sed", "/usr/bin/sed", (), 0, None, None, False, False)
    return Write(b"a", True, number, (process,))


def test_the_writers_of_a_path_past_the_bound_become_one_unknown_writer():
    unread = UnreadWrites()
    last = 3 * MAX_WRITERS_OF_A_PATH
    for number in range(last + 1):
        unread.add(write_by(number))
    assert unread.count == len(unread.at(("a",))) == MAX_WRITERS_OF_A_PATH
    assert [write.lineage for write in unread.at(("a",))].count(()) == 1

    unread.forget([("a",)], before=last)
    assert list(unread.at(("a",))) == [write_by(last)]
    assert unread.count == 1


@pytest.fixture
def table():
    table = processes.Processes()
    yield table
    table.close()


def window_since(since):
    now = time.monotonic_ns()
    return Window(since, now, now)


def run_processes(count):
    subprocess.run(["sh", "-c", f"for n in $(seq {count}); do (:); done"], check=True)


@needs_root
def test_exited_processes_past_the_bound_are_forgotten(table, monkeypatch):
    monkeypatch.setattr(processes, "MAX_EXITED", 20)
    since = time.monotonic_ns()
    with subprocess.Popen(["true"]) as first:
        pass
    run_processes(500)
    table.catch_up()
    assert len(table) < 250
    assert table.lineage(first.pid, window_since(since)) == ()


@needs_root
def test_when_the_table_of_processes_overflows_the_writers_of_that_moment_are_unknown(table, monkeypatch):
    monkeypatch.setattr(processes, "MAX_KNOWN", 100)
    since = time.monotonic_ns()
    run_processes(300)
    table.catch_up()
    assert len(table) <= 101
    assert table.lineage(os.getpid(), window_since(since)) == ()
    assert table.lineage(os.getpid(), window_since(time.monotonic_ns()))[0].pid == os.getpid()


@pytest.fixture
def group():
    group = Fanotify()
    yield group
    group.close()


@needs_root
def test_folders_past_the_bound_are_not_marked_and_their_mover_gets_no_credit(group, monkeypatch):
    monkeypatch.setattr(marked_tree, "MAX_FOLDERS", 5)
    for number in range(10):
        os.makedirs(f"etc/many/{number}")
    tree = MarkedTree(group, os.fsencode(os.path.abspath("etc")), (), None)
    os.rename("etc/many", "etc/moved")
    Path("etc/file").touch()
    writes = tree.writes_in(group.read())
    assert len(tree) == 5
    assert {write.path: write.pid for write in writes} == {b"many": None, b"moved": None, b"file": os.getpid()}


@needs_root
def test_folders_that_were_moved_out_with_their_parent_are_forgotten(group):
    os.mkdir("etc")
    tree = MarkedTree(group, os.fsencode(os.path.abspath("etc")), (), None)
    for release in range(30):
        os.makedirs("etc/release/a/b/c")
        tree.writes_in(group.read())
        os.rename("etc/release", f"old-{release}")
        tree.writes_in(group.read())
    assert len(tree) < 15
