"""The entry points of plan, apply and adopt, each with the planner or the adopter that suits the target."""

from collections.abc import Collection, Sequence

from driftline.engine.tracker import Tracker
from driftline.engine.view import TargetView
from driftline.reconcile.adopt.adoption import Adoption
from driftline.reconcile.adopt.attributes import into_attributes
from driftline.reconcile.adopt.baseline import into_file_baseline, into_item_baseline
from driftline.reconcile.adopt.declarations import into_declarations
from driftline.reconcile.adopt.defaults import into_defaults
from driftline.reconcile.adopt.execute import AdoptInto, into_nothing, prepare_adoption, with_patch, write_adoption
from driftline.reconcile.adopt.golden import into_checkout, into_golden
from driftline.reconcile.advice import advise
from driftline.reconcile.apply.attributes import AttributesPlanner
from driftline.reconcile.apply.execute import ApplyPlan, execute
from driftline.reconcile.apply.files import FilesPlanner
from driftline.reconcile.apply.pending import PendingApply
from driftline.reconcile.apply.planner import Planner
from driftline.reconcile.selection import chosen
from driftline.schemas.history import Episode
from driftline.schemas.plans import ActionOptions, Outcome
from driftline.schemas.traits import Adopter, Unit

#: What plans the writes to a tree. A target that is not a tree gets advice instead.
_PLANNERS: dict[Unit, type[Planner]] = {Unit.FILE: FilesPlanner, Unit.ATTRIBUTE: AttributesPlanner}
_ADOPTERS: dict[Adopter | None, AdoptInto] = {
    Adopter.FILE_BASELINE: into_file_baseline,
    Adopter.ITEM_BASELINE: into_item_baseline,
    Adopter.GOLDEN: into_golden,
    Adopter.CHECKOUT: into_checkout,
    Adopter.DECLARATIONS: into_declarations,
    Adopter.ATTRIBUTES: into_attributes,
    None: into_nothing,
}


def plan(view: TargetView, options: ActionOptions, episodes: Sequence[Episode] | None = None) -> ApplyPlan:
    """What an apply would do about some findings; by default, about those that the options choose."""
    episodes = chosen(view, options) if episodes is None else episodes
    if not view.layout.is_tree:
        return ApplyPlan(advise(view, episodes), [])
    planner = _PLANNERS[view.layout.unit](view, options)
    return ApplyPlan.of(view, planner.outcome, planner.plan(episodes))


def apply(tracker: Tracker, options: ActionOptions, approved: Collection[str] | None) -> PendingApply:
    layout, planned = tracker.view.layout, plan(tracker.view, options)
    if not layout.is_tree:
        planned.outcome.error = f"Driftline does not write to a {layout.name} target: use the tool that owns it"
    if planned.outcome.error:
        return PendingApply.without_writes(planned.outcome)
    return execute(tracker, planned, options, approved)


def correct(tracker: Tracker, episodes: Sequence[Episode]) -> PendingApply:
    """Apply what the daemon has chosen by the `correct` policy."""
    options = ActionOptions(by_policy=True, reason="policy = correct")
    planned = plan(tracker.view, options, episodes)
    if planned.outcome.error or not planned.steps:
        return PendingApply.without_writes(planned.outcome)
    return execute(tracker, planned, options, None)


def _adoption(tracker: Tracker, options: ActionOptions, as_default: bool) -> Adoption:
    adopt_into = into_defaults if as_default else _ADOPTERS[tracker.view.record_traits.adopter]
    return prepare_adoption(tracker, options, adopt_into)


def preview_adoption(tracker: Tracker, options: ActionOptions, as_default: bool) -> Outcome:
    return with_patch(_adoption(tracker, options, as_default))


def adopt(tracker: Tracker, options: ActionOptions, as_default: bool) -> Outcome:
    return write_adoption(tracker, _adoption(tracker, options, as_default), "--as-default" if as_default else None)
