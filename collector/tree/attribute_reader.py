"""Read each file of a tree as the value of one attribute."""

import hashlib
import os
from collections.abc import Callable
from functools import lru_cache

from driftline.collector.tree.reader import Checksums, TreeReading
from driftline.schemas.errors import reason
from driftline.schemas.keys import KeyPath
from driftline.schemas.values import Items, plain_text
from driftline.system.decoding import MAX_TEXT_BYTES, file_text, first_undecoded_line
from driftline.system.files import OPEN_FILE

#: The size of the first read. Python allocates so small a buffer from its own pool, which is faster than malloc.
_FIRST_READ = 470


class AttributesReader:
    follows_links = True

    def __init__(self) -> None:
        self.checksums: Checksums = {}

    def folder(self, out: TreeReading, path: KeyPath, info: os.stat_result) -> None:
        """A folder is not an item in this layout."""

    def opened_folder(self, out: TreeReading, path: KeyPath, descriptor: int) -> None:
        """A folder's extended attributes are not items either."""

    def files(self, out: TreeReading, folder: int, parent: KeyPath, names: dict[str, str], private: bool) -> None:
        items: Items = {}
        attributes = _attributes_below(parent[2:])
        for name, on_disk in names.items():
            try:
                descriptor = os.open(on_disk, OPEN_FILE, dir_fd=folder)
                try:
                    data = os.read(descriptor, _FIRST_READ)
                    value = value_of(data) if len(data) < _FIRST_READ else _long_value(descriptor, data, self.checksums)
                finally:
                    os.close(descriptor)
            except FileNotFoundError:
                continue
            except OSError as error:
                out.blind[(*parent, name)] = reason(error)
                continue
            items[attributes(name)] = value
            if not data:
                out.has_empty_file = True
        if items:
            out.resources.setdefault(parent[:2], {}).update(items)
            out.files_read += len(items)

    def special(self, out: TreeReading, folder: int, path: KeyPath, info: os.stat_result) -> None:
        out.blind[path] = "not a regular file"


@lru_cache(maxsize=64)
def _attributes_below(inner: KeyPath) -> Callable[[str], KeyPath]:
    """Return a function from a file's name to its attribute. It is cached, so that resources share the tuples."""
    return lru_cache(maxsize=1024)(lambda name: (*inner, name))


def value_of(data: bytes) -> str:
    """A file's text without its final line ends, or the checksum of what is not UTF-8 or UTF-16 text."""
    if data.isascii() and 0 not in data:
        return data.decode().rstrip("\r\n")
    text = file_text(data)
    if text is None or first_undecoded_line(text):
        return "sha256:" + hashlib.sha256(data).hexdigest()
    return plain_text(text).rstrip("\r\n")


def _long_value(descriptor: int, start: bytes, checksums: Checksums) -> str:
    if (info := os.fstat(descriptor)).st_size > MAX_TEXT_BYTES and (known := checksums.get((info.st_dev, info.st_ino))):
        return known
    with open(descriptor, "rb", closefd=False) as file:
        data = start + file.read(MAX_TEXT_BYTES)
        if len(data) <= MAX_TEXT_BYTES:
            return value_of(data)
        return "sha256:" + hashlib.file_digest(file, lambda: hashlib.sha256(data)).hexdigest()
