"""The dates that inputs give themselves."""

import gzip
import json

from tests.support.commands import ask
from tests.support.files import CASES, write


def ingest(case, timestamp):
    plan = json.loads(gzip.decompress((CASES / f"tofu/{case}.plan.json.gz").read_bytes()))
    write({"plan.json": json.dumps(plan | {"timestamp": timestamp})})
    return ask("ingest", "plan.json")


def test_an_input_from_the_future_does_not_outdate_those_that_follow():
    ahead = ingest("clean", "2099-01-01T00:00:00Z")
    assert (ahead.code, any("in the future" in note for note in ahead.target["notes"])) == (0, True)
    assert ingest("drift", "2025-01-02T00:00:00Z").code == 1
    assert ingest("clean", "2025-01-01T00:00:00Z").code == 1
