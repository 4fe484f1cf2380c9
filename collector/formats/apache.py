"""Apache's config. A directive may be in any case, and blocks for the same folder or location are merged."""

from driftline.collector.formats.described import DescribedFormat
from driftline.collector.formats.spellings import Spelling, without_positions
from driftline.schemas.keys import KeyPath
from driftline.schemas.values import Node

#: The name of such a line ends in what it defines, of which the case counts.
_DEFINITIONS = ("LoadModule", "Define", "SetEnv", "Alias", "ScriptAlias")


class Apache(DescribedFormat):
    def spelling(self, name: KeyPath, value: Node) -> Spelling:
        # Two virtual hosts with one heading stay apart.
        host = name[: name.index("VirtualHost") + 3] if "VirtualHost" in name[:-1] else ()
        *blocks, last = without_positions(name[len(host) :]) or ("",)
        if not (blocks and blocks[-1] in _DEFINITIONS):
            last = last.lower()
        return Spelling(repr((host, blocks, last)))


FORMAT = Apache("apache")
