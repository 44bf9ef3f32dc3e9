"""A report as HTML. The body has no script and no inline style, so it suits a strict CSP."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from clerkwork.explain.report.findings import Report


@cache
def _templates() -> Environment:
    return Environment(
        loader=PackageLoader("clerkwork.explain.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def body(report: Report) -> Markup:
    """One `<article class="why">`, to put in another page."""
    return Markup(_templates().get_template("report.html").render(report=report))  # noqa: S704


def page(report: Report) -> str:
    """A whole page that loads nothing."""
    return _templates().get_template("page.html").render(report=report)
