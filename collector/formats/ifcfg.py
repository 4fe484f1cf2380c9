"""Red Hat's and SUSE's interface files, which a shell reads."""

from driftline.collector.formats.env import Env


class Ifcfg(Env):
    name = "ifcfg"
    paths = r"(?:.*/)?(?:network-scripts|sysconfig/network)/(?:ifcfg|keys)-[^/]*"
    line_oriented = True
    names_are_data = True


FORMAT = Ifcfg()
