"""Name the writer of each changed item, whether or not the change is drift."""

from collections import defaultdict
from collections.abc import Callable, Mapping

from driftline.collector.setup import Setup
from driftline.differ.authorship import distinct, joint_writer
from driftline.schemas.actors import Writer
from driftline.schemas.history import Change
from driftline.schemas.keys import Key, KeyPath, within


def writers_of_changes(
    setup: Setup,
    changes: Mapping[KeyPath, Change],
    attributed: Mapping[Key, Writer],
    attribute: Callable[[Key], Writer],
    is_scope_new: bool,
) -> dict[Key, Writer]:
    """The writers by item, or by resource where that is written as a whole.

    `attributed` has the keys whose writers the differ has asked for. For any other change, `attribute` is called.
    """
    known: dict[KeyPath, dict[KeyPath, Writer]] = defaultdict(dict)
    for key, writer in attributed.items():
        known[key.resource][key.attribute] = writer
    writers = {}
    groups: dict[KeyPath, list[KeyPath]]
    for resource, (before, after) in changes.items():
        is_whole = not (before and after)
        changed = [name for name in before | after if before.get(name) != after.get(name)]
        if setup.layout.whole_resources and (is_whole or setup.layout.is_tree):
            # A file has one writer in each cycle, whichever of its keys that was found for.
            groups = {(): [()] if is_whole else changed}
        else:
            groups = {name: [name] for name in changed}
        for part, names in groups.items():
            found = [writer for name, writer in known[resource].items() if within(name, part) or within(part, name)]
            if not found and not (is_whole and is_scope_new):
                keys = (Key(resource, name) for name in names)
                found = [attribute(key) for key in keys if not setup.rules.ignores(key)]
            if found:
                writers[Key(resource, part)] = joint_writer(distinct(found))
    return writers
