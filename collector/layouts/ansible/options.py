"""The config keys of the `ansible` layout."""

from driftline.collector.options import SourceOptions


class AnsibleOptions(SourceOptions, frozen=True, kw_only=True):
    #: The names of the tasks that are handlers.
    handlers: tuple[str, ...] = ()
