"""A result as JUnit XML."""

from collections.abc import Iterator

from driftline.cli.findings import change_text
from driftline.schemas.config import Severity
from driftline.schemas.keys import printable
from driftline.schemas.results import Result, TargetResult


def as_junit(result: Result) -> str:
    from xml.etree import ElementTree

    suites = ElementTree.Element("testsuites", name="driftline")
    listed = [(target.full_name, list(_cases(target, result.fail_on))) for target in result.targets]
    for name, cases in listed or [("driftline", [("comparison", "error", result.error or "nothing was compared")])]:
        suite = ElementTree.SubElement(suites, "testsuite", name=name)
        for case_name, outcome, message in cases:
            case = ElementTree.SubElement(suite, "testcase", classname=name, name=case_name)
            if outcome:
                ElementTree.SubElement(case, outcome, message=printable(message)).text = printable(message)
    for element in (suites, *suites):
        for attribute, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
    for suite in suites:  # Jenkins' schema allows `skipped` on a suite, but not on the root.
        suite.set("skipped", str(len(suite.findall(".//skipped"))))
    ElementTree.indent(suites)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + ElementTree.tostring(suites, encoding="unicode")


def _cases(target: TargetResult, fail_on: Severity) -> Iterator[tuple[str, str | None, str]]:
    """Each test case's name, its outcome (None if it passed) and its message."""
    yield "comparison", "error" if target.error else None, target.error or ""
    yield from ((spot.scope, "error", f"blind: {spot.reason}") for spot in target.blind_spots)
    yield from ((what, "skipped", "not audited") for what in target.not_audited)
    for finding in target.findings:
        message = f"{finding.severity} {finding.kind}: {change_text(finding, 200)}"
        yield finding.key, "failure" if finding.fails(fail_on) else "skipped", message
