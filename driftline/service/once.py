"""Compare once and store nothing. This needs neither DuckDB nor the state directory's lock."""

from collections.abc import Callable

from driftline.collector.source import Request
from driftline.cycle import Occasion, Tracker
from driftline.schemas.config import Target
from driftline.schemas.errors import DriftlineError
from driftline.schemas.results import TargetResult, failed
from driftline.schemas.state import StateDir
from driftline.service.home import reader_key
from driftline.service.runner import Context, Runner


def look_once(state: StateDir, name: str, target: Target, progress: Callable[[int], None] | None = None) -> Tracker:
    runner = Runner(Context(state, reader_key(state)), name, target)
    runner.scan(Request(progress=progress), Occasion(), full=True)
    return runner.run(lambda tracker: tracker)


def check(state: StateDir, name: str, target: Target, progress: Callable[[int], None] | None = None) -> TargetResult:
    try:
        return look_once(state, name, target, progress).result()
    except DriftlineError as error:
        return failed(name, error)
