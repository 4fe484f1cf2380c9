"""redis.conf. A `#` inside a line is no comment: in an ACL it starts the hash of a password."""

from driftline.collector.formats.keyword_lines import KeywordFormat
from driftline.collector.formats.statements import words


class Redis(KeywordFormat):
    name = "redis"
    paths = r"(?:.*/)?redis\.conf"
    independent = words("""
        appendfsync appendonly bind daemonize databases dbfilename loglevel maxclients maxmemory maxmemory-policy
        pidfile port protected-mode save supervised tcp-backlog tcp-keepalive timeout
    """)


FORMAT = Redis()
