"""chrony.conf. The order of `allow` and `deny` counts, and so does that of the sources."""

from driftline.collector.formats.keyword_lines import KeywordFormat
from driftline.collector.formats.statements import words


class Chrony(KeywordFormat):
    name = "chrony"
    paths = r"(?:.*/)?chrony\.conf"
    comments = "#!;%"
    independent = words("driftfile keyfile leapsectz log logdir makestep maxupdateskew ntsdumpdir rtcsync")


FORMAT = Chrony()
