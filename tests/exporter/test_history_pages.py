"""The pages about the past: activity's outcomes, a change set, a file, and what a fleet adds."""

import json
import os
import shlex

import pytest
from playwright.sync_api import expect

from tests.support.attribution import attributing, logged_in, needs_root
from tests.support.commands import run, spawn
from tests.support.deploys import deploy
from tests.support.files import write
from tests.support.fleet import LAKE, SSHD, export, make_host
from tests.support.history import edit, start
from tests.support.network import http

pytestmark = pytest.mark.slow


def api(daemon, path):
    status, body = http(f"{daemon.url}/api/v1/{path}")
    assert status == 200, body
    return json.loads(body)


@needs_root
def test_each_change_set_has_its_outcome(watch):
    write(
        {"driftline.toml": '[target.etc]\nactual = "etc"\n'} | {f"etc/{name}.ini": "[s]\nx = 1\n" for name in "abcdef"}
    )
    run("baseline")
    daemon = attributing(watch)

    def by_hand(script):
        logged_in("sh", "-c", script)
        run("scan")

    for script in ("sed -i s/1/2/ etc/a.ini", "sed -i s/2/3/ etc/a.ini", "sed -i s/1/2/ etc/b.ini", "rm etc/b.ini"):
        by_hand(script)
    for script in ("sed -i s/1/2/ etc/c.ini", "sed -i s/2/1/ etc/c.ini", "sed -i s/1/2/ etc/d.ini"):
        by_hand(script)
    run("adopt", "d.ini")
    deploy("sed -i s/1/2/ etc/e.ini", "good")
    deploy("sed -i s/1/2/ etc/f.ini; false", "bad")
    found = daemon.wait(lambda: (sets := api(daemon, "activity")["change_sets"])[0]["failed"] and sets)
    assert [each["outcome"] for each in reversed(found)] == [
        *("superseded", "open", "superseded", "open"),
        *("reverted", "revert", "adopted", "expected", "open"),
    ]
    assert [each["failed"] for each in found] == [True] + [False] * 8
    assert "failed deploy" in http(f"{daemon.url}/change-set?id={found[0]['id']}")[1]
    assert http(f"{daemon.url}/finding?target=etc&key=e.ini:s.x")[0] == 200


def test_failed_deploys_over_drift_have_their_outcomes(watch):
    start({"a.ini": "port = 22\n"})
    edit({"a.ini": "port = 2222\n"})
    for port in (1111, 3333, 22):
        deploy(f"echo 'port = {port}' > etc/a.ini; false", f"to {port}")
    found = api(watch(), "activity")["change_sets"]
    assert [each["outcome"] for each in reversed(found)] == ["superseded", "superseded", "reverted", "revert"]


def test_each_element_of_a_list_has_a_page(watch):
    start({"c.json": '{"l": [1, 2]}'})
    assert http(f"{watch().url}/finding?target=etc&key=c.json:l[1]")[0] == 200


def test_a_change_set_leads_to_its_file_and_that_to_each_version(watch, page):
    start({"motd": "first <b>\n"})
    edit({"motd": "second\n"})
    edit({"motd": "first <b>\n"})
    daemon = watch()
    page.goto(f"{daemon.url}/finding?target=etc&key={os.path.abspath('etc/motd')}:@content")
    expect(page.locator("#difference .added").last).to_have_text("+second")
    page.goto(f"{daemon.url}/activity?q=Change+set+1")
    expect(page.locator("h1")).to_have_text("Change set 1 in etc reverted")
    page.locator("#diffs a").click()
    expect(page.locator("#text pre")).to_have_text("first <b>")
    page.locator("#versions tbody tr").nth(1).get_by_role("link").first.click()
    expect(page.locator("#text pre")).to_have_text("second")
    for path in ("change-set?id=9", "file?target=etc&path=nowhere", "file?target=other&path=motd"):
        assert http(f"{daemon.url}/{path}")[0] == 404


def test_pages_of_activity_show_each_decision_once(watch):
    start({"a": "0\n"})
    for number in range(1, 6):
        edit({"a": f"{number}\n"})
        run("adopt", "a", "--reason", number)
    daemon = watch()
    pages = [api(daemon, f"activity?limit=2&offset={offset}") for offset in (0, 2, 4)]
    assert [[each["reason"] for each in page["decisions"]] for page in pages] == [["5", "4"], ["3", "2"], ["1", None]]


def test_a_fleet_names_the_hosts_and_fits_a_phone(watch, page):
    long_host, shared = "a" * 60 + ".example.org", "x" * 100
    for name, value in {"a": "1", "b": "1", "c": "2", "d": None, "e": "1"}.items():
        make_host(name, host=long_host if name == "b" else name)
        export(name, {"ssh/sshd_config": f"{SSHD}AuthorizedPrincipalsCommand {shared}{value}\n"} if value else {})
    run("retire", "e", *LAKE)
    fleet = watch("lake", command="fleet")
    key = "ssh/sshd_config:AuthorizedPrincipalsCommand"
    page.goto(f"{fleet.url}/finding?host=a&target=etc&key={key}")
    for group, hosts in {"alike": [long_host], "different": ["c"], "lacking": ["d"]}.items():
        expect(page.locator(f"#{group} a")).to_have_text(hosts)
    listing = shlex.split(page.locator("#others .command").inner_text())[1:]
    assert spawn(*listing, cwd="/").out == f"a,{long_host},c\n"

    page.goto(f"{fleet.url}/activity?q=Principals")
    expect(page.locator("#activity tr", has_text="retired").get_by_role("link").nth(1)).to_have_text("e")
    expect(page.locator("#activity pre").last).to_be_hidden()
    page.locator("#activity summary").last.click()
    expect(page.locator("#activity pre").last).to_have_text(f"{shared}1")
    assert "is retired" in http(f"{fleet.url}/?host=e")[1]
    retired = api(fleet, "change-set?host=e&id=1")
    assert (retired["keys"], retired["outcome"]) == ([key], "unmanaged")
    assert [api(fleet, f"activity?q=change+set+{number}")["total"] for number in (1, 2)] == [4, 0]

    paths = ("/", "/hosts", "/activity", f"/?host={long_host}", f"/change-set?host={long_host}&id=1", f"/finding?host={long_host}&target=etc&key={key}", f"/file?host={long_host}&target=etc&path=ssh/sshd_config")  # fmt: skip
    words_in_two_lines = """() => [...document.querySelectorAll("code.key, code.key a")].flatMap((key) => [...key.childNodes])
        .filter((node) => { const range = new Range(); range.selectNode(node); return node.data && range.getClientRects().length > 1 })
        .map((node) => node.data)"""
    for width in (375, 800):
        page.set_viewport_size({"width": width, "height": 700})
        for path in paths:
            assert page.goto(fleet.url + path).status == 200
            assert page.evaluate("() => document.documentElement.scrollWidth") <= width, path
            assert page.evaluate(words_in_two_lines) == [], path
