"""Full disks, hostile trees and heavy readers."""

import os
import resource
import shutil
import subprocess
from collections import Counter
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import pytest

from tests.support.commands import COMMAND, ask, confined, run, spawn, sql
from tests.support.faults import PLAIN, TARGET, assert_sound, estate, in_namespace, repeating, size, usage
from tests.support.files import write
from tests.support.network import http


@pytest.mark.slow
def test_a_full_disk_is_reported_and_survived(watch):
    files = estate(3)
    write({"driftline.toml": f'publish_every = "200ms"\n{TARGET}'})
    os.mkdir("disk")
    daemon = watch("--state-dir", "disk/state", prefix=in_namespace("mount -t tmpfs -o size=24m tmpfs disk"))
    disk = Path(f"/proc/{daemon.process.pid}/root", os.path.abspath("disk").lstrip("/"))
    files[0].write_text("1")
    daemon.wait(lambda: daemon.metric("drift_items") == 1)
    with open(disk / "filler", "wb", buffering=0) as filler:

        def is_stuck():
            with suppress(OSError):
                while filler.write(bytes(4096)):
                    pass
            files[1].write_text(os.urandom(3000).hex())
            return daemon.metric("store_up") == daemon.metric("target_up") == 0

        daemon.wait(is_stuck)
    files[2].write_text("1")
    assert (http(f"{daemon.url}/healthz")[0], daemon.metric("drift_items") >= 1) == (200, True)
    (disk / "filler").unlink()
    daemon.wait(
        lambda: daemon.metric("drift_items") == 3 and daemon.metric("store_up") == daemon.metric("target_up") == 1
    )
    assert ask("status", "--state-dir", disk / "state").values == ask("check").values
    daemon.wait(lambda: not (disk / "state/unpublished").exists())
    shutil.copytree(
        disk / "state", ".driftline", ignore=shutil.ignore_patterns("*.sock")
    )  # DuckDB cannot open it there.
    assert_sound()


def test_a_read_only_state_directory_is_reported_and_survived(watch):
    files = estate(2)
    write({"driftline.toml": f'publish_every = "200ms"\n{TARGET}'})
    daemon = watch()
    subprocess.run(["chmod", "-R", "u-w", ".driftline"], check=True)
    files[0].write_text("1")
    daemon.wait(lambda: daemon.metric("store_up") == 0)
    files[1].write_text("1")
    subprocess.run(["chmod", "-R", "u+w", ".driftline"], check=True)
    daemon.wait(lambda: daemon.metric("drift_items") == 2 and daemon.metric("store_up") == 1)
    assert_sound()


@pytest.mark.parametrize("damage", ["header", "middle", "cut"])
def test_the_daemon_refuses_a_damaged_database_and_leaves_it(damage):
    estate(50, 20)
    run("scan", *PLAIN)
    data = (database := Path(".driftline/driftline.duckdb")).read_bytes()
    damaged = {
        "header": bytes(100) + data[100:],
        "middle": data[:12288] + bytes(b ^ 1 for b in data[12288:]),
        "cut": data[:20000],
    }[damage]
    database.write_bytes(damaged)
    ran = spawn("watch", "--listen", "127.0.0.1:0")
    assert (ran.code, "was left as it is" in ran.err, database.read_bytes() == damaged) == (2, True, True), ran.err


@pytest.mark.slow
def test_edits_are_caught_beside_a_runaway_query_and_50_scrapers(watch):
    files, answers = estate(size(5, 200)), Counter()
    daemon = watch(*PLAIN)
    runaway = "SELECT max(hash(a.range * b.range)) FROM snapshots, range(10000000) a, range(10000000) b"
    with subprocess.Popen([*COMMAND, "sql", runaway]) as query, ExitStack() as stack:
        stack.callback(query.kill)
        daemon.wait(
            lambda: any("history.duckdb" in os.path.realpath(fd) for fd in Path(f"/proc/{query.pid}/fd").iterdir())
        )
        for _ in range(50):
            stack.enter_context(repeating(lambda: answers.update([http(f"{daemon.url}/metrics")[0]])))
        for number, file in enumerate(files, 1):
            file.write_text("1")
            daemon.wait(lambda: daemon.metric("drift_items") == number, timeout=60)  # noqa: B023
        assert_sound()
        assert query.poll() is None
    print(
        sql(
            "SELECT median(detection_delay_seconds) AS median, max(detection_delay_seconds) AS worst FROM drift_episodes"
        )
    )
    assert set(answers) == {200}


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["files", "attributes"])
def test_a_hostile_tree_under_a_cap_on_memory(watch, layout, request):
    request.addfinalizer(partial(subprocess.run, ["rm", "-rf", os.path.abspath("actual")], check=True))
    write({"actual/vm/a/x": "0"})
    run("baseline", "actual", "--layout", layout)
    with open("actual/sparse", "wb") as sparse:
        sparse.truncate(size(1, 10) << 30)
    os.mkfifo("actual/fifo")
    os.symlink("loop", "actual/loop")
    os.symlink("..", "actual/vm/up")
    deep = "actual/" + "/".join("d" * 1000)
    subprocess.run(["mkdir", "-p", deep], check=True)
    Path(deep, "bottom").write_text("1")

    def vanish():
        write({f"actual/vm/brief/{n}": "1" for n in range(30)})
        subprocess.run(["rm", "-r", "actual/vm/brief"], check=True)

    cap = (resource.RLIMIT_DATA, 900 << 20)
    hashing = size(120, 900)  # Without instructions for SHA-256, a processor takes minutes over the sparse file.
    with repeating(vanish):
        checked = spawn("check", "--format", "json", limit=cap, timeout=hashing)
        daemon = watch("--rescan-every", "2s", preexec_fn=confined(cap), ready=False)
        daemon.wait(lambda: "scanned" in daemon.log, timeout=hashing)
    daemon.wait_until_ready()
    blind = {spot["scope"] for spot in checked.target["blind_spots"]}
    assert blind == (set() if layout == "files" else {"fifo", "loop", "vm/up"})
    assert sum(key == "sparse" or key.endswith("bottom") for key in checked.findings) == 2
    write({"actual/vm/a/x": "1"})
    assert_sound(timeout=120)
    assert usage(daemon, "VmHWM") < 400_000
