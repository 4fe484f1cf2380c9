"""The findings that a command's patterns pick, and those of them that it leaves alone."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from driftline.collector.unmatched import matches_anything
from driftline.cycle import Tracker
from driftline.reconcile.merge import PartialMerge
from driftline.schemas.errors import ParseError, Refusal, SkipFinding, reason
from driftline.schemas.history import Episode
from driftline.schemas.keys import Key, Style, show_key
from driftline.schemas.patterns import Pattern, any_of, subject
from driftline.schemas.plans import ActionOptions, LeftAlone, Outcome, Subject


def compiled(style: Style, texts: Iterable[str]) -> list[Pattern]:
    """One that is not valid in this style may be meant for another target."""
    patterns = []
    for text in texts:
        with suppress(ParseError):
            patterns.append(Pattern(style, text))
    return patterns


def chosen(tracker: Tracker, texts: Sequence[str]) -> list[Episode]:
    matches = any_of(compiled(tracker.setup.layout.style, texts)).fullmatch
    return sorted(
        (e for e in tracker.ledger.episodes.all() if not texts or matches(subject(e.key))), key=lambda e: e.key
    )


def is_corrected(tracker: Tracker, key: Key) -> bool:
    return (tracker.source.rules.settings(key).policy or tracker.setup.target.policy) == "correct"


def covers(tracker: Tracker, options: ActionOptions, key: Key) -> bool:
    """Whether a wish reaches a key, be that a finding or not."""
    if options.by_policy:
        return is_corrected(tracker, key)
    return not options.patterns or any(
        each.matches(key) for each in compiled(tracker.setup.layout.style, options.patterns)
    )


def matched(tracker: Tracker, texts: Sequence[str], findings_only: bool) -> set[str]:
    """The patterns that match something. In a target that cannot be seen, any of them might."""
    if tracker.ledger.last.failed:
        return set(texts)
    return {
        pattern.text
        for pattern in compiled(tracker.setup.layout.style, texts)
        if any(pattern.matches(episode.key) for episode in tracker.ledger.episodes.all())
        or (not findings_only and matches_anything(tracker.source, pattern, tracker.ledger.sides, []))
    }


def require_matches(texts: Sequence[str], found: set[str], findings_only: bool) -> None:
    for text in texts:
        if text not in found:
            raise Refusal(f"no {'finding' if findings_only else 'key'} matches {text!r}, so nothing was done")


def subject_of(tracker: Tracker, episode: Episode) -> Subject:
    found = episode.difference
    return Subject(show_key(tracker.setup.layout.style, episode.key), found.kind, found.record, found.actual)


def leave(tracker: Tracker, outcome: Outcome, episodes: Iterable[Episode], why: str) -> None:
    for found in (subject_of(tracker, episode) for episode in episodes):
        outcome.left_alone.append(LeftAlone(found.key, found.kind, found.record, found.actual, why))


@contextmanager
def holding(tracker: Tracker, outcome: Outcome, episodes: Iterable[Episode]) -> Iterator[None]:
    """Leaves the findings alone, with the reason, if what is done for them is held or cannot read a file."""
    try:
        yield
    except SkipFinding as held:
        leave(tracker, outcome, episodes, str(held))
    except OSError as error:
        leave(tracker, outcome, episodes, f"it cannot be read: {reason(error)}")


def partial_merge(tracker: Tracker, episodes: Sequence[Episode]) -> PartialMerge:
    """Takes these findings of one resource, and keeps its others."""
    resource, take = episodes[0].key.resource, {episode.key.attribute for episode in episodes}
    return PartialMerge(resource, tracker.source.rules, take, tracker.ledger.episodes.of(resource).keys() - take)


def outcome_of(tracker: Tracker) -> Outcome:
    result = tracker.live.result(tracker.clock(), with_findings=False)
    return Outcome(name=result.name, blind_spots=result.blind_spots, error=result.error)
