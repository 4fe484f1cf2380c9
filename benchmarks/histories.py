"""Long histories, made by the real cycle on real files."""

import random
import shutil
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from driftline.collector.source import Request
from driftline.engine.causes import CycleCause
from driftline.schemas.config import Target
from driftline.service.service import Service
from driftline.statedir.lock import Lock
from driftline.statedir.names import StateDir
from driftline.statedir.targets import Definitions, save_known

_CHURNING = 1000


@contextmanager
def _scanning(folder: Path) -> Iterator[tuple[Callable[[], object], Callable[[], int]]]:
    """Gives a function that scans, and one that gives the database's size."""
    state = StateDir(str(folder / "state"))
    target = Target(actual=f"{folder}/actual", record=f"{folder}/record.infra", defaults=f"{folder}/defaults.txt")
    with closing(Lock(state)), closing(Service(state)) as service:
        definitions = Definitions({"default": target})
        service.targets.replace_all(definitions)
        save_known(state, definitions)  # So that later commands know the target.
        runner = service.targets.runner("default")

        def size() -> int:
            service.store.database.publish()
            return Path(state.database).stat().st_size

        yield lambda: runner.scan(Request(), CycleCause(), full=True), size


def churned(reference: Path, folder: Path, changes: int) -> tuple[Path, int, int]:
    """The reference estate, with items that drift to random values and come back.

    Each change opens or closes an episode. Returns the state directory, the changes and the bytes that they took.
    """
    shutil.copytree(reference, folder, ignore=shutil.ignore_patterns("state"))
    files, rng = [folder / f"actual/churn/r{n:04}/size" for n in range(_CHURNING)], random.Random(4)
    with (folder / "record.infra").open("a") as record:
        for file in files:
            file.parent.mkdir(parents=True)
            file.write_text("v0000000")
            record.write(f'resource churn "{file.parent.name}" {{ size = v0000000 }}\n')
    with _scanning(folder) as (scan, size):
        scan()
        before = size()
        for number in range(changes // _CHURNING):
            for file in files:
                with file.open("r+") as stream:
                    stream.write(f"v{0 if number % 2 else rng.randrange(1, 10**7):07}")
            scan()
            if number % 20 == 0:
                size()  # As the daemon publishes now and then.
        return folder / "state", changes, size() - before


def with_empty_snapshots(reference: Path, folder: Path, snapshots: int) -> int:
    """The bytes that they took."""
    shutil.copytree(reference, folder, ignore=shutil.ignore_patterns("state"))
    with _scanning(folder) as (scan, size):
        scan()
        before = size()
        for number in range(snapshots):
            scan()
            if number % 100 == 0:
                size()
        return size() - before
