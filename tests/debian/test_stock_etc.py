"""Every text file of a stock /etc that all may read."""

import random
import re
import stat
import subprocess
from pathlib import Path

import pytest

from tests.support.commands import ask, run
from tests.support.files import write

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


def with_a_changed_word(rng, text):
    """None if the text is all comments."""
    lines = re.finditer(r"(?m)^[ \t]*(?![#;]|//)\S[^#\n]*", text)
    words = [word for line in lines for word in re.compile(r"[A-Za-z0-9_]+").finditer(text, *line.span())]
    if not words:
        return None
    word = rng.choice(words)
    return (
        text[: word.start()] + ("7" * len(word[0]) + "1" if word[0].isdigit() else word[0] + "x") + text[word.end() :]
    )


@pytest.mark.parametrize("seed", range(3))
def test_one_changed_word_is_a_finding_in_every_file_and_a_field_in_most(stock_debian, seed):
    """Every text file counts that has no `#!` line: READMEs, keys and sourced shell fragments too."""
    subprocess.run(["cp", "-a", f"{stock_debian}/etc", "etc"], check=True)
    write(
        {"driftline.toml": '[target.etc]\nactual = "etc"\n[[target.etc.rule]]\nmatch = "**"\nsensitive = "secrets"\n'}
    )
    assert run("baseline").code == 0
    rng, changed = random.Random(seed), set()
    for path in sorted(Path("etc").rglob("*")):
        if path.is_symlink() or not path.is_file() or re.match(rb"#!(?!.*nft)|(?s:.*)\0", data := path.read_bytes()):
            continue
        if text := with_a_changed_word(rng, data.decode(errors="surrogateescape")):
            path.write_text(text, errors="surrogateescape")
            changed.add(str(path.relative_to("etc")))

    findings = [finding for finding in ask("check").findings.values() if finding["severity"] != "info"]
    by_field = {finding["resource"] for finding in findings if finding["attribute"] != "@content"}
    print(f"{len(by_field)} of {len(changed)} by field; not {sorted(changed - by_field)}")
    assert changed - {finding["resource"] for finding in ask("check").findings.values()} == set()
    assert len(by_field) >= 0.85 * len(changed)
