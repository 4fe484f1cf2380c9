"""Read a CSV record in the spelling of the system that it is compared with.

A spreadsheet respells dates and numbers when it saves a file, and what a cell meant shows only beside the actual
value: 120.0 is the system's 120, and 1.10 is not its 1.1.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from itertools import chain, product
from typing import NamedTuple

from driftline.collector.layouts.rows.spellings import (
    DATE_ORDERS,
    DECIMAL_MARKS,
    Convention,
    Spellings,
    is_rounded,
    readings,
)
from driftline.collector.setup import Setup
from driftline.schemas.keys import Key, KeyPath, named, show_attribute
from driftline.schemas.observation import Reading, Resources, Sides
from driftline.schemas.values import Items


class SheetRow(NamedTuple):
    #: The file and the line.
    where: str
    #: The row's key, and its cells, as they are typed.
    resource: KeyPath
    cells: Items


_DATE_ORDER = "day and month are ambiguous. Write dates as YYYY-MM-DD"
_SEPARATOR = "the separator may mark thousands or decimals, so it is ambiguous. Write numbers with no grouping"
_LOST_DIGITS = "a spreadsheet has cut digits off a long number. Format the column as text, and type the number again"


class Ambiguous(Exception):
    """A cell agrees with the actual value under one reading and not under another."""

    def __init__(self, column: KeyPath, cause: str) -> None:
        super().__init__(f"in the column {show_attribute(column)}, {cause}")


class Sheet:
    def __init__(self, setup: Setup, rows: list[SheetRow], key: list[KeyPath], delimiter: str) -> None:
        self._setup, self._rows, self._key, self._delimiter = setup, rows, key, delimiter
        self.resources = {row.resource for row in rows}
        self._conventions: dict[KeyPath, frozenset[Convention]] = {}

    def fitted(self, sides: Sides) -> Reading:
        """The rows, spelled as the actual rows are.

        A cell that differs from the actual value keeps the spelling that it last had, so that drift does not look like
        an edit of the record.
        """
        resources: Resources = {}
        blind = {}
        for row in self._rows:
            resource = row.resource
            try:
                resource = self._resource(row, sides, lambda other: other in self.resources or other in resources)
                resources[resource] = {
                    column: self._value(Key(resource, column), cell, sides) for column, cell in row.cells.items()
                }
            except Ambiguous as ambiguity:
                for place in self._places(row, resource, sides):
                    blind[place] = f"{row.where}: {ambiguity}"
        return Reading(scopes=[()], resources=resources, blind=blind)

    def _places(self, row: SheetRow, resource: KeyPath, sides: Sides) -> list[KeyPath]:
        """The resources that an ambiguous row may be about."""
        if resource in sides.actual:
            return [resource]
        return [each for each in self._respelled_keys(row) if each in sides.actual] or [resource]

    def _respelled_keys(self, row: SheetRow) -> list[KeyPath]:
        choices = []
        for column, part in zip(self._key, row.resource, strict=True):
            meanings = self._meanings(column, row.cells.get(column, ""))
            choices.append(dict.fromkeys([part, *map(named, chain(*meanings))]))
        return list(product(*choices))

    def _resource(self, row: SheetRow, sides: Sides, is_taken: Callable[[KeyPath], bool]) -> KeyPath:
        if row.resource in sides.actual:
            return row.resource
        others = [each for each in self._respelled_keys(row) if not is_taken(each)]
        for side in (sides.actual, sides.record):
            for resource in (each for each in others if each in side):
                for column, part, typed in zip(self._key, resource, row.resource, strict=True):
                    if part != typed:
                        self._raise_if_ambiguous(column, row.cells[column])
                return resource
        return row.resource

    def _value(self, key: Key, cell: str, sides: Sides) -> str:
        actual = sides.actual.get(key.resource, {}).get(key.attribute)
        if cell == actual or not (meanings := self._meanings(key.attribute, cell)):
            return cell
        if self._setup.rules.settings(key).compare == "exact":
            return cell
        spellings = [cell, *chain(*meanings)]
        if actual is not None and actual not in spellings and is_rounded(cell, actual):
            raise Ambiguous(key.attribute, _LOST_DIGITS)
        for known in (actual, sides.record.get(key.resource, {}).get(key.attribute)):
            for spelling in spellings:
                if self._setup.sealer.stands_for(key.resource, known, spelling):
                    if spelling != cell:
                        self._raise_if_ambiguous(key.attribute, cell)
                    return spelling
        if actual is None or len(meanings) > 1:
            return cell
        return next((spelling for spelling in spellings if _shape(spelling) == _shape(actual)), cell)

    def _raise_if_ambiguous(self, column: KeyPath, cell: str) -> None:
        if len(self._meanings(column, cell)) > 1:
            raise Ambiguous(column, _SEPARATOR if DATE_ORDERS.isdisjoint(readings(cell)) else _DATE_ORDER)

    def _meanings(self, column: KeyPath, cell: str) -> list[Spellings]:
        """What a cell may stand for: nothing if it is plain text, and two things if it is ambiguous."""
        found = readings(cell)
        if len(set(found.values())) > 1:
            found = {each: spellings for each, spellings in found.items() if each in self._conventions_of(column)}
        return list(dict.fromkeys(found.values()))

    def _conventions_of(self, column: KeyPath) -> frozenset[Convention]:
        """The conventions that a column may follow. Where its own cells do not tell, the other columns' dates may."""
        if column not in self._conventions:
            required = _conventions_required_by(row.cells[column] for row in self._rows if column in row.cells)
            orders = required & DATE_ORDERS or self._required_anywhere & DATE_ORDERS or DATE_ORDERS
            # A spreadsheet that writes a decimal comma puts no comma between cells.
            usual_marks = frozenset([Convention.DECIMAL_POINT]) if self._delimiter == "," else DECIMAL_MARKS
            self._conventions[column] = orders | (required & DECIMAL_MARKS or usual_marks)
        return self._conventions[column]

    @cached_property
    def _required_anywhere(self) -> frozenset[Convention]:
        return _conventions_required_by(cell for row in self._rows for cell in row.cells.values())


def _conventions_required_by(cells: Iterable[str]) -> frozenset[Convention]:
    """The conventions without which some cell cannot be read, as 30/11/2025 needs the day first."""
    found: Iterable[Mapping[Convention, Spellings]] = map(readings, set(cells))
    return frozenset(next(iter(each)) for each in found if len(each) == 1)


def _shape(text: str) -> str:
    """A date or a number with each run of digits replaced by 0, which leaves its format."""
    return re.sub("[0-9]+", "0", text.removeprefix("-"))
