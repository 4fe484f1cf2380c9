"""What the demos share: real processes of Driftline, and waiting for them."""

import json
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from driftline.schemas.errors import DriftlineError

_TIMEOUT_SECONDS = 30


@contextmanager
def running(folder: Path, *arguments: str) -> Iterator["subprocess.Popen[bytes]"]:
    """Run a server of Driftline's in a folder, with its log in daemon.log there, until the block ends."""
    command = [sys.executable, "-m", "driftline", *arguments, "--listen", "127.0.0.1:0", "--log-format", "json"]
    with (folder / "daemon.log").open("w") as log, subprocess.Popen(command, cwd=folder, stderr=log) as process:
        try:
            yield process
        finally:
            process.terminate()


def output_of(folder: Path, *arguments: str) -> str:
    command = [sys.executable, "-m", "driftline", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout


def show(folder: Path, *arguments: str) -> None:
    click.echo(f"$ {shlex.join(['driftline', *arguments])}\n{output_of(folder, *arguments)}")


def logged(log: Path) -> dict[str, dict[str, str]]:
    """The daemon's log lines so far, by their event."""
    lines = (json.loads(line) for line in log.read_text().split("\n")[:-1] if line.startswith("{"))
    return {line.get("event"): line for line in lines}


def heading(text: str) -> None:
    click.secho(f"\n{text}\n", bold=True)


def wait(what: str, condition: Callable[[], bool], log: Path) -> None:
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise DriftlineError(f"gave up waiting for {what}. The daemon's log:\n{log.read_text()}")
        time.sleep(0.02)
