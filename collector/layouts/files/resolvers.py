"""Tell a resolv.conf that a resolver or a DHCP client writes from one that a person keeps."""

import glob
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from driftline.schemas.documents import Document
from driftline.schemas.keys import CONTENT, FILE_ATTRIBUTES, FLAGS, LINK, KeyPath
from driftline.schemas.observation import Verdict
from driftline.schemas.values import Items
from driftline.system.decoding import MAX_TEXT_BYTES
from driftline.system.files import read_below

RESOLV_CONF: KeyPath = ("resolv.conf",)

#: A comment in which a program says that it has written the file.
_SIGNED = re.compile(r"(?im)^[#;].*\b(?:generated|managed|written|created|maintained)\b.*$")
_WRITERS = re.compile(
    r"(?i)NetworkManager|systemd-resolved|resolvconf|openresolv|dhcpcd|dhclient|udhcpc|connman|Connection Manager"
    r"|netconfig|wicked|tailscale|netbird|Docker|podman|\bWSL\b|pppd|vpnc|openvpn"
)
#: All that Debian's dhclient and BusyBox's udhcpc write. They leave no comment.
_UNSIGNED = re.compile(r"(?:(?:domain|search|nameserver) [^\n#]+\n)*")
_DHCP_CLIENT = "dhcp"
_INTERFACES = ("network/interfaces", "network/interfaces.d/*")
_USES_DHCP = r"(?m)^\s*iface\s+\S+\s+inet6?\s+dhcp\b"
#: For some writers: the files in which they can be told to leave resolv.conf alone, and how.
_TURNED_OFF = {
    "networkmanager": (
        ("NetworkManager/NetworkManager.conf", "NetworkManager/conf.d/*.conf"),
        r"(?m)^\s*(?:dns\s*=\s*none|rc-manager\s*=\s*(?:unmanaged|none))\b",
    ),
    "dhcpcd": (("dhcpcd.conf",), r"(?m)^\s*nohook\b.*\bresolv\.conf"),
    _DHCP_CLIENT: (
        ("dhcp/dhclient-enter-hooks", "dhcp/dhclient-enter-hooks.d/*"),
        r"make_resolv_conf\s*\(\)\s*\{\s*(?::|true|return(?: 0)?)[\s;]*\}",
    ),
}


class ResolvConf(NamedTuple):
    """Both sides of the resolv.conf of the etc folder at `root`."""

    root: str
    record: Items
    actual: Items
    #: Whether the record would hold the file if it had been there.
    is_record_whole: bool
    document: Callable[[KeyPath, str], Document | None]

    def verdict(self, attribute: KeyPath) -> Verdict | None:
        """A change of content is not drift if one program wrote both versions. Adding or removing its comment is."""
        writer = self._writer(self.actual)
        if not self.record:
            is_managed = not self.is_record_whole and (writer is not None or "/run/" in self.actual.get(LINK, ""))
        elif attribute == CONTENT or attribute not in ((), *FILE_ATTRIBUTES):
            is_managed = writer is not None and writer == self._writer(self.record)
        else:
            is_managed = False
        return Verdict(False, is_managed_elsewhere=True) if is_managed else None

    def _writer(self, side: Items) -> str | None:
        if CONTENT not in side or "immutable" in side.get(FLAGS, ""):
            return None
        document = self.document(RESOLV_CONF, side[CONTENT])
        return _writer_of(self.root, document.text) if document and document.text else None


def _writer_of(root: str, text: str) -> str | None:
    """The program that writes a resolv.conf with this text. None if it is a person."""
    signed = (name[0].lower() for line in _SIGNED.findall(text) if (name := _WRITERS.search(line)))
    writer = next(signed, None)
    if writer is None and _UNSIGNED.fullmatch(text) and _any_file_matches(root, _INTERFACES, _USES_DHCP):
        writer = _DHCP_CLIENT
    if writer in _TURNED_OFF and _any_file_matches(root, *_TURNED_OFF[writer]):
        return None
    return writer


def _any_file_matches(root: str, patterns: tuple[str, ...], expression: str) -> bool:
    return any(re.search(expression, text) for text in _texts(root, patterns))


def _texts(root: str, patterns: tuple[str, ...]) -> Iterator[str]:
    for pattern in patterns:
        for path in glob.glob(pattern, root_dir=root):
            with suppress(OSError):
                yield read_below(root, tuple(path.split(os.sep)), MAX_TEXT_BYTES).decode(errors="replace")
