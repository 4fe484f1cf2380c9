"""`python -m tests.releases.record N`, with the release of format N installed, writes tests/releases/formatN."""

import json
import os
import sys
import tarfile
import tempfile
from pathlib import Path

from tests.releases.names import public_names
from tests.releases.scenario import answers, play


def _anonymous(member):
    member.uname = member.gname = ""
    return member


def record(folder):
    folder.mkdir()  # What a release wrote is never written again.
    os.umask(0o022)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        play()
        (folder / "answers.json").write_text(json.dumps(answers(), indent=1) + "\n")
        with tarfile.open(folder / "stored.tar.xz", "w:xz") as archive:
            archive.add(".", filter=_anonymous)
        (folder / "names.txt").write_text("\n".join(public_names()) + "\n")


if __name__ == "__main__":
    record(Path(__file__).absolute().parent / f"format{sys.argv[1]}")
