"""What is wrong with the way to an export is never put down to its files."""

import http.client
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pyarrow
import pytest
from pyarrow import parquet

import driftline
from driftline.schemas.errors import DriftlineError
from tests.support.commands import run
from tests.support.files import write
from tests.support.fleet import LAKE, export, make_host, own

BUCKET = "s3://lake/fleet"


@pytest.fixture
def gate(s3, monkeypatch):
    """A server in front of the store. Append a function that gives some requests a status, a code and a region."""
    store, rules = os.environ["AWS_ENDPOINT_URL"].removeprefix("http://"), []

    class Gate(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if refusal := next(filter(None, (rule(self) for rule in rules)), None):
                status, code, region = refusal
                body = f"<Error><Code>{code}</Code></Error>".encode()
                headers = {"Content-Length": str(len(body))} | ({"x-amz-bucket-region": region} if region else {})
            else:
                connection = http.client.HTTPConnection(store)
                connection.request(self.command, self.path, sent, dict(self.headers))
                answer = connection.getresponse()
                status, body, headers = answer.status, answer.read(), dict(answer.headers)
                connection.close()
            self.send_response_only(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    make_host("a")
    assert run("export", BUCKET, *own("a")).code == 0
    with ThreadingHTTPServer(("127.0.0.1", 0), Gate) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        yield rules
        server.shutdown()


@pytest.mark.slow
def test_a_store_that_redirects_or_throttles(gate):
    def unless_signed_for_ireland(*refusal):
        return lambda request: "/eu-west-1/" not in request.headers["Authorization"] and refusal

    for status, code in ((301, "PermanentRedirect"), (400, "AuthorizationHeaderMalformed")):
        gate[:] = [unless_signed_for_ireland(status, code, "eu-west-1")]
        assert run("status", "--exports", BUCKET).code == 0
    gate[:] = [unless_signed_for_ireland(301, "PermanentRedirect", None)]
    assert "add ?region=" in run("status", "--exports", BUCKET).err

    def throttle_history(request):
        is_history = "/journal/" in request.path or "/activity/" in request.path
        return request.command == "GET" and is_history and (503, "SlowDown", None)

    gate[:] = [throttle_history]
    for command in (["activity", "--exports", BUCKET], ["export", BUCKET, *own("a")]):
        ran = run(*command)
        assert ran.code == 2
        assert "SLOW_DOWN" in ran.err or "SERVICE_UNAVAILABLE" in ran.err  # The client names a 503 either way.
        assert "damaged" not in ran.err


@pytest.mark.parametrize(
    "failure",
    [pyarrow.ArrowMemoryError("malloc of size 64 failed"), OSError("Couldn't deserialize thrift: std::bad_alloc")],
)
def test_a_lack_of_memory_is_named_and_no_file_is_written_again_for_it(monkeypatch, failure):
    make_host("a")
    export("a")
    (journal,) = Path("lake/journal/host=a").iterdir()
    written, real = journal.stat().st_ino, parquet.ParquetFile

    def unless_a_journal(*arguments, **options):
        file = real(*arguments, **options)
        if "part_of" in file.schema.names:
            raise failure
        return file

    monkeypatch.setattr(parquet, "ParquetFile", unless_a_journal)
    for command in (["history", *LAKE], ["export", "lake", *own("a")]):
        ran = run(*command)
        assert ran.code == 2
        assert "not enough memory" in ran.err
    assert journal.stat().st_ino == written


def test_an_export_that_fails_leaves_its_host_with_one_status():
    make_host("a")
    export("a")
    (status,) = Path("lake/status/host=a").iterdir()
    run("scan", *own("a"))
    Path("lake/journal").rename("away")
    write({"lake/journal": "in the way"})
    assert run("export", "lake", *own("a")).code == 2
    assert list(Path("lake/status/host=a").iterdir()) == [status]
    assert "not being exported" in run("status", *LAKE).err


@pytest.mark.parametrize("url", ["s3://drift/state", "gs://drift/state", "s3:/drift/state"])
def test_a_url_is_refused_wherever_a_local_folder_is_meant(monkeypatch, url):
    write({"tree/a": "1"})
    refusals = [run("baseline", "tree", "--state-dir", url), run("simulate", "--state-dir", url)]
    for setting in ("state_dir", "publish_to"):
        write({"set.toml": f'{setting} = "{url}"\n[target.t]\nactual = "tree"\n'})
        refusals.append(run("baseline", "--config", "set.toml"))
    monkeypatch.setenv("DRIFTLINE_STATE_DIR", url)
    refusals.append(run("baseline", "tree"))
    for ran in refusals:
        assert ran.code == 2
        assert "must be a local folder" in ran.err
    with pytest.raises(DriftlineError, match="must be a local folder"):
        driftline.status(Path(url))
    assert sorted(os.listdir()) == ["set.toml", "tree"]
