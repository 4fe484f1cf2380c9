"""Start the histories that tests make in this process from a copy of one empty database.

Building the tables and views is most of what a first scan costs. A command that runs as a process builds its own.
"""

import os
import shutil
from contextlib import contextmanager

import pytest

from driftline.store import schema
from driftline.store.database import Database


@contextmanager
def copying_new_databases(folder):
    empty, build = str(folder / "empty.duckdb"), Database._create
    with schema.connect(empty) as connection:
        schema.upgrade(connection, is_new=True)

    def copy(database):
        if database.opened or os.path.exists(database._state.history):
            build(database)  # It refuses to replace a history that was lost.
            return
        with database._replacement() as path:
            shutil.copyfile(empty, path)
            give_new_id(path)

    def give_new_id(path):
        quoted, store_id = path.replace("'", "''"), os.urandom(6).hex()
        with editor.cursor() as cursor:
            cursor.execute(f"ATTACH '{quoted}' AS new; UPDATE new.store.meta SET store_id = '{store_id}'; DETACH new")

    with schema.connect(":memory:", settings={"threads": "1"}) as editor, pytest.MonkeyPatch.context() as patch:
        patch.setattr(Database, "_create", copy)
        yield
