"""Find the cells of a CSV text that stand under a secret's name."""

import re
from collections.abc import Iterator

from driftline.collector.secrets.named_values import Span
from driftline.collector.secrets.names import is_secret_name, is_trivial

_NAME = r'"?[A-Za-z][\w .-]{0,40}"?'
_HEADER = re.compile(rf"{_NAME}([,;\t]){_NAME}(?:\1{_NAME})*\n")


def secret_cells(text: str) -> Iterator[Span]:
    if (header := _HEADER.match(text)) is None:
        return
    delimiter = header[1]
    names = (name.strip('"') for name in header[0].rstrip().split(delimiter))
    secret = {column for column, name in enumerate(names) if is_secret_name(name, last=False)}
    if not secret:
        return
    column = 0
    for cell in re.compile(rf'((?:"[^"]*")+|[^{delimiter}\n]*)(.|\n|\Z)').finditer(text, header.end()):
        if column in secret and not is_trivial(cell[1]):
            yield cell.span(1)
        column = 0 if cell[2] == "\n" else column + 1
