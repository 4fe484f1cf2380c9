"""The config keys of the `rows` layout."""

from driftline.collector.options import SourceOptions


class RowsOptions(SourceOptions, frozen=True, kw_only=True):
    #: The column, or the columns, that name a row.
    key: str | tuple[str, ...] = ()
