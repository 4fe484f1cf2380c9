"""The commands that the manual shows print what it says that they print."""

import pytest

from tests.commands.transcripts import Shell, with_real_output
from tests.support.files import ROOT
from tests.support.programs import program


@pytest.mark.slow
def test_the_tutorial_prints_what_it_shows_and_leaves_nothing_behind(tmp_path):
    for name in ("curl", "prometheus", "promtool"):
        program(name)
    page = (ROOT / "docs/tutorial.md").read_text()
    with Shell(tmp_path) as shell:
        before = shell.run("find ~ | sort\n")
        assert with_real_output(page, shell) == page
        assert shell.run("find ~ | sort\n") == before


@pytest.mark.parametrize("shown", ["took 2ms for 4 items\n", "took 2ms for 3 items\nand more\n", ""])
def test_output_that_differs_in_more_than_a_time_is_noticed(tmp_path, shown):
    page = "```console\n$ echo took 1s for 3 items\n{}```\n"
    with Shell(tmp_path) as shell:
        assert with_real_output(page.format(shown), shell) == page.format("took 1s for 3 items\n")
