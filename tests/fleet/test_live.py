"""Real daemons that export, and the fleet's page over them, in a browser."""

import json
import os
import shlex
import signal
import subprocess
import time

import pytest
from playwright.sync_api import expect

from tests.support.commands import ask, run
from tests.support.files import write
from tests.support.fleet import LAKE, SSHD, blind_hosts, export, make_host, own
from tests.support.network import http
from tests.support.programs import program

pytestmark = pytest.mark.slow

BUCKET = "s3://lake/fleet"


def test_six_daemons_export_to_s3(s3, watch, page):
    names = [f"web{number}" for number in range(6)]
    for name in names:
        make_host(name, {"ssh/sshd_config": SSHD.replace("Login no", "Login yes")} if name == "web4" else {}, BUCKET)
    daemons = [watch(*own(name), ready=False) for name in names]
    fleet = watch(BUCKET, command="fleet")
    page.goto(fleet.url)
    expect(page.locator("#hosts .badge.clean")).to_have_count(6, timeout=90_000)
    expect(page.locator("#outliers tbody tr")).to_have_count(1)
    expect(page.locator("#outliers tbody tr")).to_contain_text("web4 etc ssh/sshd_config:PermitRootLogin yes")

    began = time.monotonic()
    for name in names[:2]:
        write({f"{name}/etc/ssh/sshd_config": SSHD.replace("22", "2222")})
    expect(page.locator("#findings tbody tr")).to_contain_text("web0, web1 etc ssh/sshd_config:Port")
    print(f"from an edit to the fleet's page: {time.monotonic() - began:.1f} s")
    daemons[5].stop(signal.SIGKILL)
    expect(page.locator(".alarm")).to_contain_text("web5 all everything silent")
    expect(page).to_have_title("blind · Driftline")
    fleet.wait(lambda: (fleet.metric("host_up"), fleet.metric("host_up", host="web5")) == (5, 0))
    assert fleet.metric("drift_items", host="web0") == 1
    checked = subprocess.run([program("promtool"), "check", "metrics"], input=fleet.scrape(), text=True)
    assert checked.returncode == 0

    page.locator("#findings code a").click()
    expect(page.locator("#timeline")).to_contain_text("opened")
    expect(page.locator("#alike a")).to_have_text(["web1"])
    expect(page.locator("#lacking a")).to_have_text(["web2", "web3", "web4"])
    expect(page.locator("#unseen a")).to_have_text(["web5"])
    listing = shlex.split(page.locator("#others .command").inner_text())
    assert run(*listing[1:]).out == "web0,web1\n"
    assert run(*shlex.split(page.locator(".command").first.inner_text())[1:], "--yes").code == 0
    expect(page.locator("h1 .badge")).to_have_text("closed")
    page.goto(f"{fleet.url}/activity?q=port")
    expect(page.locator("#activity tbody tr")).to_have_count(3)
    page.goto(f"{fleet.url}/?host=web5")
    assert run(*shlex.split(page.locator(".alarm .command").inner_text())[1:]).code == 0
    page.goto(f"{fleet.url}/hosts")
    expect(page.locator("tbody tr")).to_have_count(5)

    s3.kill()
    expect(page.locator(".badge.blind")).to_have_count(5)
    expect(page.locator("#coverage")).to_contain_text(f"cannot use {BUCKET}")
    fleet.wait(lambda: fleet.metric("exports_up") == 0)
    assert run("status", "--exports", BUCKET).code == 2
    daemons[0].wait_until_ready()
    daemons[0].wait(lambda: daemons[0].metric("export_up") == 0)


def test_the_fleets_api_has_the_same_access_rules_and_survives_bad_input(watch):
    token = {"Authorization": "Bearer 0123456789abcdef"}
    write({"fleet.toml": 'token_env = "TOKEN"\n'})
    fleet = watch("lake", "-c", "fleet.toml", command="fleet", env=os.environ | {"TOKEN": "0123456789abcdef"})

    def api(path):
        return json.loads(http(f"{fleet.url}/api/v1/{path}", token)[1])

    assert [http(f"{fleet.url}/{path}")[0] for path in ("", "api/v1/outliers", "metrics")] == [401, 401, 200]
    assert api("status")["status"] == "error"
    assert "no export" in http(fleet.url, token)[1]
    make_host("a", host="<b>/a b")
    export("a", {"motd": "hello\n"})
    fleet.wait(lambda: api("status")["status"] == "drift")
    assert [(each["key"], each["hosts"]) for each in api("findings")["findings"]] == [("motd", ["<b>/a b"])]
    assert api("activity")["change_sets"][0]["host"] == "<b>/a b"
    assert api("report")["episodes"]["open"] == 1
    for path in ("", "hosts", "outliers", "activity", "report", "finding?target=etc&key=motd&host=%3Cb%3E/a+b"):
        status, text = http(f"{fleet.url}/{path}", token)
        assert (status, "<b>/a" in text) == (200, False), path
    assert "no host is named" in api("findings?host=x")["error"]
    assert "Ansible would read the host name" in run("status", *LAKE, "--format", "hosts").err
    assert fleet.stop() == 0


def test_a_daemon_exports_again_once_its_destination_is_back_and_says_what_is_wrong_with_it(watch):
    make_host("a")
    write({"lake": "in the way"})
    daemon = watch(*own("a"))
    daemon.wait(lambda: "the export failed" in http(daemon.url)[1].lower())
    write({"a/etc/motd": "hello\n", "a/driftline.toml": "broken = ["})
    daemon.process.send_signal(signal.SIGHUP)
    os.unlink("lake")
    daemon.wait(lambda: "not reloaded" in (ran := ask("status", *LAKE)).err and ran.code == 1)
    assert blind_hosts(ask("status", *LAKE)) == {}
