"""Turn a file into text that can be edited, and back, keeping its encoding and its line ends."""

from driftline.schemas.errors import SkipFinding
from driftline.schemas.values import plain_text
from driftline.system.decoding import encoding_of, file_text


def editable(data: bytes) -> str:
    if (text := file_text(data)) is None:
        raise SkipFinding("it is not a text file that can be edited")
    return plain_text(text)


def saved_like(original: bytes, text: str) -> bytes:
    """A text with the encoding, the BOM and the line ends of the original."""
    old = file_text(original) or ""
    if 2 * old.count("\r\n") > old.count("\n"):
        text = text.replace("\n", "\r\n")
    if old.startswith("\ufeff"):
        text = "\ufeff" + text
    return text.encode(encoding_of(original), "surrogateescape")
