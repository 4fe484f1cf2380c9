"""OpenSSH's authorized_keys. A key is known by its fingerprint, as `ssh-keygen -l` prints it."""

import base64
from collections.abc import Mapping
from hashlib import sha256

from driftline.collector.formats.described import DescribedFormat
from driftline.collector.formats.shapes import Shape
from driftline.collector.formats.statements import LineEntry
from driftline.schemas.errors import ParseError
from driftline.schemas.keys import KeyPath
from driftline.schemas.nodes import as_map


class AuthorizedKeys(DescribedFormat):
    def name_of(self, shape: Shape, cells: Mapping[str, str]) -> KeyPath:
        try:
            key = base64.b64decode(cells["_key"], validate=True)
        except ValueError:
            raise ParseError("a key is not valid base64") from None
        if base64.b64encode(key).decode() != cells["_key"]:  # sshd refuses a key that has spare bits set.
            raise ParseError("a key is not valid base64")
        return ("SHA256:" + base64.b64encode(sha256(key).digest()).decode().rstrip("="),)

    def entries(self, text: str) -> list[LineEntry]:
        """The comment comes first, because it says whose key it is."""
        return [entry._replace(value=dict(sorted(as_map(entry.value).items()))) for entry in super().entries(text)]


FORMAT = AuthorizedKeys("authorized_keys")
