"""Run deploys beside a daemon, and read the baseline that they leave."""

import subprocess
from contextlib import contextmanager

from driftline.collector.layouts.registry import TRAITS
from driftline.collector.records import baseline
from driftline.schemas.keys import CONTENT, MODE
from driftline.service.texts import documents_of
from driftline.statedir.names import StateDir
from tests.support.attribution import logged_in
from tests.support.commands import COMMAND, ask, run

CONFIG = '[target.t]\nactual = "t"\nlayout = "files"\n'


def by_hand(script):
    logged_in("sh", "-c", script)
    return ask("scan").findings


def findings():
    """The daemon's findings, which a fresh look must bear out."""
    found = ask("status").findings
    assert set(found) == set(ask("check").findings)
    return found


def deploy_command(script, reason):
    return [*COMMAND, "deploy", "--reason", reason, "--", "sh", "-c", script]


def deploy(script, reason="CHG-1"):
    """Run a script as a deploy. Returns what `deploy` has printed."""
    return subprocess.run(deploy_command(script, reason), capture_output=True, text=True, check=False).stderr


@contextmanager
def deploying(first_half, second_half="true", reason="CHG-1"):
    """Run a deploy that waits in its middle until the block ends. The daemon has read its first half by then."""
    command = deploy_command(f"{first_half}; echo; read line; {second_half}", reason)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        run("scan")
        yield process


def recorded_files(target="t"):
    """The text and the mode of each file in a baseline, by its path."""
    state, layout = StateDir(".driftline"), TRAITS["files"]
    texts = documents_of(state, target, layout)
    resources = baseline.load(state.baseline(target), layout)[0].resources
    return {
        "/".join(path): (texts.get(path, items[CONTENT]).text, items[MODE])
        for path, items in resources.items()
        if CONTENT in items
    }


def recorded_texts():
    return {path: text for path, (text, _) in recorded_files().items()}
