"""`driftline demo`: the real daemon on a small example, with a few live edits."""

import signal
import tempfile
import urllib.request
from contextlib import ExitStack, suppress
from pathlib import Path

import click

from driftline import api
from driftline.cli import findings
from driftline.cli.demo_fleet import fleet_tour
from driftline.cli.demo_tools import heading, logged, output_of, running, show, wait
from driftline.cli.output import as_table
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
[target.staging]
record = "record.infra"
actual = "actual"
defaults = "defaults.txt"
"""
# These keep the demo away from a config or a state directory that the environment names.
_STATE_FLAGS = ("--state-dir", ".driftline")
_DEMO_FLAGS = ("--config", "driftline.toml", *_STATE_FLAGS)
_EDITS = (("machine/verifier/size", "xlarge"), ("queue/reading/partitions", "12"), ("machine/verifier/debug", "on"))
_QUERY = """\
SELECT key, kind, round(detection_delay_seconds * 1000, 1) AS delay_ms, resolution
FROM drift_episodes WHERE born_after IS NOT NULL OR closed_at IS NOT NULL ORDER BY detected_at"""


def build_estate(folder: Path) -> None:
    (folder / "record.infra").write_text(RECORD)
    (folder / "defaults.txt").write_text(DEFAULTS)
    for resource, attributes in ACTUAL.items():
        (folder / "actual" / resource).mkdir(parents=True)
        for name, value in (pair.split("=") for pair in attributes.split()):
            (folder / "actual" / resource / name).write_text(f"{value}\n")


@click.command()
@click.option("--keep-running", is_flag=True, help="Keep the daemon running afterwards, until Ctrl-C.")
@click.option("--fleet", is_flag=True, help="Start six hosts and the fleet's page instead.")
def demo(keep_running: bool, fleet: bool) -> None:
    """See the daemon catch drift in a small example."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="driftline-demo-") as name, ExitStack() as started:
        url = (fleet_tour if fleet else _tour)(Path(name), started)
        if keep_running:
            heading(f"Still running at {url}. Ctrl-C stops it and removes the example. In another shell, try:")
            edit = "echo 'Port 2222' >> web3/etc/ssh/sshd_config" if fleet else "echo 9 > actual/machine/verifier/count"
            click.echo(f"  cd {name}\n  {edit}\n  driftline status{' --exports exports' if fleet else ''}")
            with suppress(KeyboardInterrupt):
                signal.pause()


def _tour(folder: Path, started: ExitStack) -> str:
    build_estate(folder)
    (folder / "driftline.toml").write_text(_CONFIG)
    started.enter_context(running(folder, "watch", *_DEMO_FLAGS))
    state, log = folder / ".driftline", folder / "daemon.log"
    heading(f"1. The daemon compares an example's actual state with its record, in {folder}")
    wait("the daemon to start", lambda: {"listening", "scanned"} <= logged(log).keys(), log)
    url = logged(log)["listening"]["url"]
    click.echo(findings.table(api.status(state)))

    def found() -> dict[str, Finding]:
        return {finding.key: finding for finding in api.status(state).targets[0].findings}

    heading("2. It catches each edit as it happens")
    for path, value in _EDITS:
        key = path.replace("/", ".")
        (folder / "actual" / path).write_text(f"{value}\n")
        wait(key, lambda: key in found(), log)  # noqa: B023
        delay = 1000 * (found()[key].detection_delay_seconds or 0)
        click.echo(f"{f'echo {value} > actual/{path}':48}  {found()[key].kind}, caught in {delay:.0f} ms")
    (folder / "actual/machine/collector/count").write_text("3\n")
    wait("the revert", lambda: "machine.collector.count" not in found(), log)
    click.echo(f"{'echo 3 > actual/machine/collector/count':48}  matches the record again, so its finding is closed")

    heading("3. An apply reverts one edit, and `activity` shows who changed what")
    output_of(folder, "apply", *_DEMO_FLAGS, "machine.verifier.size", "--reason", "too large", "--yes")
    show(folder, "activity", *_STATE_FLAGS)
    click.echo("A writer other than Driftline is named only if the daemon has CAP_SYS_ADMIN.")

    heading(f"4. Some of the metrics at {url}/metrics")
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/metrics", timeout=5) as response:
        lines = response.read().decode().splitlines()
    shown = tuple(
        f"driftline_{name}" for name in ("drift_items", "drift_closed", "detection_delay_seconds_s", "target_up")
    )
    click.echo("\n".join(line for line in lines if line.startswith(shown) and not line.endswith(" 0.0")))

    heading("5. The history, in SQL")
    with fresh_history(StateDir(str(state))) as history:
        table = history.query(_QUERY)
    rows = [["" if value is None else str(value) for value in row] for row in table.rows]
    click.echo(f"{_QUERY}\n\n{as_table(table.columns, rows)}")
    return str(url)
