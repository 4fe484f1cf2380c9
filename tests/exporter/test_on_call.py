"""The page, as someone on call uses it."""

import os
import pty
import shlex
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from driftline.schemas.times import DAY
from driftline.system.clock import now
from tests.support.commands import COMMAND, ask, run
from tests.support.files import write
from tests.support.network import http

pytestmark = pytest.mark.slow

CONFIG = 'attribution = false\n[target.t]\nactual = "etc"\n'


@pytest.fixture
def tree():
    write(
        {"driftline.toml": CONFIG, "etc/a.ini": "[s]\nx = 1\ny = 1\n", "etc/b.ini": "[s]\nz = 1\n", "etc/motd": "hi\n"}
    )
    run("baseline")


def test_activity_shows_what_drifted_and_closed_overnight(tree, watch, page):
    daemon = watch()
    write({"etc/a.ini": "[s]\nx = 2\ny = 1\n"})
    daemon.expect({"a.ini:s.x"})
    run("apply", "--yes", "--reason", "CHG-7 <b>")
    page.goto(daemon.url)
    page.get_by_role("link", name="Activity").click()
    rows = page.locator("#activity tbody tr")
    expect(rows.locator("[data-label=Now]")).to_have_text(["revert", "reverted", "baseline"])
    expect(rows.first).to_contain_text("using driftlineapply: CHG-7 <b>")
    expect(rows.first).to_contain_text("a.ini:s.x 2 → 1")
    page.get_by_label("Key, person").fill(" chg-7 <")
    page.keyboard.press("Enter")
    expect(rows).to_have_count(1)
    page.goto(f"{daemon.url}/activity?q=a.ini:*.x&offset=500")
    expect(page.locator("#activity")).to_contain_text("past the end, so this is the last: 1 to 2 of 2")
    rows.last.get_by_role("link", name="a.ini").click()
    expect(page.locator("h1 .badge")).to_have_text("closed")
    expect(page.locator("#difference pre")).to_have_text(["1", "2"])


def test_no_page_looks_clean_when_it_cannot_see(tree, watch, page):
    write({"token": "0123456789abcdef", "driftline.toml": f'token_file = "token"\n{CONFIG}'})
    daemon = watch()
    page.set_extra_http_headers({"Authorization": "Bearer 0123456789abcdef"})
    page.set_viewport_size({"width": 800, "height": 300})
    page.goto(f"{daemon.url}/report")
    os.rename("etc", "gone")
    expect(page.locator("#coverage")).to_contain_text("Not seen: t")
    expect(page).to_have_title("blind · Report · Driftline")
    page.goto(f"{daemon.url}/finding?target=t&key=motd")
    expect(page.locator("h1 .badge")).to_have_text("blind")
    os.rename("gone", "etc")
    write({"driftline.toml": "broken = ["})
    daemon.process.send_signal(signal.SIGHUP)
    page.goto(daemon.url)
    expect(page.locator("#coverage")).to_contain_text("The config was not reloaded")

    write({"token": "fedcba9876543210", "driftline.toml": f'token_file = "token"\n{CONFIG}'})
    daemon.process.send_signal(signal.SIGHUP)
    expect(page.get_by_role("alert")).to_contain_text("The token is no longer accepted")
    page.set_extra_http_headers({"Authorization": "Bearer fedcba9876543210"})
    expect(page).to_have_title("clean · Driftline")
    expect(page.locator(".badge.clean")).to_have_count(2)
    daemon.stop()
    expect(page).to_have_title("no answer · Driftline")
    expect(page.locator(".badge.clean")).to_have_count(0)
    page.evaluate("() => scrollTo(0, 9999)")
    expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)


