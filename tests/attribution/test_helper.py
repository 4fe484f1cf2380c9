"""The attribution helper as a process: whom it serves, and that it rests."""

import os
import socket
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from driftline.collector.attribution.messages import Failed, Watch, encode_line
from driftline.collector.attribution.session import MAX_REQUEST_BYTES
from driftline.daemon.helper_connector import HelperConnector
from driftline.schemas.config import Config
from driftline.schemas.errors import DriftlineError
from driftline.statedir.names import StateDir
from tests.attribution.helper_process import Line, running_helper, status_of
from tests.support.attribution import needs_root
from tests.support.files import write
from tests.support.waiting import wait_for

pytestmark = needs_root

STRANGER = 4242


@pytest.fixture
def helper():
    os.mkdir("etc")
    with running_helper("helper.sock") as helper:
        yield helper


@contextmanager
def as_user(uid):
    os.seteuid(uid)
    try:
        yield
    finally:
        os.seteuid(0)


def assert_it_serves(helper):
    with helper.line() as line:
        line.watch("etc")
        Path("etc/new").touch()
        assert {each.lineage[0].pid for each in line.writes()} == {os.getpid()}


def test_writers_are_named_while_the_daemon_is_too_busy_to_listen(helper):
    with helper.line() as line:
        line.watch("etc")
        write({f"burst-{number}": "" for number in range(2000)}, "etc")
        for number in range(10):
            subprocess.run(["touch", f"etc/by-hand-{number}"], check=True)
        writes = line.writes()
    assert {each.lineage[0].name for each in writes if each.path.startswith(b"by-hand")} - {None} == {"touch"}


def test_it_rests_before_a_daemon_connects_and_after_it_has_left(helper):
    def wakings_for_some_work():
        before = int(status_of(helper.process.pid, "voluntary_ctxt_switches"))
        subprocess.run(["sh", "-c", "for n in $(seq 30); do touch etc/$n; done"], check=True)
        return int(status_of(helper.process.pid, "voluntary_ctxt_switches")) - before

    with helper.line() as line:
        line.writes()
        wait_for(lambda: wakings_for_some_work() == 0, "a rest")
        line.watch("etc")
        assert wakings_for_some_work() > 0
    wait_for(lambda: wakings_for_some_work() == 0, "a rest")
    assert_it_serves(helper)


@pytest.mark.parametrize("owns_the_socket", [False, True])
def test_another_user_is_served_only_as_the_owner_of_the_socket(helper, owns_the_socket):
    assert_it_serves(helper)
    os.chmod(".", 0o755)
    os.chmod(helper.address, 0o666)
    if owns_the_socket:
        os.chown(helper.address, STRANGER, -1)
    line = Line(socket.socket(socket.AF_UNIX))
    with as_user(STRANGER):
        line.connection.connect(helper.address)
    if owns_the_socket:
        line.watch("etc")
    else:
        assert list(line.messages) == [Failed("the helper serves only root, its own user and the owner of its socket")]
    line.close()


def test_the_daemon_does_not_take_another_users_listener_for_the_helper():
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("other.sock")
        with as_user(STRANGER):
            listener.listen()
        with pytest.raises(DriftlineError, match="runs as neither root nor the daemon's user"):
            HelperConnector(StateDir("state"), Config(attribution_socket="other.sock")).connect()


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (b"x" * (MAX_REQUEST_BYTES + 1), "is longer than"),
        (b"not json\n", "cannot read the request"),
        (encode_line(Watch(b"/a\0b", [])), "NUL byte"),
        (encode_line(Watch(b"etc", [], only=[["("]])), "cannot read the request"),
    ],
    ids=["endless", "no JSON", "NUL", "expression"],
)
def test_a_bad_request_ends_only_its_own_session(helper, sent, cause):
    with helper.line() as line:
        with suppress(BrokenPipeError):
            line.connection.sendall(sent)
        assert cause in next(line.messages).reason
    assert_it_serves(helper)


def test_connections_past_the_bound_are_refused_and_the_others_go_on():
    os.mkdir("etc")
    with running_helper("helper.sock", prefix=["prlimit", "--nofile=40"]) as helper, ExitStack() as stack:
        lines = [stack.enter_context(helper.line()) for _ in range(50)]
        assert "8 trees already" in next(lines[-1].messages).reason
        lines[0].watch("etc")
        Path("etc/new").touch()
        assert {each.path for each in lines[0].writes()} == {b"new"}
