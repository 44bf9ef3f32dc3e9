"""An evaluation as the JUnit XML that CI systems read."""

import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from clerkwork.testing.evals import Outcome
from clerkwork.testing.evaluation import CaseResult, Evaluation

# What XML 1.0 cannot hold even as a reference, and controls that a log viewer might obey.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
# Jenkins and GitLab attach the file that `[[ATTACHMENT|path]]` names in a test's output.
_DIRECTIVE = re.compile(r"\[(?=\[\w+\|)")
_MOST_TRANSCRIPTS, _LONGEST_LINE = 3, 2000


def junit_xml(evaluation: Evaluation) -> str:
    """One `testcase` for each case, however often it was tried. Write it as UTF-8."""
    suite = Element("testsuite", name=_text(evaluation.name))
    for case in evaluation.cases.values():
        suite.append(_testcase(case, evaluation.name))
    seconds = sum(_seconds(case) for case in evaluation.cases.values())
    totals = {
        "tests": str(len(suite)),
        "failures": str(len(suite.findall("*/failure"))),
        "errors": str(len(suite.findall("*/error"))),
        "time": f"{seconds:.3f}",
    }
    suite.attrib |= totals | {"skipped": "0"}
    (root := Element("testsuites", totals)).append(suite)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _testcase(case: CaseResult, suite: str) -> Element:
    element = Element(
        "testcase", name=_text(case.name), classname=_text(suite), time=f"{_seconds(case):.3f}"
    )
    failed = [each for each in case.tries if not each.passed]
    if not case.passed:
        kind = "error" if all(each.is_error for each in failed) else "failure"
        failures = [_text(text) for text, _ in case.failures.most_common()]
        # GitLab shows the element's text, and Jenkins its message.
        SubElement(element, kind, message=failures[0]).text = "\n".join(failures)
    lines = [f"Passed {case.rate_in_words}. {case.usage}".strip()]
    for outcome in (failed or case.tries[:1])[:_MOST_TRANSCRIPTS]:
        lines += ["", *_transcript(outcome)]
    SubElement(element, "system-out").text = _text("\n".join(lines))
    return element


def _transcript(outcome: Outcome) -> list[str]:
    said = [pair for line in outcome.transcript for pair in line.items()]
    said += [("judge", f"{r.statement} {r.holds}. {r.reason}") for r in outcome.rulings]
    # Further lines are indented, so that no text can pass for another speaker's.
    return [f"{who}: {text[:_LONGEST_LINE]}".replace("\n", "\n    ") for who, text in said]


def _seconds(case: CaseResult) -> float:
    return sum(each.seconds for each in case.tries)


def _text(text: str) -> str:
    escaped = _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
    return _DIRECTIVE.sub("[ ", escaped)
