"""Crontabs. A job is known by its program, so a field is `backup.schedule`."""

import re
from collections.abc import Mapping

from driftline.collector.formats.described import DescribedFormat
from driftline.collector.formats.shapes import Shape
from driftline.schemas.keys import KeyPath

#: Passes over variables and wrappers, and takes the name of what is run, if it is a plain one.
_PROGRAM = re.compile(r"[\s({]*(?:(?:\w+=\S*|nice|nohup|exec)\s+)*(?:(?:\S*/)?([\w.+-]+)(?![^\s;)>]))?")
_TESTS = ("test", "cd", "command", "sleep", "true", "exit")


class Crontab(DescribedFormat):
    def name_of(self, shape: Shape, cells: Mapping[str, str]) -> KeyPath:
        if "command" not in cells:
            return shape.name(cells)
        programs = (match[1] for part in re.split(r"&&|\|\|", cells["command"]) if (match := _PROGRAM.match(part)))
        return (next((program for program in programs if program and program not in _TESTS), "job"),)


FORMAT = Crontab("crontab")
