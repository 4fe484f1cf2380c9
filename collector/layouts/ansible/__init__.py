"""The `ansible` layout: the JSON of a `--check --diff` run, which is its own record."""

from driftline.collector.layouts.base import Layout, Remedy
from driftline.collector.setup import Setup
from driftline.collector.source import Source
from driftline.schemas.config import Target
from driftline.schemas.history import Episode
from driftline.schemas.keys import Style
from driftline.schemas.traits import LayoutTraits, Unit


class AnsibleLayout(Layout):
    traits = LayoutTraits("ansible", Style.SLASHED, Unit.OBJECT, sees_record_move=False, brings_record=True)
    telltale = r'"custom_stats"\s*:|"plays"\s*:|"_event"\s*:'

    def open(self, setup: Setup) -> Source:
        from driftline.collector.layouts.ansible.source import AnsibleSource

        return AnsibleSource(setup)

    def advise(self, target: Target, episode: Episode) -> Remedy:
        playbook = next((word for word in reversed(target.command) if word.endswith((".yml", ".yaml"))), "PLAYBOOK")
        host = episode.key.resource[0]
        return Remedy("run the playbook without --check", ["ansible-playbook", f"--limit={host}", playbook])


LAYOUT = AnsibleLayout()
