"""Find the outside programs that tests need."""

import os
import shutil

import pytest


def program(*names):
    """An outside program. Without it the test is skipped, except in CI, where that would hide a gap."""
    found = next(filter(None, map(shutil.which, names)), None)
    if found is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not installed")
    return found
