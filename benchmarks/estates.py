"""Synthetic estates with known drift: resources of 20 attributes, one file each, of which about 1% differ."""

import json
import random
import shutil
import subprocess
from bisect import bisect
from pathlib import Path
from typing import NamedTuple

_TYPES = ("machine", "queue", "network", "data_store", "object_store")
_FATES = ("out_of_record", "provider_default", "missing_item", "manual_change", None)
_ODDS = (0.002, 0.004, 0.005, 0.01)


class Estate(NamedTuple):
    folder: Path
    items: int

    @property
    def actual(self) -> Path:
        return self.folder / "actual"

    @property
    def truth(self) -> dict[str, str]:
        """The kind of each key that has drifted."""
        return dict(json.loads((self.folder / "truth.json").read_text()))

    @property
    def options(self) -> list[str]:
        names = {"record": "record.infra", "actual": "actual", "defaults": "defaults.txt"}
        return [f"--{option}={self.folder / name}" for option, name in names.items()]

    def clean_files(self, count: int) -> list[Path]:
        truth, rng, found = self.truth, random.Random(2), dict[Path, None]()
        while len(found) < count:
            parts = (*_resource(rng.randrange(self.items // 20)), f"a{rng.randrange(20):02d}")
            if ".".join(parts) not in truth:
                found[self.actual.joinpath(*parts)] = None
        return list(found)

    def git(self, *arguments: str) -> list[str]:
        """A git command on the tree, whose repository lies outside it and is made on first use."""
        git = ["git", f"--git-dir={self.folder}/git", f"--work-tree={self.actual}", "-c", "gc.auto=0"]
        if not (self.folder / "git/COMMIT_EDITMSG").exists():
            for step in ("init -q", "add -A", "-c user.name=bench -c user.email= commit -qm estate"):
                subprocess.run([*git, *step.split()], check=True)
        return [*git, *arguments]


def _resource(number: int) -> tuple[str, str]:
    return _TYPES[number % len(_TYPES)], f"r{number:06d}"


def estate(home: Path, items: int) -> Estate:
    """Kept from one run to the next."""
    made = Estate(home / f"estate-{items}", items)
    if (made.folder / "truth.json").exists():
        return made
    shutil.rmtree(made.folder, ignore_errors=True)
    rng, truth, lines = random.Random(1), dict[str, str](), []
    for kind, name in map(_resource, range(items // 20)):
        (folder := made.actual / kind / name).mkdir(parents=True)
        pairs = []
        for attribute in (f"a{number:02d}" for number in range(20)):
            value, fate = f"v{rng.randrange(1_000_000)}", _FATES[bisect(_ODDS, rng.random())]
            if fate not in ("out_of_record", "provider_default"):
                pairs.append(f'{attribute} = "{value}"')
            if fate != "missing_item":
                (folder / attribute).write_text(f"{value}x\n" if fate == "manual_change" else f"{value}\n")
            if fate:
                truth[f"{kind}.{name}.{attribute}"] = fate
        lines.append(f'resource {kind} "{name}" {{ {"  ".join(pairs)} }}\n')
    (made.folder / "record.infra").write_text("".join(lines))
    (made.folder / "defaults.txt").write_text("".join(f"{k}\n" for k in truth if truth[k] == "provider_default"))
    (made.folder / "truth.json").write_text(json.dumps(truth))
    return made
