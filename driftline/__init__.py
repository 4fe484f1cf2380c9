"""Driftline finds the gap between what a record says and what is really there.

The names exported here are the Python API. Every submodule is internal.
"""

from driftline.api import check, status
from driftline.schemas.actors import Actor
from driftline.schemas.errors import DriftlineError
from driftline.schemas.results import BlindSpot, Finding, Result, TargetResult
from driftline.schemas.version import VERSION

__version__ = VERSION
__all__ = [
    "Actor",
    "BlindSpot",
    "DriftlineError",
    "Finding",
    "Result",
    "TargetResult",
    "__version__",
    "check",
    "status",
]
