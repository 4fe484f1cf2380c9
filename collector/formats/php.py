"""php.ini and the files of PHP-FPM. Only `;` starts a comment, and a value without quotes is an expression."""

import re

from driftline.collector.formats.ini import Ini
from driftline.collector.formats.quoting import double_quoted, in_doubt, is_quoted
from driftline.schemas.keys import KeyPath

_BEFORE_COMMENT = re.compile(r"""(?:[^"';]+|"(?:[^"\\]+|\\.?)*"?|'[^']*'?)*""")
#: One word, or an expression such as `E_ALL & ~E_NOTICE`. PHP reads `none` and `null` as no value.
_BARE = re.compile(r"(?!(?i:none|null)\Z)[\w./-]*|(?=.*\bE_)(?:E_[A-Z_]+\b|[0-9 &|^~!()])+")


class Php(Ini):
    paths = r"(?:.*/)?(?:php(?:-\w+)?\.ini|\.user\.ini|php-fpm\.conf|php(?:[0-9.]*|\.d|-fpm\.d)/.*\.(?:ini|conf))"
    comment = ";.*"
    is_reader_known = True

    def without_comment(self, value: str) -> str:
        before = _BEFORE_COMMENT.match(value)
        return before[0].rstrip() if before else value

    def literal(self, field: KeyPath, value: str) -> str:
        if is_quoted(value, "'"):
            return value[1:-1]
        if is_quoted(value, '"') and "${" not in value:
            return re.sub(r'\\([\\"$])', r"\1", value[1:-1])
        return value

    def quoted(self, field: KeyPath, value: str) -> str:
        if _BARE.fullmatch(value) or is_quoted(value):
            return value
        if "${" in value:
            raise in_doubt("`${` may be meant as a variable: declare the value with its quotes")
        return double_quoted(value)


FORMAT = Php()
