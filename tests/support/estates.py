"""Seeded random records and trees, for property tests."""

import json
import os

import tomlkit
import yaml

from tests.support.commands import TREES
from tests.support.files import write


def random_estate(rng, kind):
    """A record of attributes and a tree that differ in every way. Returns the options that name them."""
    scalars = [
        "1",
        "2",
        "1.10",
        "true",
        "no",
        "",
        "a b",
        'q"#\\',
        "é: [x",
        "two\nlines",
        " pad ",
        "0640",
        '{"j": 1}',
        '{"j": 2, "k": [1]}',
    ]

    def value(depth):
        shape = rng.random()
        if shape < 0.2 and depth < 2:
            return {name: value(depth + 1) for name in rng.sample(["p", "q", "r.s"], rng.randint(1, 2))}
        return rng.choices(["x", "y", "z"], k=rng.randint(1, 3)) if shape < 0.35 else rng.choice(scalars)

    def side():
        names = rng.sample(["a", "b", "c d"], rng.randint(1, 3))
        return {name: {key: value(0) for key in rng.sample("wxyz", rng.randint(1, 4))} for name in names}

    def infra(node):
        if isinstance(node, dict):
            return "{" + rng.choice([" ", "\n"]).join(f"{json.dumps(k)} = {infra(v)}" for k, v in node.items()) + "}"
        return json.dumps(node, ensure_ascii=False)

    def lay(path, node):
        if isinstance(node, dict) and (path.count("/") < 3 or rng.random() < 0.7):
            for name, member in node.items():
                lay(f"{path}/{name}", member)
        else:
            write({path: f"{node if isinstance(node, str) else json.dumps(node)}\n"})

    record = {"vm": side() | {"same": {"n": "1"}}}
    spell = {
        "infra": lambda: "\n".join(f'resource vm "{name}" {infra(body)}' for name, body in record["vm"].items()),
        "yaml": lambda: yaml.safe_dump(record, default_flow_style=rng.choice([False, None, True])),
        "json": lambda: json.dumps(record, indent=rng.choice([None, 2])),
        "toml": lambda: tomlkit.dumps(record),
    }
    write({f"record.{kind}": spell[kind]()})
    lay("actual/vm", side() | {"same": {"n": "1"}, "extra": {"n": "1"}})
    return ["--record", f"record.{kind}", "--actual", "actual"]


def random_trees(rng):
    def fill(folder, depth):
        os.mkdir(folder, rng.choice([0o755, 0o775]))
        for name in rng.sample(["a", "b.env", "c.json", "d e"], rng.randint(1, 4)):
            shape, path = rng.random(), f"{folder}/{name}"
            if shape < 0.3 and depth < 2:
                fill(path, depth + 1)
            elif shape < 0.45:
                os.symlink(rng.choice(["a", "..", "/nowhere"]), path)
            else:
                write(
                    {
                        path: rng.choice(
                            ["A=1\nB=2\n", "B=3\n# c\n", '{"a": [1]}', '{"a": [1, 2], "b": 1}', "", b"\0\xff"]
                        )
                    }
                )
                os.chmod(path, rng.choice([0o644, 0o755]))

    for side in ("golden", "actual"):
        fill(side, 0)
    write({"golden/same": "1", "actual/same": "1", "actual/extra": "1"})
    return TREES
