"""Hand a finding about a whole file over to its fields, once those can be read: after an upgrade, or by a new rule."""

from collections.abc import Iterator

from driftline.differ.episodes import Episodes
from driftline.differ.pending import Differences, PendingChanges
from driftline.schemas.history import Episode
from driftline.schemas.keys import CONTENT, Key, is_field


def hand_over(
    whole: Episode, differences: Differences, episodes: Episodes, pending: PendingChanges, now: int
) -> Iterator[Episode]:
    """`differences` are those of the very state that `whole` was found in. Each field keeps its age and all else."""
    resource = whole.key.resource
    fields: Differences = {
        attribute: difference
        for attribute, difference in differences.items()
        if is_field(attribute) and attribute not in episodes.of(resource)
    }
    if not whole.is_drift:
        pending.note_unapplied(resource, fields)
        fields = pending.mark_pending(resource, fields, hidden=lambda key: True)
    for attribute, difference in fields.items():
        yield episodes.split_off(whole, Key(resource, attribute), difference)
    if fields and CONTENT not in differences:
        yield episodes.end(whole, now, "unmanaged")
