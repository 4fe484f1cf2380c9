"""The attribution helper as a process, with the test in the daemon's place."""

import os
import socket
import subprocess
from itertools import takewhile

import msgspec
import pytest

from driftline.collector.attribution.messages import Sync, Watch, Watching, Write, encode_line
from tests.support.attribution import needs_root
from tests.support.commands import COMMAND
from tests.support.files import write
from tests.support.waiting import wait_for

pytestmark = needs_root


@pytest.fixture
def line():
    with subprocess.Popen([*COMMAND, "attribute", "--socket", "helper.sock"]) as helper:
        try:
            with socket.socket(socket.AF_UNIX) as connection:
                wait_for(lambda: connection.connect_ex("helper.sock") == 0, "the helper")
                connection.settimeout(60)
                yield connection
        finally:
            helper.kill()


def test_writers_are_named_while_the_daemon_is_too_busy_to_listen(line):
    os.mkdir("etc")
    line.sendall(encode_line(Watch(os.fsencode(os.path.abspath("etc")), [])))
    with line.makefile("rb") as lines:
        messages = map(msgspec.json.Decoder(Write | Sync | Watching).decode, lines)
        assert next(messages) == Watching()
        write({f"burst-{number}": "" for number in range(2000)}, "etc")
        for number in range(10):
            subprocess.run(["touch", f"etc/by-hand-{number}"], check=True)
        line.sendall(encode_line(Sync(1)))
        writes = list(takewhile(lambda message: message != Sync(1), messages))
    assert {each.lineage[0].name for each in writes if each.path.startswith(b"by-hand")} - {None} == {"touch"}
