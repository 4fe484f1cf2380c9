"""Run the `console` blocks of a page of the manual in one shell, and give back what they really print.

`python -m tests.commands.transcripts PAGE...` writes that output into the pages, wherever it differs.
"""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from tests.support.files import ROOT
from tests.support.network import free_port

_BLOCK = re.compile(r"(?ms)(?<=^```console\n).*?(?=^```)")
#: A command, with its here-document or its continued lines, and then the output up to the next command.
_STEP = re.compile(r"(?m)^\$ (?P<command>.*<<'EOF'\n(?:.*\n)*?EOF\n|(?:.*[\\|]\n)*.*\n)(?P<output>(?:(?!\$ ).*\n)*)")
#: A reader is slower than the daemon, and a test is not. So these commands are repeated until they show the page's output.
_ONLY_READS = ("cat ", "curl ", "cut ", "driftline status", "jq ", "promtool query")
#: A reader need not be root, so root gives up its capabilities.
_WITHOUT_PRIVILEGES = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
_VARYING = {
    r"\d{4}-\d\d-\d\d(?:[ T][\d:.]+(?:Z|\+00:00)?)?": "TIME",
    r"@\[[\d.]+\]": "TIME",
    r"(?<![\w.])(?:\d[\d.]*(?:µs|ms|s|m|h)\b ?)+": "DURATION ",
    r'(?<=_seconds": )[\d.]+': "DURATION",
    r"\b[0-9a-f]{12,}\b": "ID",
    r'(?<="host": )"[^"]*"': "HOST",
    r"(?m) +$": "",
    r" +": " ",
}


def masked(text):
    """The text without what differs between two runs: times, generated ids and the width of columns."""
    for pattern, mask in _VARYING.items():
        text = re.sub(pattern, mask, text)
    return text


class Shell:
    """A bash in a folder of its own. The manual's fixed ports stand for free ones there."""

    def __init__(self, folder):
        self._home, self._output, self._status = folder / "home", folder / "output", 0
        shutil.copytree(ROOT / "examples", self._home / "examples")
        self._alertmanager = socket.create_server(("127.0.0.1", 0))
        ports = {port: free_port() for port in (19470, 19471, 8080, 9090)} | {9093: self._alertmanager.getsockname()[1]}
        self._addresses = {f"127.0.0.1:{shown}": f"127.0.0.1:{free}" for shown, free in ports.items()}
        environment = {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "HOME": str(self._home),
            "ANSIBLE_REMOTE_TEMP": str(folder / "ansible"),
            "LC_ALL": "C.UTF-8",
        }
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._bash = subprocess.Popen(
            [*_WITHOUT_PRIVILEGES, "bash"],
            cwd=self._home,
            env=environment,
            umask=0o022,
            start_new_session=True,
            **pipes,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._alertmanager, self._bash, suppress(ProcessLookupError):
            os.killpg(self._bash.pid, signal.SIGKILL)

    def run(self, command):
        """What the command prints, on both streams."""
        self._adapt_configs()
        self._output.unlink(missing_ok=True)
        group = f"{{ {self._with_free_ports(command)}}} </dev/null >'{self._output}' 2>&1"
        print(f"(exit {self._status}); {group}; echo $?", file=self._bash.stdin, flush=True)
        self._status = int(self._bash.stdout.readline())
        output = self._output.read_text().replace(str(self._home), "~")
        for shown, free in self._addresses.items():
            output = output.replace(free, shown)
        return output

    def _with_free_ports(self, text):
        for shown, free in self._addresses.items():
            text = text.replace(shown, free)
        return text

    def _adapt_configs(self):
        for path in (*self._home.rglob("driftline.toml"), *self._home.rglob("prometheus.yml")):
            text = path.read_text()
            adapted = self._with_free_ports(text).replace("_interval: 15s", "_interval: 1s")
            if adapted != text:
                path.write_text(adapted)


def with_real_output(page, shell, patience=60):
    """The page after its commands have run. Output that differs only in what is masked stays as it is."""
    has_background_job = False

    def run_step(step):
        nonlocal has_background_job
        command, shown = step["command"], step["output"]
        has_background_job = has_background_job or command.endswith("&\n")
        may_repeat = has_background_job and command.startswith(_ONLY_READS)
        deadline = time.monotonic() + patience
        while masked(output := shell.run(command)) != masked(shown):
            if not may_repeat or time.monotonic() > deadline:
                return f"$ {command}{output}"
            time.sleep(0.2)
        return step[0]

    return _BLOCK.sub(lambda block: _STEP.sub(run_step, block[0]), page)


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        with tempfile.TemporaryDirectory() as folder, Shell(Path(folder)) as shell:
            path.write_text(with_real_output(path.read_text(), shell, patience=15))