def test_a_refresh_keeps_a_selection_the_scrolling_and_a_click(tree, watch, page):
    write({"etc/b.ini": "[s]\nz = 2\n"})
    daemon = watch()
    page.set_viewport_size({"width": 900, "height": 400})
    page.goto(f"{daemon.url}/finding?target=t&key=b.ini:s.z")
    page.locator(".command").first.click()
    selected, scrolled = page.evaluate("() => [getSelection().toString(), scrollY]")
    assert selected.startswith("driftline apply")
    write({"etc/b.ini": "[s]\nz = 3\n"})
    expect(page.locator("#difference pre").last).to_have_text("3")
    assert page.evaluate("() => [getSelection().toString(), scrollY]") == [selected, scrolled]

    page.goto(daemon.url)
    page.locator("#findings a").hover()
    page.mouse.down()
    write({"etc/a.ini": "[s]\nx = 2\ny = 2\n"})
    with page.expect_response(lambda response: "a.ini" in response.text()):
        pass
    page.mouse.up()
    expect(page.locator("h1")).to_contain_text("b.ini:s.z")


def test_a_findings_page_is_true_and_its_ack_records_a_real_reason(tree, watch, page):
    daemon = watch()
    os.unlink("etc/a.ini")
    daemon.expect({"a.ini"})
    page.goto(f"{daemon.url}/finding?target=t&key=a.ini")
    write({"etc/a.ini": "[s]\nx = 2\ny = 1\n"})
    expect(page.locator("h1 .badge")).to_have_text("drifting")
    expect(page.locator("#timeline")).to_contain_text("a.ini:s.x")
    page.locator("#related a").click()

    offered = page.locator(".command", has_text=" ack ")
    controller, terminal = pty.openpty()
    os.write(controller, b"typed\n")
    subprocess.run([*COMMAND, *shlex.split(offered.inner_text())[1:]], stdin=terminal, capture_output=True, check=True)
    assert ask("status").findings["a.ini:s.x"]["acknowledged_reason"] == "typed"
    page.get_by_role("textbox").fill("it's $(meant)")
    page.keyboard.press("Enter")
    expect(offered).to_contain_text("meant")
    run(*shlex.split(offered.inner_text())[1:])
    assert ask("status").findings["a.ini:s.x"]["acknowledged_reason"] == "it's $(meant)"
    page.goto(f"{daemon.url}/finding?target=t&key=motd")
    expect(page.locator("h1 .badge")).to_have_text("never drifted")


def test_links_and_searches_as_people_make_them_and_many_readers_at_once(tree, watch, page):
    write({"etc/a.ini": "[s]\nx = 2\ny = 2\n", "etc/b.ini": "[s]\nz = 2\n"})
    daemon = watch()
    for query, rows in {
        "offset=900": 3,
        "q=+a.ini:s.x+": 1,
        "q=**/*.ini:s.z": 1,
        "q=a.*": 2,
        "utm_source=chat": 3,
    }.items():
        page.goto(f"{daemon.url}/?{query}")
        expect(page.locator("#findings tbody tr")).to_have_count(rows)
    with ThreadPoolExecutor(20) as pool:
        assert set(pool.map(lambda _: http(f"{daemon.url}/report?utm_source=chat")[0], range(20))) == {200}


def test_the_report_on_a_phone(scan_at, watch, page):
    write({"record.infra": 'resource vm "a" { x = 1 }', "actual/vm/a/x": "1"})
    scan_at(now() - 21 * DAY)
    write({"actual/vm/a/x": "2"})
    scan_at(now() - 20 * DAY)
    page.set_viewport_size({"width": 340, "height": 700})
    page.goto(f"{watch().url}/report")
    page.get_by_role("combobox").select_option("default")
    page.get_by_role("button").click()
    for period, days in (("24 hours", 1), ("7 days", 7), ("30 days", 22)):
        page.get_by_role("link", name=period).click()
        expect(page.locator(".tiles li", has_text="item-days")).to_have_text(f"{min(days, 21)}item-days")
        expect(page.locator(".chart g")).to_have_count(days)
    assert "target=default" in page.url
    edges = page.locator(".chart text, td").evaluate_all("all => all.map(each => each.getBoundingClientRect())")
    assert [edge for edge in edges if edge["left"] < 0 or edge["right"] > 340] == []
