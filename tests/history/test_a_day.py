"""A day of deploys, hand edits and reverts under real daemons, read back by command, in SQL and in a browser.

DAY_ETC names a real /etc, of which each host gets a copy. Without it, they get a small one.
"""

import os
import random
import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest
from playwright.sync_api import expect

from driftline.schemas.times import iso
from driftline.system.clock import now
from tests.support.attribution import attributing, logged_in, needs_root
from tests.support.commands import COMMAND, ask, run, sql
from tests.support.etc import build_etc
from tests.support.files import write
from tests.support.fleet import LAKE, own

pytestmark = [pytest.mark.slow, needs_root]

#: For each key: its file, and the line that sets it.
SETTINGS = {
    "ssh/sshd_config:MaxAuthTries": ("ssh/sshd_config", "MaxAuthTries {}"),
    "login.defs:LOGIN_RETRIES": ("login.defs", "LOGIN_RETRIES {}"),
    "default/app:WORKERS": ("default/app", "WORKERS={}"),
    "motd:@content": ("motd", "Hour {}"),
}


class Change(NamedTuple):
    key: str
    before: str
    after: str
    program: str
    reason: str | None


def make(name):
    if real := os.environ.get("DAY_ETC"):
        shutil.copytree(real, f"{name}/etc", symlinks=True)
    else:
        build_etc(Path(name, "etc"))
    for path, line in SETTINGS.values():
        file = Path(name, "etc", path)
        lines = file.read_text().splitlines() if file.exists() else []
        others = [each for each in lines if not each.startswith(re.split("[ =]", line)[0])]
        write({file: "\n".join([*others, line.format(0), ""])})
    config = f'state_dir = "state"\nexport = {{to = "../lake", host = "{name}"}}\n[target.etc]\nactual = "etc"\npreset = "linux"\n'
    write({f"{name}/driftline.toml": config})
    assert run("baseline", *own(name)).code == 0


def live_an_hour(name, rng, values, hour):
    """A deploy, a hand edit, and an apply that reverts that. Returns their changes."""
    deployed, edited = rng.sample(sorted(SETTINGS), 2)

    def change(key, value, program, reason):
        before, after = (SETTINGS[key][1].format(each) if "@" in key else str(each) for each in (values[key], value))
        path, line = SETTINGS[key]
        command = ["sed", "-i", f"s/^{line.format(values[key])}$/{line.format(value)}/", f"{name}/etc/{path}"]
        values[key] = value
        return command, Change(key, before, after, program, reason)

    command, first = change(deployed, hour, "sed", f"CHG-{hour}")
    subprocess.run([*COMMAND, "deploy", *own(name), "--reason", f"CHG-{hour}", "--", *command], check=True, capture_output=True)  # fmt: skip
    recorded = values[edited]
    command, second = change(edited, 100 + hour, "sed", None)
    logged_in(*command)
    run("scan", *own(name))
    drifted = iso(now()), Path(name, "etc", SETTINGS[edited][0]).read_bytes()
    assert run("apply", "--yes", "--force", "--reason", "back", *own(name)).code == 0
    return [first, second, change(edited, recorded, "driftline", "apply: back")[1]], drifted


def listed(events):
    changed = (each for each in events if each["event"] == "changed")
    return [Change(e["key"], e["before"], e["after"], os.path.basename(e["changed_by"]["program"]), e["reason"]) for e in changed]  # fmt: skip


@pytest.mark.parametrize(
    ("names", "hours"), [(["web"], 24), ([f"web{number}" for number in range(6)], 3)], ids=["one", "six"]
)
def test_the_history_of_an_hour_the_texts_and_sql_agree(names, hours, watch, page):
    rng, values = random.Random(len(names)), {name: dict.fromkeys(SETTINGS, 0) for name in names}
    for name in names:
        make(name)
    daemons = {name: attributing(watch, *own(name)) for name in names}
    for hour in range(1, hours + 1):
        began = iso(now())
        lived = {name: live_an_hour(name, rng, values[name], hour) for name in names}
        if hour == 2:
            since, until, happened, then = began, iso(now()), lived, {name: dict(values[name]) for name in names}
            shutil.copytree(f"{names[0]}/etc", "copy", symlinks=True)
    period, first = ("--since", since, "--until", until), names[0]
    for name, (changes, (drifted_at, drifted)) in happened.items():
        assert listed(ask("history", *period, *own(name)).json) == changes
        assert ask("show", SETTINGS[changes[1].key][0], "--at", drifted_at, *own(name)).json["text"] == drifted.decode()

    shown = {str(path.relative_to("copy")): ask("show", os.path.abspath(f"{first}/etc" / path.relative_to("copy")), "--at", until, *own(first)) for path in Path("copy").rglob("*") if path.is_file() and not path.is_symlink()}  # fmt: skip
    exact = {path: ran.json["text"] for path, ran in shown.items() if ran.code == 0 and not ran.json["sensitive"]}
    assert [path for path, text in exact.items() if text != Path("copy", path).read_bytes().decode(errors="backslashreplace")] == []  # fmt: skip
    assert [
        ran.err for ran in shown.values() if ran.code and not re.search("closed to other|binary|ignored", ran.err)
    ] == []
    print(f"{len(exact)} of {len(shown)} files were shown exactly")
    assert exact.keys() >= {path for path, _ in SETTINGS.values()}

    last = "SELECT count(*) AS n FROM change_sets"
    daemons[first].wait(lambda: sql(last, *LAKE) == [{"n": 3 * hours * len(names)}])
    events = ask("history", *period, *LAKE).json
    assert {name: listed(e for e in events if e["host"] == name) for name in names} == {name: each[0] for name, each in happened.items()}  # fmt: skip
    rows = sql(f"SELECT host, key, value FROM state_at('etc', '{until}') WHERE key IN {tuple(SETTINGS)[:3]}", *LAKE)
    assert {(row["host"], row["key"]): row["value"] for row in rows} == {(name, key): str(then[name][key]) for name in names for key in tuple(SETTINGS)[:3]}  # fmt: skip

    url = daemons[first].url if len(names) == 1 else watch("lake", command="fleet").url
    page.goto(f"{url}/activity")
    page.get_by_label("From").fill(since)
    page.get_by_label("To").fill(until)
    page.keyboard.press("Enter")
    rows = page.locator("#activity tbody tr")
    expect(rows).to_have_count(3 * len(names))
    newest_first = [change for name in reversed(names) for change in reversed(happened[name][0])]
    for row, change, outcome in zip(
        rows.all(), newest_first, ["revert", "reverted", "expected"] * len(names), strict=True
    ):
        for text in (change.key, f"{change.before} → {change.after}", change.program, change.reason or ""):
            expect(row).to_contain_text(text)
        expect(row.locator("[data-label=Now]")).to_have_text(outcome)
    deployed = happened[first][0][0]
    path, line = SETTINGS[deployed.key]
    rows.last.get_by_role("link", name="change set").click()
    expect(page.locator("#about")).to_contain_text("CHG-2")
    expect(page.locator("#diffs .added")).to_have_text(f"+{line.format(2)}")
    page.locator("#diffs").get_by_role("link").click()
    page.goto(f"{page.url}&at={until}")
    if len(names) == 1:
        assert page.locator("#text pre").inner_text().split() == Path("copy", path).read_text().split()
    if "@" not in deployed.key:
        expect(page.locator(f'#fields tr[data-key="{deployed.key}"] [data-label=Value]')).to_have_text("2")
