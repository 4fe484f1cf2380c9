"""Whatever hands and deploys do to the same files, no hand edit enters the baseline or a deploy's change set."""

import os
import random
import shlex
import sys
from itertools import count

import pytest

from tests.support.attribution import attributing, change_sets, logged_in, needs_root
from tests.support.commands import run
from tests.support.deploys import deploy, deploying, recorded_files
from tests.support.files import write

pytestmark = [needs_root, pytest.mark.slow]

ROUNDS = 8
FILES = {
    "t/job.sh": "echo one\necho two\necho three\n",
    "t/app.ini": "[main]\nfirst = one\nsecond = two\nthird = three\n",
    "t/users.yaml": "users:\n- name: one\n- name: two\n- name: three\n",
    "t/line.json": '{"list": ["one", "two"], "other": "three"}\n',
}
# Arguments: a seed, a word that marks the edit, and what may be done. It edits whichever files are there by then.
EDITOR = r"""
import os, random, re, shutil, sys, time
from pathlib import Path
rng, word = random.Random(sys.argv[1]), sys.argv[2]
for action in sys.argv[3:]:
    path = rng.choice(sorted(Path("t").glob("*.*")))
    text = path.read_text()
    lines = text.splitlines(keepends=True)
    line = {".sh": f"echo {word}\n", ".ini": f"k{word} = v\n", ".yaml": f"- name: {word}\n"}.get(path.suffix)
    other = path.with_stem(f"f{rng.randrange(10**6)}")
    values = list(re.finditer(r"(one|two|three|DEP\d+|HAND\d+)(?=[\n\"])", text))
    if action == "insert" and line:
        lines.insert(rng.randint(1, len(lines)), line)
        path.write_text("".join(lines))
    elif action == "insert":
        path.write_text(text.replace("[", f'["{word}", '))
    elif action in ("set", "extend") and values:
        value = rng.choice(values)
        path.write_text(text[: value.end() if action == "extend" else value.start()] + word + text[value.end() :])
    elif action == "rename-field":
        path.write_text(re.sub(r"\b(first|second|users|list|other|echo)\b", r"\1x", text))
    elif action == "sort":
        path.write_text("".join(lines[:1] + sorted(lines[1:])))
    elif action == "rename":
        path.rename(other)
    elif action == "rename-and-edit":
        path.rename(other)
        other.write_text(re.sub(r"\b(one|two)\b", word, text))
    elif action == "rename-and-reformat":
        path.unlink()
        other.write_text(text.replace(", ", ",\n  ").replace(" = ", "="))
    elif action == "split":
        path.write_text("".join(lines[: len(lines) // 2 + 1]))
        other.write_text("".join(lines[len(lines) // 2 + 1 :]) or "empty\n")
    elif action == "copy":
        shutil.copy(path, other)
    elif action == "out-and-back":
        path.rename("away")
        time.sleep(0.4)
        os.rename("away", path)
    elif action == "create":
        other.with_suffix(".sh").write_text(f"true\necho {word}\n")
    elif action == "setuid":
        path.chmod(0o4755)
"""
BY_HAND = ["insert", "insert", "set", "set", "extend", "rename", "create", "setuid"]
DEPLOYED = ["insert", "insert", "set", "extend", "rename-field", "sort", "rename", "rename", "copy", "out-and-back"]
DEPLOYED += ["rename-and-edit", "rename-and-reformat", "split"]


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 2))))
def test_no_hand_edit_enters_the_baseline_or_a_deploys_change_set(watch, seed):
    write(FILES | {"t/untouched": "", "edit.py": EDITOR, "driftline.toml": '[target.t]\nactual = "t"\n'})
    run("baseline")
    attributing(watch)
    rng, numbers = random.Random(seed), count(100)
    good_deploys = []

    def script(mark, actions):
        chosen = rng.choices(actions, k=rng.randint(1, 3))
        return shlex.join([sys.executable, "-S", "edit.py", str(rng.random()), f"{mark}{next(numbers)}", *chosen])

    def by_hand():
        logged_in("sh", "-c", script("HAND", BY_HAND))
        run("scan")

    def a_deploy():
        reason = f"CHG-{next(numbers)}"
        if rng.random() < 0.3:
            return script("BAD", DEPLOYED), "false", reason
        good_deploys.append(reason)
        return script("DEP", DEPLOYED), f"touch t/{reason}", reason

    def deploy_at_once():
        first, last, reason = a_deploy()
        deploy(f"{first}; {last}", reason)

    for _ in range(ROUNDS):
        if rng.random() < 0.6:
            by_hand()
        if rng.random() < 0.5:
            deploy_at_once()
        else:
            with deploying(*a_deploy()):
                rng.choice([by_hand, deploy_at_once])()
        assert_recorded_without("HAND", "BAD")

    assert set(good_deploys) <= set(recorded_files())
    for each in change_sets():
        if each["reason"] and each["open"]:
            run("adopt", "--change-set", str(each["id"]))
    assert_recorded_without("HAND")


def assert_recorded_without(*marks):
    for path, (text, mode) in recorded_files().items():
        assert not any(mark in text for mark in marks), f"{path}: {text}"
        assert mode.startswith("0"), path
