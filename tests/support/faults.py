"""What the fault tests share. `make torture` sets TORTURE, which runs each at its full size."""

import os
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.commands import ask, sql
from tests.support.files import write
from tests.support.programs import program
from tests.support.waiting import wait_for

PLAIN = ["--record", "record.infra", "--actual", "actual"]
TARGET = '[target.t]\nrecord = "record.infra"\nactual = "actual"\n'
#: Each finds what must never be in a history.
FLAWS = {
    "overlapping episodes": """FROM drift_episodes WINDOW w AS (PARTITION BY target, key ORDER BY episode_id)
        QUALIFY lead(detected_at) OVER w < coalesce(closed_at, 'infinity')""",
    "a doubled episode": "SELECT episode_id FROM drift_episodes GROUP BY target, episode_id HAVING count(*) > 1",
    "a gap between changes": "FROM changes QUALIFY previous IS DISTINCT FROM lag(value) OVER (PARTITION BY target, key ORDER BY snapshot_id)",
    "half a snapshot": """FROM snapshots FULL JOIN (SELECT snapshot_id, count(*) AS n FROM store.changes WHERE side = 'actual' GROUP BY 1) USING (snapshot_id)
        WHERE changes IS DISTINCT FROM coalesce(n, 0)""",
    "a lost snapshot": "SELECT 1 FROM snapshots HAVING max(snapshot_id) <> count(*)",
    "an episode without its event": """SELECT 1 FROM drift_episodes
        HAVING count(*) <> (SELECT count(*) FROM audit_events WHERE event IN ('drift.detected', 'drift.returned'))""",
}


def size(short, full):
    return full if os.environ.get("TORTURE") else short


def estate(folders, files=1):
    """Returns the files, each of which holds the 0 that the record declares."""
    body = " ".join(f'a{n} = "0"' for n in range(files))
    write({"record.infra": "".join(f'resource vm "r{n}" {{ {body} }}\n' for n in range(folders))})
    paths = [Path(f"actual/vm/r{folder}/a{n}") for folder in range(folders) for n in range(files)]
    write(dict.fromkeys(paths, "0"))
    return paths


def churn(rng, files):
    return lambda: rng.choice(files).write_text(rng.choice("0001"))


def assert_sound(*options, timeout=60):
    """The stored findings come to equal a fresh check, and the history is whole."""
    expected = ask("check", *options).values
    wait_for(lambda: ask("status", *options).values == expected, "the findings of a fresh check", timeout)
    found = " UNION ALL ".join(f"SELECT '{name}' AS flaw WHERE EXISTS ({query})" for name, query in FLAWS.items())
    assert sql(found, *options) == []


@contextmanager
def repeating(action, pause=0.0):
    stop = threading.Event()

    def loop():
        while not stop.wait(pause):
            action()

    (thread := threading.Thread(target=loop)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def in_namespace(setup):
    """A prefix for a command that gets mounts and inotify limits of its own, so that the host's stay as they are."""
    unshare = [program("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("user namespaces are turned off")
    return [*unshare, "sh", "-c", f'{setup} && exec "$@"', "sh"]


def usage(daemon, field):
    """A figure of /proc/PID/status; memory is in kB."""
    return int(Path(f"/proc/{daemon.process.pid}/status").read_text().partition(f"{field}:")[2].split()[0])
