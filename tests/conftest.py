import gc
import os
import shutil
import signal
import subprocess
import sys
import tarfile
from contextlib import closing
from datetime import datetime

import pytest

from driftline.engine.causes import Timing
from driftline.schemas.config import Target
from driftline.schemas.times import from_datetime
from driftline.service.requests import Define, Scan
from driftline.service.service import Service
from driftline.statedir.lock import Lock
from driftline.statedir.names import StateDir
from driftline.statedir.targets import Definitions
from tests.support.daemon import Daemon
from tests.support.etc import build_etc
from tests.support.files import CASES
from tests.support.network import free_port, http
from tests.support.prebuilt import copying_new_databases
from tests.support.programs import program
from tests.support.waiting import wait_for


def pytest_collection_finish():
    gc.freeze()  # Or every full collection walks all the modules and tests again.


@pytest.fixture(scope="session", autouse=True)
def prebuilt_database(tmp_path_factory):
    with copying_new_databases(tmp_path_factory.mktemp("prebuilt")):
        yield


@pytest.fixture(autouse=True)
def workdir(tmp_path, monkeypatch):
    """Each test runs in an empty folder, with the usual umask and none of the user's settings."""
    folder = tmp_path / "work"
    folder.mkdir()
    monkeypatch.chdir(folder)
    for name in [name for name in os.environ if name.startswith(("DRIFTLINE_", "AWS_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("DRIFTLINE_DEBUG", "1")
    previous = os.umask(0o022)
    yield folder
    os.umask(previous)


@pytest.fixture
def reference(workdir):
    shutil.copytree(CASES / "reference", workdir, dirs_exist_ok=True)


@pytest.fixture
def hosts(workdir):
    for name in ("golden", "servers"):
        with tarfile.open(CASES / "hosts" / f"{name}.tar.gz") as archive:
            archive.extractall(workdir, filter="fully_trusted")


@pytest.fixture
def etc(workdir):
    return build_etc(workdir / "etc")


@pytest.fixture
def watch(tmp_path):
    started = []

    def start(*arguments, ready=True, **options):
        started.append(Daemon(tmp_path / f"daemon-{len(started)}.log", arguments, ready=False, **options))
        if ready:
            started[-1].wait_until_ready()
        return started[-1]

    yield start
    for daemon in started:
        daemon.stop(signal.SIGKILL)
        assert "internal error" not in daemon.log, daemon.log


@pytest.fixture
def scan_at(workdir):
    """Scan record.infra and actual/ with a clock set by the test. Each call is a fresh start, like a new process."""

    def scan(time, changed=None, name="default", keep=None, state=".driftline"):
        def micros(text):
            return from_datetime(datetime.fromisoformat(f"{text}Z")) if isinstance(text, str) else text

        target = Target(actual=str(workdir / "actual"), record=str(workdir / "record.infra"))
        timing = Timing(lambda: micros(time), lambda key: micros(changed))
        folder = StateDir(str(workdir / state))
        with closing(Lock(folder)), closing(Service(folder, timing=timing)) as service:
            service.handle(Define(Definitions({name: target}, has_settings=True, keep=keep)))
            return service.handle(Scan((name,), "test")).targets[0]

    return scan


@pytest.fixture
def s3(monkeypatch, tmp_path):
    """An S3 server with the bucket `lake`: MinIO if it is installed, and else moto."""
    from pyarrow import fs

    address = f"127.0.0.1:{free_port()}"
    settings = {"ENDPOINT_URL": f"http://{address}", "ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test-only"}
    for name, value in (settings | {"REGION": "us-east-1", "EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", address.rpartition(":")[2]]
    if shutil.which("minio"):
        console = f"127.0.0.1:{free_port()}"
        command = ["minio", "server", "--address", address, "--console-address", console, tmp_path / "minio"]
    minio = {
        "MINIO_ROOT_USER": "test",
        "MINIO_ROOT_PASSWORD": "test-only",
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
    }
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=os.environ | minio | {"HOME": str(tmp_path)}, **quiet) as server:
        try:
            wait_for(lambda: http(f"http://{address}")[0] in (200, 403), "the S3 server", timeout=60)
            fs.S3FileSystem(endpoint_override=f"http://{address}", allow_bucket_creation=True).create_dir("lake")
            yield server
        finally:
            server.kill()


@pytest.fixture(scope="module")
def browser():
    """One Chromium for a file's tests. It goes no further: Playwright keeps a thread, and then no scan would fork."""
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    chromium = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright, closing(playwright.chromium.launch(executable_path=chromium)) as browser:
        yield browser


@pytest.fixture
def page(browser):
    """A tab with its own cookies and cache, in the shared browser."""
    with closing(browser.new_page()) as page:
        yield page
