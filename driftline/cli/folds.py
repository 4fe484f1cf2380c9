"""Fold the findings that would fill a table into a line each: those of a large change set, and harmless ones."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from driftline.schemas.results import Finding, TargetResult

#: A group of findings that is larger than this is folded.
_MAX_UNFOLDED = 20


class Fold(NamedTuple):
    """Findings that share one line of the table."""

    #: None for the findings of severity info that are in no folded change set.
    change_set: int | None
    findings: list[Finding]


Lines = Sequence[tuple[TargetResult, Finding | Fold]]


def folded(findings: Sequence[tuple[TargetResult, Finding]]) -> Lines:
    """Findings in their order, with each fold where its first finding stood."""
    sizes = Counter((t.full_name, finding.change_set) for t, finding in findings if finding.change_set)
    large = {change_set for change_set, size in sizes.items() if size > _MAX_UNFOLDED}
    harmless = Counter(t.name for t, f in findings if f.severity == "info" and (t.full_name, f.change_set) not in large)
    lines: list[tuple[TargetResult, Finding | Fold]] = []
    folds: dict[tuple[str, int | None], Fold] = {}
    for target, finding in findings:
        number = finding.change_set if (target.full_name, finding.change_set) in large else None
        if number is None and not (finding.severity == "info" and harmless[target.name] > _MAX_UNFOLDED):
            lines.append((target, finding))
            continue
        fold = (target.name if number is None else target.full_name, number)
        if fold not in folds:
            folds[fold] = Fold(number, [])
            spans_hosts = number is None and target.host
            lines.append((replace(target, host="several") if spans_hosts else target, folds[fold]))
        folds[fold].findings.append(finding)
    return lines
