"""`driftline demo`: the real daemon on a small estate, with a few live edits."""

import json
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import click

from driftline import api
from driftline.cli import findings
from driftline.cli.output import as_table
from driftline.schemas.errors import DriftlineError
from driftline.schemas.results import Finding
from driftline.service.client import fresh_history
from driftline.statedir.names import StateDir

RECORD = """\
resource network "measurement-network" { block = 10.40.0.0/16  subnet_count = 3  private = true }
resource machine "collector"           { count = 3  size = medium  disk_gb = 40  image = base-7 }
resource machine "verifier"            { count = 2  size = small  disk_gb = 20  image = base-7 }
resource queue "reading"               { partitions = 6  retention_hours = 72  dead_letter = open }
resource data_store "measurement"      { size_gb = 200  backup_days = 14  version = "5.2" }
resource object_store "archive"        { class = sparse  versioning = open  lifecycle_days = 365 }
"""
DEFAULTS = """\
data_store.measurement.maintenance_window
network.measurement-network.egress_path
object_store.archive.access_rule
queue.reading.encryption
"""
ACTUAL = {
    "data_store/measurement": "backup_days=7 maintenance_window=sunday-03:00 size_gb=200 version=5.2",
    "dns_record/collector": "internal=collector.internal",
    "machine/collector": "count=5 disk_gb=80 image=base-7 size=medium",
    "machine/diagnostics": "count=1",
    "machine/verifier": "count=2 disk_gb=20 image=base-7 size=small",
    "network/measurement-network": "block=10.40.0.0/16 egress_path=open private=true subnet_count=4",
    "object_store/archive": "lifecycle_days=365 versioning=open",
    "queue/reading": "dead_letter=open encryption=provider-key partitions=6 retention_hours=24",
    "security/temporary": "ingress=0.0.0.0-8443",
}
_CONFIG = """\
listen = "127.0.0.1:0"
log_format = "json"

[target.staging]
record = "record.infra"
actual = "actual"
defaults = "defaults.txt"
"""
_EDITS = (("machine/verifier/size", "xlarge"), ("queue/reading/partitions", "12"), ("machine/verifier/debug", "on"))
_QUERY = """\
SELECT key, kind, round(detection_delay_seconds * 1000, 1) AS delay_ms, resolution
FROM drift_episodes WHERE born_after IS NOT NULL OR closed_at IS NOT NULL ORDER BY detected_at"""
_PATIENCE = 15


def build_estate(folder: Path) -> None:
    (folder / "record.infra").write_text(RECORD)
    (folder / "defaults.txt").write_text(DEFAULTS)
    for resource, attributes in ACTUAL.items():
        (folder / "actual" / resource).mkdir(parents=True)
        for name, value in (pair.split("=") for pair in attributes.split()):
            (folder / "actual" / resource / name).write_text(f"{value}\n")


@click.command()
@click.option("--keep-running", is_flag=True, help="Leave the daemon up afterwards, until Ctrl-C.")
def demo(keep_running: bool) -> None:
    """See the daemon catch drift in a small example estate."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="driftline-demo-") as name:
        folder = Path(name)
        build_estate(folder)
        (folder / "driftline.toml").write_text(_CONFIG)
        command = [sys.executable, "-m", "driftline", "watch", "-c", "driftline.toml", "--state-dir", ".driftline"]
        with (folder / "daemon.log").open("w") as log, subprocess.Popen(command, cwd=folder, stderr=log) as daemon:
            try:
                url = _tour(folder)
                if keep_running:
                    _heading(f"Still running at {url}. Ctrl-C stops it and removes the estate. In another shell, try:")
                    click.echo(f"  cd {folder}\n  echo 9 > actual/machine/verifier/count\n  driftline status")
                    with suppress(KeyboardInterrupt):
                        daemon.wait()
            finally:
                daemon.terminate()


def _tour(folder: Path) -> str:
    state, log = folder / ".driftline", folder / "daemon.log"
    _heading(f"1. A record and an actual state in {folder}, and the daemon on them")
    _wait("the daemon to start", lambda: {"listening", "scanned"} <= _logged(log).keys(), log)
    url = _logged(log)["listening"]["url"]
    click.echo(findings.table(api.status(state)))

    def found() -> dict[str, Finding]:
        return {finding.key: finding for finding in api.status(state).targets[0].findings}

    _heading("2. Live edits")
    for path, value in _EDITS:
        key = path.replace("/", ".")
        (folder / "actual" / path).write_text(f"{value}\n")
        _wait(key, lambda: key in found(), log)  # noqa: B023
        delay = 1000 * (found()[key].detection_delay_seconds or 0)
        click.echo(f"{f'echo {value} > actual/{path}':48}  {found()[key].kind}, caught in {delay:.0f} ms")
    (folder / "actual/machine/collector/count").write_text("3\n")
    _wait("the revert", lambda: "machine.collector.count" not in found(), log)
    click.echo(f"{'echo 3 > actual/machine/collector/count':48}  back to the record: its episode is closed")

    _heading(f"3. Some of {url}/metrics")
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/metrics", timeout=5) as response:
        lines = response.read().decode().splitlines()
    shown = tuple(
        f"driftline_{name}" for name in ("drift_items", "drift_closed", "detection_delay_seconds_s", "target_up")
    )
    click.echo("\n".join(line for line in lines if line.startswith(shown) and not line.endswith(" 0.0")))

    _heading("4. The history, in SQL")
    with fresh_history(StateDir(str(state))) as history:
        table = history.query(_QUERY)
    rows = [["" if value is None else str(value) for value in row] for row in table.rows]
    click.echo(f"{_QUERY}\n\n{as_table(table.columns, rows)}")
    return str(url)


def _logged(log: Path) -> dict[str, dict[str, str]]:
    """The daemon's log lines so far, by their event."""
    lines = (json.loads(line) for line in log.read_text().split("\n")[:-1] if line.startswith("{"))
    return {line.get("event"): line for line in lines}


def _heading(text: str) -> None:
    click.secho(f"\n{text}\n", bold=True)


def _wait(what: str, condition: Callable[[], bool], log: Path) -> None:
    deadline = time.monotonic() + _PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise DriftlineError(f"gave up waiting for {what}. The daemon's log:\n{log.read_text()}")
        time.sleep(0.02)
