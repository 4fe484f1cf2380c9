"""redis.conf. A `#` inside a line is no comment: in an ACL it starts the hash of a password."""

import re

from driftline.collector.formats.keyword_lines import KeywordFormat
from driftline.collector.formats.quoting import as_one_word, as_words, unquoted
from driftline.schemas.keys import KeyPath

_OF_ONE_WORD = re.compile(
    r"(?i).*(?:file|filename|dir|dirname|pass|auth|user|template|ident|ciphers|ciphersuites|protocols)"
    r"|include|unixsocket|notify-keyspace-events"
)


class Redis(KeywordFormat):
    name = "redis"
    paths = r"(?:.*/)?redis\.conf"
    switches = "`yes` or `no`"

    def literal(self, field: KeyPath, value: str) -> str:
        return unquoted(value) if _OF_ONE_WORD.fullmatch(field[-1]) else value

    def quoted(self, field: KeyPath, value: str) -> str:
        return as_one_word(value) if _OF_ONE_WORD.fullmatch(field[-1]) else as_words(value)


FORMAT = Redis()
