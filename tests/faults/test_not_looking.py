"""Nothing is called clean while it is not being looked at."""

import os
import resource
import shutil
import signal
import socket
import subprocess
import time

import pytest

from tests.support.commands import COMMAND, GOLDEN, TREES, ask, run, sql
from tests.support.files import write
from tests.support.network import http
from tests.support.programs import program

FILES = {"a.conf": "a = 1\n", "b.conf": "b = 1\n", "sub/c.conf": "c = 1\n"}


@pytest.fixture(autouse=True)
def trees():
    write(FILES, "golden")
    write(FILES, "actual")


def later(offset, *arguments):
    """The exit status and the output of a command whose clock is ahead."""
    done = subprocess.run([program("faketime"), "-f", offset, *COMMAND, *arguments], capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_status_says_at_once_that_the_daemon_is_gone_and_is_blind_past_the_stale_limit(watch, how):
    daemon = watch(*TREES)
    assert run("status").err == ""
    daemon.stop(how)
    ran = run("status")
    assert (ran.code, "the daemon is not running" in ran.err) == (0, True)
    assert later("+15m", "status")[0] == 0
    status, said = later("+17m", "status")
    assert (status, "the daemon is not running" in said) == (2, True)


def test_a_target_that_has_gone_over_to_scans_needs_no_daemon(watch):
    watch(*TREES).stop()
    run("scan")
    assert later("+1d", "status")[0] == 0


@pytest.mark.slow
def test_a_stuck_worker_shows_in_status_healthz_and_the_metrics(watch):
    write({"driftline.toml": f'{GOLDEN}stale_after = "2s"\n'})
    daemon = watch()
    os.truncate("actual/a.conf", 1 << 40)  # It takes far longer to hash than any test waits.
    daemon.wait(lambda: http(f"{daemon.url}/healthz")[0] == 503)
    ran = run("status")
    assert (ran.code, "stuck" in ran.err) == (2, True)
    assert (daemon.metric("target_up"), daemon.metric("worker_lag_seconds") > 2) == (0, True)
    os.truncate("actual/a.conf", 0)
    daemon.wait(lambda: http(f"{daemon.url}/healthz")[0] == 200 and daemon.metric("target_up") == 1)


class Namespace:
    """A mount namespace of the test's own, kept alive by a process that waits on a pipe."""

    def __init__(self):
        command = [program("unshare"), "--map-root-user", "--mount", "sh", "-c", "echo; exec cat"]
        self.holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.holder.stdout.readline()
        self.prefix = [
            program("nsenter"),
            f"--target={self.holder.pid}",
            "--user",
            "--mount",
            "--preserve-credentials",
            "--wd",
        ]

    def run(self, *command):
        return subprocess.run([*self.prefix, *command], capture_output=True, text=True)

    def shell(self, script):
        done = self.run("sh", "-ec", script)
        assert done.returncode == 0, done.stderr


@pytest.fixture
def namespace():
    made = Namespace()
    with made.holder:
        yield made


def test_a_mount_that_appears_below_the_root_is_read_and_watched(watch, namespace):
    daemon = watch(*TREES, prefix=namespace.prefix)
    namespace.shell("mount -t tmpfs none actual/sub")
    daemon.wait(lambda: "sub/c.conf" in ask("status").findings)
    namespace.shell("echo new > actual/sub/d")
    daemon.wait(lambda: "sub/d" in ask("status").findings)


@pytest.mark.slow
@pytest.mark.parametrize(("mounted", "scope"), [("actual", "."), ("actual/sub", "sub"), ("golden", ".")])
def test_what_is_unmounted_is_blind_and_is_not_rebuilt(watch, namespace, mounted, scope):
    os.rename(mounted, "disk")
    os.mkdir(mounted)
    write({"driftline.toml": f'{GOLDEN}policy = "correct"\ngrace = "10ms"\n'})
    namespace.shell(f"mount --bind disk {mounted}")
    daemon = watch(prefix=namespace.prefix)

    def blind_spots():
        return {spot["scope"]: spot["reason"] for spot in ask("status").target["blind_spots"]}

    namespace.shell(f"umount -l {mounted}")
    assert "no longer mounted" in daemon.wait(blind_spots)[scope]
    namespace.shell(f"mount --bind disk {mounted}")
    daemon.expect(set())
    daemon.stop()

    namespace.shell(f"umount {mounted}")
    assert namespace.run(*COMMAND, "apply", "--yes", "--prune").returncode == 2
    assert (os.listdir(mounted), sql("FROM drift_episodes")) == ([], [])
    shutil.copytree("disk", mounted, dirs_exist_ok=True)
    assert namespace.run(*COMMAND, "scan").returncode == 0


@pytest.mark.slow
def test_a_database_that_is_deleted_under_the_daemon_is_reported_and_nothing_is_lost(watch):
    daemon = watch(*TREES)
    write({"actual/a.conf": "a = 2\n"})
    (key,) = daemon.wait(lambda: ask("status").findings)
    os.unlink(".driftline/driftline.duckdb")
    daemon.wait(lambda: daemon.metric("store_up") == 0 and run("status").code == 2)
    assert not os.path.exists(".driftline/driftline.duckdb")

    shutil.copy(".driftline/history.duckdb", "restored")
    os.rename("restored", ".driftline/driftline.duckdb")
    write({"actual/a.conf": FILES["a.conf"]})
    daemon.expect(set())
    assert (daemon.metric("store_up"), sql("SELECT key, resolution FROM drift_episodes")) == (
        1,
        [{"key": key, "resolution": "reverted"}],
    )


def test_commands_are_answered_again_after_the_daemon_ran_out_of_descriptors(watch):
    daemon = watch(*TREES)
    limits = resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    for _ in range(2):  # An accept that is already waiting has its descriptor.
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(".driftline/daemon.sock")
    daemon.wait(lambda: "accepting commands failed" in daemon.log)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, limits)
    daemon.expect(set())
    assert run("status").err == ""


def test_one_scan_under_a_clock_that_is_ten_years_ahead_loses_nothing_and_heals():
    write({"driftline.toml": f'keep = "30d"\n{GOLDEN}'})
    for text in ("a = 2\n", "a = 1\n"):
        write({"actual/a.conf": text})
        run("scan")
    write({"actual/b.conf": "b = 2\n"})
    assert later("+3650d", "ack", "b.conf", "--reason", "why", "--for", "1d")[0] == 0
    assert later("+3650d", "scan")[0] == 0
    ran = run("status")
    assert (ran.code, "in the future" in ran.err) == (2, True)

    (finding,) = ask("scan").findings.values()
    assert (finding["acknowledged"], later("+2d", "status")[0]) == (True, 1)
    times = [row["at"] for row in sql("SELECT epoch_us(taken_at) AS at FROM snapshots ORDER BY snapshot_id")]
    assert (times == sorted(set(times)), times[-1] <= time.time_ns() // 1000) == (True, True)
    assert sql("SELECT count(*) AS n FROM drift_episodes WHERE detected_at <= now()") == [{"n": 2}]


@pytest.mark.parametrize("offset", ["-3650d", "-1d"])
def test_a_clock_that_is_behind_changes_no_date(offset):
    run("scan", *TREES)
    before = sql("SELECT taken_at FROM snapshots")
    assert later(offset, "scan")[0] == 0
    assert sql("SELECT taken_at FROM snapshots ORDER BY snapshot_id")[:1] == before
