"""chrony.conf. It has four kinds of comments."""

from driftline.collector.formats.keyword_lines import KeywordFormat


class Chrony(KeywordFormat):
    name = "chrony"
    paths = r"(?:.*/)?chrony\.conf"
    comments = "#!;%"
    comment = "[#!;%].*"


FORMAT = Chrony()
