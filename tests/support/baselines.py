"""Baselines as a release wrote them that read less of a host."""

import json
from pathlib import Path


def baseline_file():
    (file,) = Path(".driftline/baselines").glob("*.json")
    return file


def make_baseline_older(without):
    """Rewrite the one baseline of the state directory without the resources whose names hold one of some words."""
    stored = json.loads(baseline_file().read_text())
    del stored["older_than"]
    kept = {name: items for name, items in stored["resources"].items() if not any(word in name for word in without)}
    baseline_file().write_text(json.dumps(stored | {"resources": kept}))
