"""What the account databases share. An account is one field, so a new one is one finding."""

from driftline.collector.formats.lines import LineFormat
from driftline.collector.formats.statements import LineEntry, statements
from driftline.schemas.errors import ParseError
from driftline.schemas.keys import KeyPath
from driftline.schemas.nodes import as_map, as_text
from driftline.schemas.values import Node, decode


class AccountFormat(LineFormat):
    separator = ":"
    has_columns = True
    secret_members = ("password",)
    #: The columns after the name.
    columns: tuple[str, ...]

    def read_column(self, column: str, text: str) -> Node:
        if column in ("admins", "members"):
            return [*sorted(filter(None, text.split(",")))]
        return text

    def entries(self, text: str) -> list[LineEntry]:
        entries = []
        for statement in statements(text, "#"):
            name, *values = statement.text.split(":")
            if len(values) != len(self.columns) or not name:
                raise ParseError(f"expected {len(self.columns) + 1} fields separated by colons", statement.line)
            account = {c: self.read_column(c, value) for c, value in zip(self.columns, values, strict=True)}
            entries.append(LineEntry((name,), account, statement.spot(len(name) + 1)))
        return entries

    def context(self, text: str, entries: list[LineEntry]) -> dict[tuple[str, KeyPath], str]:
        """glibc passes over comments and blank lines, but pwck and musl do not."""
        lines = text.removesuffix("\n").split("\n")
        strays = [line for line in lines if line.lstrip().startswith("#") or not line.strip()] if text else []
        return super().context(text, entries) | {("a comment or a blank line", ()): repr(strays)}

    def spell(self, value: Node, like: str) -> str:
        """A column that keeps its value keeps its spelling."""
        account = as_map(decode(value) if isinstance(value, str) else value)
        written = dict(zip(self.columns, like.split(":"), strict=False))
        cells = []
        for column in self.columns:
            cell = account.get(column)
            if column in written and self.read_column(column, written[column]) == cell:
                cells.append(written[column])
            else:
                cells.append(",".join(map(as_text, cell)) if isinstance(cell, list) else as_text(cell))
        return ":".join(cells)
