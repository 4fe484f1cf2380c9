"""Find the cells of a CSV text that stand under a secret's name."""

import re
from collections.abc import Iterator

from driftline.collector.formats.base import line_end
from driftline.collector.secrets.named_values import Span
from driftline.collector.secrets.names import is_secret_name, is_trivial, words_of

#: A line that starts with a name, and is no comment, assignment or block.
_HEADER = re.compile(r'"?[A-Za-z][^\n,;\t=:{#]{0,80}([,;\t])[^\n=:{]{1,2000}\n')


def secret_cells(text: str) -> Iterator[Span]:
    if (header := _HEADER.match(text)) is None:
        return
    delimiter = header[1]
    names = header[0].split(delimiter)
    secret = {column for column, name in enumerate(names) if _holds_secrets(name)}
    first_row = text[header.end() : line_end(text, header.end())]
    if not secret or first_row.count(delimiter) < len(names) - 1:
        return
    column = 0
    for cell in re.compile(rf'((?:"[^"]*")+|[^{delimiter}\n]*)(.|\n|\Z)').finditer(text, header.end()):
        if column in secret and not is_trivial(cell[1].strip()):
            yield cell.span(1)
        column = 0 if cell[2] == "\n" else column + 1


def _holds_secrets(column: str) -> bool:
    """`db_password` does, and `password_last_changed` does not."""
    return is_secret_name(column, last=False) and is_secret_name(words_of(column)[-1])
