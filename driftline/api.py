"""The functions of the Python API."""

import os
from collections.abc import Sequence

from driftline.collector.source import Request
from driftline.differ.findings import conclude
from driftline.schemas.config import Severity, Target
from driftline.schemas.results import Result
from driftline.service import client, dry_run
from driftline.statedir.names import DEFAULT_STATE_DIR, StateDir, check_local_folder
from driftline.statedir.targets import load_known

PathName = str | os.PathLike[str]


def check(
    *,
    actual: PathName,
    record: PathName | None = None,
    defaults: PathName | None = None,
    layout: str | None = None,
    ignore: Sequence[str] = (),
    fail_on: Severity = "warning",
    state_dir: PathName = DEFAULT_STATE_DIR,
) -> Result:
    """Compare one target once and store nothing. Bad input gives the status "error", not an exception."""
    target = Target(
        actual=os.path.abspath(actual),
        record=None if record is None else os.path.abspath(record),
        defaults=None if defaults is None else os.path.abspath(defaults),
        layout=layout,
        ignore=tuple(ignore),
    )
    return conclude([dry_run.check(_state_at(state_dir), "default", target, Request())], fail_on)


def status(state_dir: PathName = DEFAULT_STATE_DIR, *, fail_on: Severity = "warning") -> Result:
    """The stored findings of every target. Raises DriftlineError if there is no history."""
    state = _state_at(state_dir)
    client.require_history(state)
    return conclude(client.status(state, list(load_known(state).targets)), fail_on)


def _state_at(path: PathName) -> StateDir:
    return StateDir(os.path.abspath(check_local_folder(os.fspath(path))))
