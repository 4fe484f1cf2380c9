"""Fold the findings that would fill a table into a line each: those of a large change set, and harmless ones."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from driftline.schemas.results import Finding, TargetResult

_MOST_UNFOLDED = 20


class Fold(NamedTuple):
    #: None for the findings of severity info that are in no folded change set.
    change_set: int | None
    findings: list[Finding]


Lines = Sequence[tuple[TargetResult, Finding | Fold]]


def folded(findings: Sequence[tuple[TargetResult, Finding]]) -> Lines:
    """Findings in their order, with each fold where its first finding stood."""
    sizes = Counter(finding.change_set for _, finding in findings if finding.change_set)
    large = {number for number, size in sizes.items() if size > _MOST_UNFOLDED}
    harmless = Counter(
        t.name for t, finding in findings if finding.severity == "info" and finding.change_set not in large
    )
    lines: list[tuple[TargetResult, Finding | Fold]] = []
    folds: dict[tuple[str, int | None], Fold] = {}
    for target, finding in findings:
        number = finding.change_set if finding.change_set in large else None
        if number is None and not (finding.severity == "info" and harmless[target.name] > _MOST_UNFOLDED):
            lines.append((target, finding))
            continue
        if (target.name, number) not in folds:
            folds[target.name, number] = Fold(number, [])
            lines.append((target, folds[target.name, number]))
        folds[target.name, number].findings.append(finding)
    return lines
