"""A report as lines for a terminal."""

from collections.abc import Iterator
from typing import NamedTuple

from clerkwork.explain.report.findings import Culprit, Report

_LONGEST = 400


class ReportLine(NamedTuple):
    text: str
    style: str | None = None


def _quoted(text: str) -> str:
    """On one line, so that no piece can pass itself off as part of the report."""
    text = " ".join(text.split())
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}..."


def lines(report: Report) -> Iterator[ReportLine]:
    yield ReportLine(f"Question  {_quoted(report.question)}")
    yield ReportLine(f"Answer    {_quoted(report.answer)}")
    yield ReportLine(f"Wrong if  it {_quoted(report.wrong)}")
    yield ReportLine("")
    yield from _verdict(report, "")
    yield ReportLine("")
    yield ReportLine(report.cost, "dim")


def _verdict(report: Report, indent: str) -> Iterator[ReportLine]:
    yield ReportLine(indent + _quoted(f"{report.verdict}: {report.summary}"), "bold")
    indent += "  "
    for finding in report.findings:
        for piece in finding.needed:
            place = f", at {', '.join(piece.fields)}" if piece.fields else ""
            yield ReportLine(indent + _quoted(piece.id + place), "cyan")
            yield ReportLine(f"{indent}  > {_quoted(piece.text)}", "red")
        yield ReportLine(
            f"{indent}With it     {finding.with_it}: {_quoted(finding.with_it.answer)}"
        )
        yield ReportLine(
            f"{indent}Without it  {finding.without_it}: {_quoted(finding.without_it.answer)}"
        )
        for piece in finding.pieces:
            yield from _chain(piece, indent, named=len(finding.pieces) > 1)
    if report.tally:
        yield ReportLine(f"{indent}Answer then: {_quoted(report.tally.answer)}")
    if trial := report.trial:
        yield ReportLine(f"{indent}Before  {trial.before}: {_quoted(trial.before.answer)}")
        yield ReportLine(f"{indent}After   {trial.after}: {_quoted(trial.after.answer)}")
    if report.what_if:
        yield ReportLine(f"{indent}{report.what_if.outcome}: {_quoted(report.what_if.answer)}")
    for suspect in report.suspects:
        yield ReportLine(
            indent + _quoted(f"Suspect ({suspect.chance:.0%}) {suspect.id}: {suspect.text}")
        )
    for note in report.notes:
        yield ReportLine(indent + _quoted(note), "yellow")


def _chain(piece: Culprit, indent: str, *, named: bool) -> Iterator[ReportLine]:
    for link in piece.chain:
        yield ReportLine(
            f"{indent}<- " + _quoted(f"{piece.id}: {link.text}" if named else link.text)
        )
        if link.report:
            yield from _verdict(link.report, indent + "   ")
