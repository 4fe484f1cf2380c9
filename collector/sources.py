"""The table of sources, and the guess of a target's layout."""

import os
import re
from collections.abc import Callable
from importlib import import_module

from driftline.collector.formats.registry import is_data_file
from driftline.collector.layouts.declarations import look_like_declarations
from driftline.collector.source import Setup, Source
from driftline.schemas.config import Target
from driftline.schemas.errors import DriftlineError, Unreadable
from driftline.schemas.layouts import ANSIBLE, ATTRIBUTES, FILES, KUBERNETES, LAYOUTS, ROWS, TERRAFORM, Layout
from driftline.system.files import explain_failure

#: Each layout's source. Only the one that is used is imported.
_SOURCES = {
    "attributes": "trees.AttributesSource",
    "files": "trees.FilesSource",
    "terraform": "layouts.terraform.TerraformSource",
    "kubernetes": "layouts.kubernetes.KubernetesSource",
    "ansible": "layouts.ansible.AnsibleSource",
    "rows": "layouts.rows.RowsSource",
}
#: What gives a document away, even one that is cut short. The earliest match wins.
_TELLTALES = {
    TERRAFORM: r'"terraform_version"\s*:|"planned_values"\s*:|"resource_changes"\s*:',
    ANSIBLE: r'"custom_stats"\s*:|"plays"\s*:',
    KUBERNETES: r'"apiVersion"\s*:|^(?:- )?apiVersion:',
}


def open_source(setup: Setup) -> Source:
    module, _, name = _SOURCES[setup.layout.name].rpartition(".")
    make: Callable[[Setup], Source] = getattr(import_module(f"{__package__}.{module}"), name)
    return make(setup)


def layout_of(target: Target, stored: Layout | None) -> Layout:
    """The layout that is named or implied. Where none is implied, that of the history holds."""
    if target.layout is not None:
        return LAYOUTS[target.layout]
    if target.key or target.namespace:
        return ROWS if target.key else KUBERNETES
    if (target.record or "").endswith(".infra"):
        return ATTRIBUTES
    if stored is not None and not stored.is_tree:
        return stored
    if target.actual is not None and os.path.isfile(target.actual):
        from driftline.collector.fetch import read_path

        return layout_of_document(target, read_path(target.actual, target.max_output_mb)[0].data)
    return _tree_layout(target, stored)


def _tree_layout(target: Target, stored: Layout | None) -> Layout:
    if target.record is None:
        if stored is None and target.actual is not None and not os.path.lexists(target.actual):
            raise Unreadable(explain_failure(target.actual, FileNotFoundError(2, "No such file or directory")))
        return stored or FILES
    if target.preset or os.path.isdir(target.record):
        return FILES
    try:
        os.stat(target.record)
    except OSError as error:
        if stored is None:
            raise DriftlineError(explain_failure(target.record, error)) from None
        return stored
    if not is_data_file(target.record):
        return ATTRIBUTES
    return stored or (FILES if look_like_declarations(target.record) else ATTRIBUTES)


def layout_of_document(target: Target, data: bytes) -> Layout:
    from driftline.collector.fetch import Fetched, unpack

    if target.key:
        return ROWS
    text = unpack(Fetched("the input", data), target.max_output_mb)
    found = {layout: m.start() for layout, sign in _TELLTALES.items() if (m := re.search(sign, text, re.MULTILINE))}
    if not found:
        raise Unreadable(
            "the input is not recognised: expected the JSON of a Terraform plan or state, the output of `kubectl get`, "
            "the JSON of an Ansible run, or rows with --key"
        )
    return min(found, key=found.__getitem__)


def can_take_baseline(target: Target) -> bool:
    """Whether a bare `driftline baseline` is meant for a target: it has a source, and no other record."""
    if target.record is not None or (target.actual is None and not target.command):
        return False
    return layout_of(target, None) not in (TERRAFORM, ANSIBLE)
