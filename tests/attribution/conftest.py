import pytest

from tests.support.attribution import attributing
from tests.support.commands import run
from tests.support.deploys import CONFIG
from tests.support.files import write


@pytest.fixture
def start_tree(watch):
    """Takes a baseline of these files in the tree `t`, and starts a daemon with attribution."""

    def start(files, config=CONFIG):
        write({"driftline.toml": config, "t/kept": "1\n"} | {f"t/{path}": text for path, text in files.items()})
        run("baseline")
        return attributing(watch)

    return start
