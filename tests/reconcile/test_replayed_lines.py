"""One writer's edits of a text are made in the record's copy, and no one else's come along."""

import random

import pytest

from driftline.reconcile.expected.lines import replayed


def replay(record, before, after):
    merged = replayed(*(text.split("|") if text else [] for text in (record, before, after)))
    return None if merged is None else "|".join(merged)


@pytest.mark.parametrize(
    ("record", "before", "after", "merged"),
    [
        ("a", "a|HAND", "a|HAND|new", "a|new"),
        ("a 1|b 1", "a 2|b 1", "a 2|b 3", "a 1|b 3"),
        ("a 1|b 1", "a 2|b 1|HAND x", "a 1|b 2", "a 1|b 2"),
        ("a|b|c", "a|c", "a|c|d", "a|b|c|d"),
        ("a|b", "a", "a|c", "a|b|c"),
        ("a|b", "a", "a|b|c", "a|b|c"),
        ("a 1", "a 2", "a 3", None),
        ("deny x y", "deny y", "deny y z", None),
        ("m|n", "m|n|HAND", "HAND|m|n", None),
        ("m|n", "m|n|k HAND", "  j HAND|m|n", None),
        ("a|b|c|d", "a|b|d", "a|X|Y|Z", None),
    ],
)
def test_a_merge(record, before, after, merged):
    assert replay(record, before, after) == merged


def edited(rng, lines, mark):
    lines = list(lines)
    for number in range(rng.randint(1, 3)):
        at, action = rng.randrange(len(lines)), rng.choice(["insert", "set", "extend", "delete", "move", "indent"])
        if action == "insert":
            lines.insert(at, f"{rng.choice(['echo', f'n{mark}{number}'])} {mark}{number}")
        elif action == "set":
            lines[at] = f"{lines[at].split()[0]} {mark}{number}"
        elif action == "extend":
            lines[at] += f",{mark}{number}"
        elif action == "delete":
            del lines[at]
        elif action == "move":
            lines.insert(rng.randrange(len(lines)), lines.pop(at))
        else:
            lines[at] = f"  {lines[at]}"
    return lines


def test_no_foreign_word_enters_and_no_own_word_is_lost():
    rng, merges = random.Random(1), 0
    record = [*(f"key{number} value{number}" for number in range(5)), *(f"echo text{number}" for number in range(4))]
    for _ in range(5000):
        before = edited(rng, record, "HAND")
        after = edited(rng, before, "OWN")
        if (merged := replayed(record, before, after)) is not None:
            merges += 1
            assert "HAND" not in "".join(merged), (before, after)
            assert "".join(merged).count("OWN") == "".join(after).count("OWN"), (before, after)
    assert merges > 2500
