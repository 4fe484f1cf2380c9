"""Write files for a test, and read back all that a state directory holds."""

import contextlib
import zlib
from pathlib import Path

import duckdb

ROOT = Path(__file__).parents[2]
CASES = ROOT / "tests/cases"


def write(files, under="."):
    for name, content in files.items():
        path = Path(under, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def stored_bytes(folder):
    """All that a state directory holds, also where it is compressed."""
    found = []
    for path in filter(Path.is_file, Path(folder).rglob("*")):
        found.append(data := path.read_bytes())
        with contextlib.suppress(zlib.error):
            found.append(zlib.decompress(data))
        if path.name == "history.duckdb":
            with duckdb.connect(path, read_only=True) as connection:
                for (table,) in connection.sql("SELECT table_name FROM duckdb_tables()").fetchall():
                    found.append(repr(connection.sql(f"FROM store.{table}").fetchall()).encode())
    return b"\n".join(found)
