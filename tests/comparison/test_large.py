"""Large and repetitive inputs get the same answers as small ones. The benchmarks show what they cost."""

import json
import random
import subprocess
from pathlib import Path

import pytest

from benchmarks.growth_cases import CASES, FORMATS
from driftline.schemas.keys import Key, Style
from driftline.schemas.patterns import Pattern, PatternIndex
from driftline.system.alignment import unified
from tests.support.commands import TREES, ask, run, spawn
from tests.support.files import stored_bytes, write
from tests.support.programs import program


@pytest.mark.parametrize("seed", range(12))
def test_git_applies_each_diff(seed):
    rng = random.Random(seed)
    old = [f"{rng.randrange(rng.choice((3, 1000)))}\n" for _ in range(rng.choice((0, 5, 40, 900)))]
    new = [each for line in old for each in rng.choices(([line], [], ["new\n"], [line, line]), (20, 1, 1, 1))[0]] + [
        "end\n"
    ]
    write({"f": "".join(old), "patch": "--- a/f\n+++ b/f\n" + "".join(unified(old, new, 3, "\n"))})
    subprocess.run([program("git"), "apply", "patch"], check=True)
    assert Path("f").read_text() == "".join(new)


@pytest.mark.parametrize("kinds", [5000, 3])
def test_two_edits_of_a_long_list_are_two_findings(kinds):
    values = [f"v{number % kinds}" for number in range(5000)]
    edited = ["first", *values[:4990], "other", *values[4991:]]
    write({"golden/a.json": json.dumps({"list": values}), "actual/a.json": json.dumps({"list": edited})})
    assert sorted(actual for _, actual in ask("check", *TREES).values.values()) == ["first", "other"]


def test_a_key_past_the_nesting_limit_is_refused_before_it_is_parsed():
    write(CASES["A TOML key of dotted parts"].build(20_000).files)
    assert "line 1: nested more than 100 levels deep" in run("check", *TREES).out


@pytest.mark.slow
@pytest.mark.parametrize("name", FORMATS)
def test_many_fields_are_put_back_at_once_and_the_ignored_one_stays(name):
    files, command = CASES[f"`apply` of 1% of the fields of {name}"].build(1000)
    write(files)
    assert run(*command).code == 0
    lines = zip(Path("actual", name).read_text().split("\n"), files[f"golden/{name}"].split("\n"), strict=True)
    assert ["two" in line for line, recorded in lines if line != recorded] == [True]


@pytest.mark.parametrize("style", Style)
def test_an_index_finds_what_each_pattern_would(style):
    rng, words = random.Random(1), ["a", "ab", "b", "c"]
    separator = "/" if style is Style.SLASHED else "."
    texts = {
        separator.join(rng.choices([*words, "*", "**", "a*", "*b", "**.c"], k=rng.randint(1, 3))) for _ in range(200)
    }
    patterns = [Pattern(style, text) for text in sorted(texts)]
    index = PatternIndex(patterns)
    for _ in range(200):
        key = Key(tuple(rng.choices(words, k=rng.randint(1, 3))), tuple(rng.choices(words, k=rng.randint(0, 2))))
        assert index.matching(key) == [at for at, pattern in enumerate(patterns) if pattern.matches(key)]


@pytest.mark.parametrize(
    "member",
    ['"dbPassword": ["CANARY"]', '"a": {"value": "CANARY", "x": 1, "name": "TOKEN"}', '"a": ["--password", "CANARY"]', '"auth token (old)": "CANARY"'],
)  # fmt: skip
@pytest.mark.parametrize("size", [1, 3000])
def test_a_file_of_any_size_keeps_no_secret_that_only_its_fields_give_away(member, size):
    filler = json.dumps({f"country{number}": "Turkey" for number in range(size)})[1:]
    write({"etc/a.json": f"{{{member}, {filler}"})
    run("baseline", "etc")
    assert b"CANARY" not in stored_bytes(".driftline")


@pytest.mark.slow
def test_the_secrets_that_the_second_process_finds_are_sealed():
    write({f"etc/{number}.ini": f"[s]\npassword = CANARY-{number}\n" for number in range(600)})
    assert spawn("baseline", "etc").code == 0
    assert b"CANARY" not in stored_bytes(".driftline")
    assert "sha256:" not in Path(".driftline/baselines/default.json").read_text()
    assert run("check").code == 0
