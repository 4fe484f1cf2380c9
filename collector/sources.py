"""The table of sources, and the guess of a target's layout."""

import os
from collections.abc import Callable

from driftline.collector import formats
from driftline.collector.disk import explain_failure
from driftline.collector.layouts.declarations import look_like_declarations
from driftline.collector.source import Setup, Source
from driftline.collector.trees import AttributesSource, FilesSource
from driftline.schemas.config import Target
from driftline.schemas.errors import DriftlineError
from driftline.schemas.layouts import ATTRIBUTES, FILES, LAYOUTS, Layout

_SOURCES: dict[str, Callable[[Setup], Source]] = {"attributes": AttributesSource, "files": FilesSource}


def open_source(setup: Setup) -> Source:
    return _SOURCES[setup.layout.name](setup)


def layout_of(target: Target, stored: Layout | None) -> Layout:
    """The layout that is named, or that the record implies. Where it implies none, that of the history holds."""
    if target.layout is not None:
        return LAYOUTS[target.layout]
    if target.record is None:
        return stored or FILES
    if target.preset or os.path.isdir(target.record):
        return FILES
    try:
        os.stat(target.record)
    except OSError as error:
        if stored is None and not target.record.endswith(".infra"):
            raise DriftlineError(explain_failure(target.record, error)) from None
        return stored or ATTRIBUTES
    if formats.of_record(target.record) == "infra":
        return ATTRIBUTES
    return stored or (FILES if look_like_declarations(target.record) else ATTRIBUTES)
