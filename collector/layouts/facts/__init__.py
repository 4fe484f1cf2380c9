"""The `facts` layout: what the running host says of its packages, units, sysctls, ports or firewall."""

from driftline.collector.layouts.base import Layout, Remedy
from driftline.collector.setup import Setup
from driftline.collector.source import Source
from driftline.schemas.config import Target
from driftline.schemas.history import Episode
from driftline.schemas.keys import Style
from driftline.schemas.traits import LayoutTraits, Unit


class FactsLayout(Layout):
    traits = LayoutTraits(
        "facts",
        Style.DOTTED,
        Unit.OBJECT,
        lists_are_lines=True,
        may_be_empty=True,
        is_local=True,
        why_no_apply="a fact of the host is only read: change it by hand, or adopt it",
    )
    has_preset = True

    def is_implied_by(self, target: Target) -> bool:
        return target.facts is not None

    def open(self, setup: Setup) -> Source:
        from driftline.collector.layouts.facts.source import FactsSource

        return FactsSource(setup)

    def advise(self, target: Target, episode: Episode) -> Remedy:
        name, recorded = "".join(episode.key.resource), episode.difference.record
        if target.facts == "units":
            undoing = "unmask" if (episode.difference.actual or "").startswith("masked") else "disable"
            verb = {"enabled": "enable", "masked": "mask"}.get(recorded or "", undoing)
            return Remedy(f"{verb} it", ["systemctl", verb, "--", name])
        if target.facts == "sysctl" and recorded is not None:
            key = ".".join(segment.replace(".", "/") for segment in episode.key.resource)
            return Remedy("set it back", ["sysctl", "-w", f"{key}={recorded}"])
        return Remedy("change it back on the host, or adopt it")


LAYOUT = FactsLayout()
