"""Build the wheel, compare it with the tracked sources, and run it, and a git install, outside the checkout."""

import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
LINKED = ("collector", "differ", "exporter", "schemas")


def run(*command: object, cwd: Path) -> str:
    return subprocess.run(list(map(str, command)), cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def main(scratch: Path) -> None:
    # A repository of its own, so that edits count before they are committed and no earlier build does.
    source = scratch / "source"
    tracked = run("git", "ls-files", cwd=ROOT).splitlines()
    for name in tracked:
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, source / name, follow_symlinks=False)
    for arguments in (["init", "-q"], ["add", "-A"], ["-c", "user.name=ci", "-c", "user.email=", "commit", "-qmci"]):
        run("git", *arguments, cwd=source)

    run(sys.executable, "-m", "build", "--outdir", scratch, source, cwd=scratch)
    (wheel,) = scratch.glob("*.whl")
    shipped = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    expected = {f"driftline/{name}" for name in tracked if name.partition("/")[0] in LINKED}
    expected |= {name for name in tracked if name.startswith("driftline/") and not (ROOT / name).is_symlink()}
    if shipped != expected:
        sys.exit(f"the wheel lacks {sorted(expected - shipped)} and should not hold {sorted(shipped - expected)}")

    run(sys.executable, "-m", "venv", "venv", cwd=scratch)
    for origin in (wheel, f"git+{source.as_uri()}"):
        run("venv/bin/pip", "install", "--quiet", "--disable-pip-version-check", origin, cwd=scratch)
        if "caught in" not in run("venv/bin/driftline", "demo", cwd=scratch):
            sys.exit(f"installed from {origin}, the demo caught nothing")
        run("venv/bin/pip", "uninstall", "--quiet", "--yes", "driftline", cwd=scratch)
    print(f"{wheel.name} holds the {len(shipped)} tracked sources, and runs; so does an install from git")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
