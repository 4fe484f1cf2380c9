"""What each kind of reader needs of a fleet's exports, so that no more than that is read."""

import re
from collections.abc import Collection
from typing import NamedTuple

from driftline.schemas.times import Period

#: They hold a row for each item. All others are small beside them.
LARGE_TABLES = ("changes", "fields")
SMALL_TABLES = ("targets", "snapshots", "record_versions", "episodes", "blindness", "change_sets", "audit")
#: All that `activity` lists is in these, so an export has an excerpt of them beside each file of a journal.
ACTIVITY_TABLES = ("change_sets", "audit")


class Needs(NamedTuple):
    tables: tuple[str, ...]
    #: Changes outside it are not read, nor are the change sets, episodes and events from before it.
    period: Period = Period()
    #: A user's key or pattern. Changes that cannot match it are not read.
    pattern: str | None = None
    #: A further condition on the changes, in SQL. It may query the small tables.
    changes: str = "true"
    #: Whether it shows only what was recorded. Then it needs no quiet looks, and no earlier history is ended for it.
    is_timeline: bool = False
    #: Whether it is a user's own SQL.
    is_query: bool = False


FOR_STATUS = Needs(("targets", "snapshots", "episodes", "blindness"))
#: A report uses `changes` only to learn which targets have the resources that have drifted.
FOR_REPORT = Needs(
    (*SMALL_TABLES, "changes"),
    changes="side = 'actual' AND previous IS NULL "
    "AND store.last_segment(resource) IN (SELECT store.last_segment(resource) FROM store.episodes)",
)


def for_activity(period: Period, *times: str | None) -> Needs:
    """It needs no episodes: the number of a change set's open findings comes from its host's status.

    `times` are as the user gave them. One may be the number of a snapshot.
    """
    if any(text and text.isdigit() for text in times):
        return Needs(("targets", "snapshots", *ACTIVITY_TABLES), is_timeline=True)
    return Needs(("targets", *ACTIVITY_TABLES), period)


def for_timeline(period: Period, pattern: str | None = None) -> Needs:
    """Without a pattern, a timeline leaves out the first reading of each target, which is most of all changes."""
    later = "(target, snapshot_id) NOT IN (SELECT (target, first_id) FROM store.first_readings)"
    return Needs((*SMALL_TABLES, *LARGE_TABLES), period, pattern, "true" if pattern else later, is_timeline=True)


def word_of(pattern: str | None, roots: Collection[str]) -> str:
    """A word that is in every key that a pattern matches. If it is an absolute path, it may begin with any root."""
    path = (pattern or "").partition(":")[0].rstrip("/")
    if "[" in path or path in roots:
        return ""
    return str(max(re.findall(r"[^\W_]+", path.rpartition("/")[2]), key=len, default=""))
