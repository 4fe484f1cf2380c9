"""Run the attribution helper as a process, with the test in the daemon's place."""

import os
import signal
import socket
import subprocess
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path

import msgspec

from driftline.collector.attribution.messages import Failed, Sync, Watch, Watching, Write, encode_line
from tests.support.commands import COMMAND
from tests.support.waiting import wait_for


class Line:
    """One connection to the helper."""

    def __init__(self, connection):
        self.connection = connection
        connection.settimeout(60)
        self._lines = connection.makefile("rb")
        self.messages = map(msgspec.json.Decoder(Write | Sync | Watching | Failed).decode, self._lines)

    def watch(self, root, trusted=()):
        self.connection.sendall(encode_line(Watch(os.fsencode(os.path.abspath(root)), [], trusted=list(trusted))))
        assert next(self.messages) == Watching()

    def writes(self):
        """All the writes since the last call."""
        self.connection.sendall(encode_line(Sync(1)))
        return list(takewhile(lambda message: message != Sync(1), self.messages))

    def close(self):
        self._lines.close()
        self.connection.close()


class Helper:
    def __init__(self, process, address):
        self.process, self.address = process, address

    @contextmanager
    def line(self):
        line = Line(socket.socket(socket.AF_UNIX))
        try:
            wait_for(lambda: line.connection.connect_ex(self.address) == 0, "the helper")
            yield line
        finally:
            line.close()

    @contextmanager
    def late(self, pid=None):
        """The helper hears of what happens in the block only afterwards, as on a busy host."""
        pid = pid or self.process.pid
        os.kill(pid, signal.SIGSTOP)
        try:
            wait_for(lambda: status_of(pid, "State").startswith("T"))
            yield
        finally:
            os.kill(pid, signal.SIGCONT)


def status_of(pid, name):
    return Path(f"/proc/{pid}/status").read_text().partition(f"\n{name}:\t")[2].partition("\n")[0]


@contextmanager
def running_helper(address, prefix=()):
    with subprocess.Popen([*prefix, *COMMAND, "attribute", "--socket", address]) as process:
        try:
            yield Helper(process, str(address))
        finally:
            process.kill()
