"""Plan, apply and adopt, each with the part that suits the target's kind of record."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from driftline.engine.tracker import Tracker
from driftline.engine.view import TargetView
from driftline.reconcile.adopt.adoption import Adoption
from driftline.reconcile.adopt.attributes import into_attributes
from driftline.reconcile.adopt.baseline import into_file_baseline, into_item_baseline
from driftline.reconcile.adopt.declarations import into_declarations
from driftline.reconcile.adopt.defaults import into_defaults
from driftline.reconcile.adopt.execute import Adopter, into_nothing, prepare_adoption, with_patch, write_adoption
from driftline.reconcile.adopt.golden import into_checkout, into_golden
from driftline.reconcile.advice import advise
from driftline.reconcile.apply.attributes import AttributesPlanner
from driftline.reconcile.apply.execute import ApplyResult, Plan, execute
from driftline.reconcile.apply.files import FilesPlanner
from driftline.reconcile.apply.planner import Planner
from driftline.reconcile.selection import chosen
from driftline.schemas.history import Episode
from driftline.schemas.observation import RecordKind
from driftline.schemas.plans import ActionOptions, Outcome


class _Parts(NamedTuple):
    #: Plans the writes to a tree. Any other target gets advice instead.
    planner: type[Planner] | None
    adopter: Adopter


_PARTS = {
    RecordKind.FILE_BASELINE: _Parts(FilesPlanner, into_file_baseline),
    RecordKind.ITEM_BASELINE: _Parts(AttributesPlanner, into_item_baseline),
    RecordKind.GOLDEN: _Parts(FilesPlanner, into_golden),
    RecordKind.CHECKOUT: _Parts(FilesPlanner, into_checkout),
    RecordKind.DECLARATIONS: _Parts(FilesPlanner, into_declarations),
    RecordKind.ATTRIBUTE_TEXT: _Parts(AttributesPlanner, into_attributes),
    RecordKind.DOCUMENT: _Parts(None, into_nothing),
    RecordKind.PARTIAL_DOCUMENT: _Parts(None, into_nothing),
    RecordKind.EMBEDDED: _Parts(None, into_nothing),
}


def plan(view: TargetView, options: ActionOptions, episodes: Sequence[Episode] | None = None) -> Plan:
    """What an apply would do about some findings; by default, about those that the options choose."""
    episodes = chosen(view, options) if episodes is None else episodes
    make_planner = _PARTS[view.record_kind].planner
    if make_planner is None or not view.layout.is_tree:
        return Plan(advise(view, episodes), [])
    planner = make_planner(view, options)
    return Plan.of(view, planner.outcome, planner.plan(episodes))


def apply(tracker: Tracker, options: ActionOptions, approved: Collection[str] | None) -> Outcome:
    layout, planned = tracker.view.layout, plan(tracker.view, options)
    if not layout.is_tree:
        planned.outcome.error = f"Driftline does not write to a {layout.name} target: use the tool that owns it"
    return planned.outcome if planned.outcome.error else execute(tracker, planned, options, approved).outcome


def correct(tracker: Tracker, episodes: Sequence[Episode]) -> ApplyResult:
    """Apply what the daemon has chosen by the `correct` policy."""
    options = ActionOptions(by_policy=True, reason="policy = correct")
    planned = plan(tracker.view, options, episodes)
    if planned.outcome.error or not planned.steps:
        return ApplyResult(planned.outcome)
    return execute(tracker, planned, options, None)


def _adoption(tracker: Tracker, options: ActionOptions, as_default: bool) -> Adoption:
    return prepare_adoption(tracker, options, into_defaults if as_default else _PARTS[tracker.view.record_kind].adopter)


def preview_adoption(tracker: Tracker, options: ActionOptions, as_default: bool) -> Outcome:
    return with_patch(_adoption(tracker, options, as_default))


def adopt(tracker: Tracker, options: ActionOptions, as_default: bool) -> Outcome:
    return write_adoption(tracker, _adoption(tracker, options, as_default), "--as-default" if as_default else None)
