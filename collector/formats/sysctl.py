"""sysctl.conf and sysctl.d. A field is `net.ipv4.ip_forward`."""

import re

from driftline.collector.formats.lines import DottedFormat
from driftline.collector.formats.statements import LineEntry, statements, words
from driftline.schemas.errors import ParseError
from driftline.schemas.keys import KeyPath, bare_name
from driftline.schemas.values import Node, encode

#: Settings that no other one changes. Many do: writing `vm.dirty_bytes` clears `vm.dirty_ratio`.
_INDEPENDENT = words("""
    fs.file-max fs.inotify.max_user_instances fs.inotify.max_user_watches fs.protected_hardlinks fs.protected_symlinks
    kernel.dmesg_restrict kernel.domainname kernel.kptr_restrict kernel.panic kernel.pid_max kernel.randomize_va_space
    kernel.sysrq net.core.netdev_max_backlog net.core.rmem_max net.core.somaxconn net.core.wmem_max
    net.ipv4.icmp_echo_ignore_broadcasts net.ipv4.tcp_fin_timeout net.ipv4.tcp_keepalive_time
    net.ipv4.tcp_max_syn_backlog net.ipv4.tcp_syncookies net.ipv4.tcp_tw_reuse vm.max_map_count vm.overcommit_memory
    vm.swappiness vm.vfs_cache_pressure
""")


class Sysctl(DottedFormat):
    name = "sysctl"
    paths = r"(?:.*/)?(?:sysctl\.conf|sysctl\.d/[^/]*\.conf)"
    skips_cr = True

    def entries(self, text: str) -> list[LineEntry]:
        entries = []
        for statement in statements(text, "#;"):
            written, equals, value = statement.text.partition("=")
            name = written.strip()
            if not name or not (equals or name.startswith("-")):
                raise ParseError("expected `name = value`", statement.line)
            # The first separator decides: in net/ipv4/conf/eth0.1/rp_filter the dot is part of a name.
            separator = "/" if "/" in name.partition(".")[0] else "."
            spot, spaced = statement.spot(len(statement.text) - len(value.lstrip())), " ".join(value.split())
            exact = spaced if re.fullmatch(r"[0-9 -]+", spaced) else equals + value.strip()
            entries.append(LineEntry(tuple(name.split(separator)), spaced, spot, exact.removeprefix("=") or equals))
        return entries

    def identity(self, name: KeyPath) -> str:
        """The dotted form, in which a dot inside an interface's name is written as a slash."""
        return ".".join(segment.replace(".", "/") for segment in name)

    def family(self, entry: LineEntry) -> str | None:
        name = self.identity(entry.name).removeprefix("-")
        if re.search(r"[*?\[]|^/|^\.", name):
            return None
        return name if name in _INDEPENDENT else name.partition(".")[0]

    def statement(self, field: KeyPath, value: Node) -> str:
        return self.identity(tuple(map(bare_name, field))) + self.separator + encode(value)


FORMAT = Sysctl()
