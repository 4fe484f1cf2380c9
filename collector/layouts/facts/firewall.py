"""The firewall's rules as they are loaded, without their counters and without the sets that fill by themselves."""

import os
import re

from driftline.collector.formats.registry import format_named
from driftline.collector.layouts.facts.base import Fact, find_program
from driftline.schemas.errors import ParseError, Unreadable
from driftline.schemas.observation import Reading, Resources, Sides
from driftline.schemas.values import Items, storable

#: Each program, by the table that the kernel has only once the old iptables is in use.
_LEGACY = {"iptables": "/proc/net/ip_tables_names", "ip6tables": "/proc/net/ip6_tables_names"}
#: What a quota and a `last` statement have used so far. `nft --stateless` leaves out the other counters.
_USED = re.compile(r" used (?:[0-9]+ [km]?bytes|never|[0-9dhms]+)")


class Firewall(Fact):
    def read(self, known: Sides) -> Reading:
        resources: Resources = {}
        if has_nft := find_program("nft") is not None:
            text = _USED.sub("", self._output("nft", "--stateless", "list", "ruleset"))
            resources["nftables",] = _without_dynamic_elements(_fields("nftables", text))
        for name, tables in _LEGACY.items():
            # nft shows what today's iptables has loaded, but not what the old one has.
            is_legacy_in_use = os.path.exists(tables) and find_program(f"{name}-legacy-save")
            programs = [f"{name}-legacy-save"] if is_legacy_in_use else []
            programs += [f"{name}-save"] if not has_nft and find_program(f"{name}-save") else []
            for program in programs:
                if (fields := _fields("iptables", self._output(program))) or not has_nft:
                    resources[program.removesuffix("-save"),] = fields
        if not resources:
            raise Unreadable("neither nft nor iptables-save is installed")
        # With an item of its own, a ruleset that is flushed or newly filled differs rule by rule.
        return Reading(scopes=[()], resources={name: {(): "ruleset"} | items for name, items in resources.items()})


def _fields(format: str, text: str) -> Items:
    try:
        parsed = format_named(format).parse(text)
    except ParseError as error:
        raise Unreadable(f"line {error.line} of the loaded rules cannot be read as {format}") from None
    assert parsed is not None
    return {field: storable(value) for field, value in parsed.fields.items()}


def _without_dynamic_elements(fields: Items) -> Items:
    dynamic = {
        field[:-1] for field, value in fields.items() if field[-1] == "flags" and re.search("dynamic|timeout", value)
    }
    return {field: value for field, value in fields.items() if field[-1] != "elements" or field[:-1] not in dynamic}
