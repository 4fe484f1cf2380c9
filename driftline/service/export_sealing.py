"""Seal exported rows that the host no longer has, because they were pruned or belong to an earlier history."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

import pyarrow

from driftline.collector.setup import Setup
from driftline.schemas.keys import CONTENT, METADATA, TYPE, Key, KeyPath, bare_name, is_field
from driftline.schemas.results import TargetResult
from driftline.schemas.traits import LayoutTraits, Unit
from driftline.schemas.values import HIDDEN, SEALED, show
from driftline.service.texts import reader_setup
from driftline.statedir.names import StateDir
from driftline.store.rows import key_of

_DIGEST = re.compile(r"((?:\x00|\\u0000)secret:)[0-9a-f]+")
_VALUE_COLUMNS = {"changes": ("previous", "value"), "fields": ("previous", "value"), "episodes": ("record", "actual")}

Row = dict[str, Any]


def secrets_digest(state: StateDir, targets: Iterable[str]) -> str:
    """A digest that changes when the host learns of a secret, or gets new rules for finding them."""
    digest = sha256()
    for target in sorted(targets):
        for path in (state.sealed_by(target), state.sensitive_keys(target)):
            with suppress(FileNotFoundError):
                digest.update(b"\n".join(sorted(Path(path).read_bytes().splitlines())))
    return digest.hexdigest()[:16]


class ExportSealer:
    """Seals exported values by the host's present rules. The rows of an unknown target stay as they are."""

    def __init__(self, state: StateDir, layouts: Mapping[str, LayoutTraits]) -> None:
        self._setups = {name: reader_setup(state, name, layout) for name, layout in layouts.items()}

    def seal(self, table: str, rows: Any, target: str | None = None) -> Any:
        """Seal rows of a journal or, if `target` is given, of a table for query engines."""
        if table not in _VALUE_COLUMNS or not rows.num_rows:
            return rows
        wanted = ("target", "key", "resource", "suffix", "sensitive", "diff", *_VALUE_COLUMNS[table])
        records = rows.select([name for name in wanted if name in rows.column_names]).to_pylist()
        is_kept = [self._seal_row(table, row, target) for row in records]
        for name in records[0]:
            field = rows.schema.field(name)
            column = pyarrow.array([row[name] for row in records], field.type)
            rows = rows.set_column(rows.schema.get_field_index(name), field, column)
        return rows.filter(is_kept)

    def _seal_row(self, table: str, row: Row, target: str | None) -> bool:
        """Seal a row in place. Returns False if its key itself holds a secret, so that it must go."""
        if (setup := self._setups.get(target or row["target"])) is None:
            return True
        suffix = _suffix_of(row["key"], row["resource"]) if target else row["suffix"]
        key = key_of(setup.layout.style, row["resource"], suffix)
        columns = [name for name in _VALUE_COLUMNS[table] if name in row]
        if target or table == "episodes":
            _hide_displayed(setup, key, row, columns, is_episode=table == "episodes")
        else:
            row.update({column: _sealed(setup, key, row[column]) for column in columns})
        if row.get("diff") and _may_show_secret(setup, key.resource, row["diff"]):
            row["diff"] = None
        if table == "episodes" or setup.layout.unit is not Unit.FILE or not is_field(key.attribute):
            return True
        return _hide_in_field(setup, key, row, columns, HIDDEN if target else SEALED)

    def shows_secret(self, result: TargetResult) -> bool:
        """Whether a status has a finding with a value or a diff that would be hidden today."""
        if (setup := self._setups.get(result.name)) is None:
            return False
        for finding in result.findings:
            row = {name: getattr(finding, name) for name in ("record", "actual", "sensitive", "diff")}
            before = dict(row)
            key = key_of(setup.layout.style, finding.resource, _suffix_of(finding.key, finding.resource))
            _hide_displayed(setup, key, row, _VALUE_COLUMNS["episodes"], is_episode=True)
            if row != before:
                return True
        return False


def _suffix_of(key: str, resource: str) -> str:
    if not resource and not key.startswith((":", "[")):
        return f".{key}"
    return key[len(resource) :]


def _sealed(setup: Setup, key: Key, value: str | None) -> str | None:
    """Seal the secrets in a stored value, and strip their digests."""
    if value is None:
        return None
    items = setup.sealer.seal(key.resource, setup.sealer.inspect(key.resource, {key.attribute: value}))
    return _DIGEST.sub(r"\1", items[key.attribute])


def _may_show_secret(setup: Setup, resource: KeyPath, diff: str) -> bool:
    """Whether a diff may hold a secret in the clear. Its text is gone, so nothing shows where in it a field stands."""
    if setup.sealer.has_secret(resource) or setup.rules.hides_fields_of(resource):
        return True
    lines = "\n".join(line[1:] for line in diff.split("\n"))
    return bool(setup.rules.settings(Key(resource, CONTENT)).is_sensitive or setup.texts.secret_words(resource, lines))


def _hide_in_field(setup: Setup, key: Key, row: Row, columns: Iterable[str], hidden: str) -> bool:
    """Hide a field's values that only its file shows to be secret. Returns False if its name is one."""
    name = " ".join(map(bare_name, key.attribute))
    is_by_rule = setup.rules.settings(key).is_sensitive or setup.rules.settings(Key(key.resource, CONTENT)).is_sensitive
    for column in columns:
        if (value := row[column]) and (is_by_rule or setup.texts.secret_words(key.resource, f"{name} {show(value)}")):
            row[column] = hidden
            if "sensitive" in row:
                row["sensitive"] = True
    return not setup.texts.secret_words(key.resource, name)


def _hide_displayed(setup: Setup, key: Key, row: Row, columns: Iterable[str], is_episode: bool) -> None:
    """Hide the secrets in a row whose values are in their displayed form, not their stored form."""
    was_sensitive = row["sensitive"]
    is_sensitive_by_rule = key.attribute not in (TYPE, *METADATA) and setup.rules.settings(key).is_sensitive
    # The episode of a whole resource says only whether it is there.
    is_whole_resource = key.attribute == () and is_episode and setup.layout.whole_resources
    for column in columns:
        value = row[column]
        if value is None or value == HIDDEN or is_whole_resource:
            continue
        sealed = _sealed(setup, key, value)
        if sealed is not None and (is_sensitive_by_rule or sealed != value):
            row[column] = HIDDEN if is_sensitive_by_rule else show(sealed)
            row["sensitive"] = True
    if row.get("diff") is not None:
        is_whole_file_secret = setup.sealer.hides(Key(key.resource)) and not setup.sealer.hides_only_secrets(
            key.resource
        )
        is_whole_file_secret = is_whole_file_secret or bool(
            setup.rules.settings(Key(key.resource, CONTENT)).is_sensitive
        )
        has_secret = setup.sealer.has_secret(key.resource) if is_whole_resource else setup.sealer.hides(key)
        if is_whole_file_secret or is_sensitive_by_rule or (has_secret and not was_sensitive):
            row["diff"] = None
