"""The ways in which inotify and watchdog fail. Moves, swaps and links are with the daemon's own tests."""

import mmap
import os
import signal
from pathlib import Path

import pytest

from driftline.collector.tree.inotify import InotifyWatcher
from tests.support.commands import ask, spawn, sql
from tests.support.faults import PLAIN, assert_sound, estate, in_namespace, repeating, size, usage
from tests.support.files import write
from tests.support.waiting import wait_for


@pytest.mark.slow
def test_a_burst_that_overflows_the_kernels_queue(watch):
    files = estate(size(400, 20_000), 5)
    daemon = watch(*PLAIN, "--rescan-every", "1h", ready=False)
    daemon.wait(lambda: "scanned" in daemon.log, timeout=120)
    daemon.wait_until_ready()
    queue = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    daemon.process.send_signal(signal.SIGSTOP)  # So that it overflows on a machine of any speed.
    for number in range(max(size(0, 100_000), queue + len(files))):
        files[number % len(files)].write_text("1")
        if number == queue + 1000:
            daemon.process.send_signal(signal.SIGCONT)
    daemon.wait(lambda: daemon.metric("drift_items") == len(files), timeout=300)
    daemon.wait(lambda: daemon.metric("scan_duration_seconds_count") > 1, timeout=300)
    files[-1].write_text("0")
    daemon.wait(lambda: daemon.metric("drift_items") == len(files) - 1, timeout=60)
    print(f"peak {usage(daemon, 'VmHWM')} kB")
    assert (usage(daemon, "VmHWM") < 600_000, daemon.metric("drift_opened_total")) == (True, len(files))
    assert_sound()


def test_a_file_rewritten_without_pause_starves_no_other(watch):
    hot, *others = estate(size(6, 200))
    daemon, values = watch(*PLAIN), iter(range(1, 10**9))
    with open(hot, "wb", buffering=0) as file, repeating(lambda: os.pwrite(file.fileno(), b"%d" % next(values), 0)):
        for number, other in enumerate(others, 2):
            other.write_text("1")
            daemon.wait(lambda: daemon.metric("drift_items") == number)  # noqa: B023
    assert_sound()
    print(
        sql(
            "SELECT median(detection_delay_seconds) AS median, max(detection_delay_seconds) AS worst FROM drift_episodes"
        )
    )


def test_reads_raise_no_events_and_a_chmod_does():
    files, hints = estate(50), []
    watch = InotifyWatcher("actual", hints.append, ())
    for file in files:
        file.read_text()
    files[0].chmod(0o600)
    wait_for(lambda: hints)
    watch.stop()
    assert {notice.path for notice in hints} == {("vm", "r0", "a0")}


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_watch_whose_thread_died_is_in_doubt():
    files = estate(1)
    watch = InotifyWatcher("actual", lambda path: 1 / 0, ())
    assert not watch.in_doubt()
    files[0].write_text("1")
    wait_for(watch.in_doubt)
    watch.stop()


def test_a_move_out_of_the_tree_holds_later_events_only_for_a_moment():
    estate(1)
    watch = InotifyWatcher("actual", lambda path: None, ())
    delays = {emitter._inotify._move_event_grouper._queue.delay for emitter in watch._observer.emitters}
    watch.stop()
    assert delays == {0.01}


def test_files_in_a_new_folder_are_found_while_still_open(watch):
    estate(1)
    daemon = watch(*PLAIN, "--rescan-every", "1h")
    write({f"actual/new/r{n // 50}/a{n}": "1" for n in range(500)})
    with open("actual/new/r0/open", "w") as file:
        print(1, file=file, flush=True)
        daemon.wait(lambda: daemon.metric("drift_items") == 501)
    assert_sound()


def test_a_write_through_a_memory_map_is_found_by_the_reread(watch):
    (path,) = estate(1)
    write(
        {
            "driftline.toml": '[target.t]\nrecord = "record.infra"\nactual = "actual"\nrescan_every = "200ms"\nreread_every = "1s"'
        }
    )
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 1) as memory:
        memory[:] = b"0"  # Only the first write to a page changes the file's times.
        daemon = watch()
        memory[:] = b"1"
        daemon.expect(["vm.r0.a0"])
    assert daemon.metric("missed_changes_total") == 1


@pytest.mark.parametrize("when", ["at start", "later"])
def test_at_the_watch_limit_it_says_so_and_falls_back_to_rescans(watch, when):
    files = estate(30 if when == "at start" else 1)
    daemon = watch(
        *PLAIN, "--rescan-every", "500ms", prefix=in_namespace("echo 10 > /proc/sys/user/max_inotify_watches")
    )
    if when == "later":
        assert daemon.metric("watcher_up") == 1
        write(dict.fromkeys(files := [Path(f"actual/vm/n{n}/a0") for n in range(30)], "0"))
    daemon.wait(lambda: daemon.metric("watcher_up") == 0 and "max_user_watches" in daemon.log)
    files[-1].write_text("9")
    daemon.wait(lambda: "9" in {finding["actual"] for finding in ask("status").findings.values()})
    assert_sound()


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["files", "attributes"])
def test_a_read_that_is_shared_with_a_helper_finds_the_same(layout):
    """Only a process without threads shares, so this one, with its threads, is the control."""
    files = estate(600, 2)
    ask("baseline", "actual", "--layout", layout)
    for number, file in enumerate(files[::7]):
        file.write_text(f"changed\npassword = CANARY{number}\n" if number % 2 else "changed\n")
    for file in files[3::50]:
        file.unlink()
    shared = spawn("scan", "--format", "json")
    with repeating(lambda: None, 0.1):
        alone = ask("check")
    assert len(alone.findings) > 170
    assert {k: (f["actual"], f["diff"]) for k, f in shared.findings.items()} == {
        k: (f["actual"], f["diff"]) for k, f in alone.findings.items()
    }
    assert (shared.target["counts"], "CANARY" in shared.out) == (alone.target["counts"], False)
