"""Compare a firewall with a baseline that lacks the options of xtables and the elements of sets with timeouts."""

from collections.abc import Mapping

from msgspec.structs import replace

from driftline.schemas.keys import KeyPath
from driftline.schemas.observation import Reading
from driftline.schemas.values import Items

_NFTABLES, _XTABLES = ("nftables",), ("xtables",)
_NOTE = (
    "the baseline is older than the comparison of some iptables options and of lasting elements of sets: "
    "to record them, run `driftline baseline` while the target is clean"
)


def without_unrecorded_rules(reading: Reading, record: Mapping[KeyPath, Items]) -> tuple[Reading, str | None]:
    """The reading without what the baseline could not hold, and a note if that leaves something out."""
    resources, is_incomplete = dict(reading.resources), False
    if _XTABLES in resources and _XTABLES not in record:
        is_incomplete = len(resources.pop(_XTABLES)) > 1
    if _NFTABLES in resources:
        fields, recorded = resources[_NFTABLES], record.get(_NFTABLES, {})
        timed = _elements_of_timed_sets(fields)
        is_incomplete = is_incomplete or not timed.isdisjoint(fields)
        resources[_NFTABLES] = {field: value for field, value in fields.items() if field not in timed}
        resources[_NFTABLES] |= {field: value for field, value in recorded.items() if field in timed}
    return replace(reading, resources=resources), _NOTE if is_incomplete else None


def _elements_of_timed_sets(fields: Items) -> set[KeyPath]:
    return {
        (*field[:-1], "elements")
        for field, value in fields.items()
        if field[-1:] == ("timeout",) or (field[-1:] == ("flags",) and "timeout" in value)
    }
