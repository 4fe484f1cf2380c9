"""The files of PHP-FPM. They are written like php.ini, but each section is a pool with settings of its own."""

from driftline.collector.formats.ini import Ini
from driftline.collector.formats.php import Php
from driftline.collector.formats.spellings import Spelling
from driftline.schemas.keys import KeyPath
from driftline.schemas.values import Node


class PhpFpm(Php):
    paths = r"(?:.*/)?(?:php-fpm|php(?:[0-9.]*|\.d|-fpm\.d)/.*)\.conf"

    def spelling(self, name: KeyPath, value: Node) -> Spelling:
        return Ini.spelling(self, name, value)


FORMAT = PhpFpm()
