"""Every text file of a stock /etc that all may read."""

import stat
import subprocess
from pathlib import Path

import pytest

from tests.support.commands import ask, run

pytestmark = pytest.mark.debian

MARK = b"EDITED"


def open_texts():
    for path in sorted(Path("etc").rglob("*")):
        is_open = all(each.lstat().st_mode & stat.S_IROTH for each in (path, *path.parents[:-1]))
        if is_open and stat.S_ISREG(path.lstat().st_mode) and b"\0" not in (data := path.read_bytes()):
            yield path, data


def appended(data):
    return data + b"%s yes\n" % MARK


def changed_in_the_middle(data):
    lines = data.split(b"\n")
    middle = next((n for n in range(len(lines) // 2, len(lines)) if lines[n].strip()), 0)
    lines[middle] = MARK + b" " + lines[middle]
    return b"\n".join(lines)


@pytest.mark.parametrize("edit", [appended, changed_in_the_middle])
def test_a_one_line_edit_is_found_shown_and_restored(stock_debian, edit):
    subprocess.run(["cp", "-a", f"{stock_debian}/etc", "etc"], check=True)
    assert run("baseline", "etc").code == 0
    originals = dict(open_texts())
    for path, data in originals.items():
        path.write_bytes(edit(data))

    findings = ask("check").findings.values()
    shown = {f["resource"] for f in findings if MARK.decode().lower() in f"{f['key']}{f['actual']}{f['diff']}".lower()}
    assert sorted({str(path.relative_to("etc")) for path in originals} - {name.strip('"') for name in shown}) == []
    ran = ask("apply", "--yes")
    assert (ran.code, ran.held) == (0, {})
    assert dict(open_texts()) == originals
    print(f"{len(originals)} files")
