"""Helpers for your own tests."""

from typing import TYPE_CHECKING

from clerkwork._exports import lazy

_EXPORTS = {
    "cases": ["Case", "load_case"],
    "comparison": ["Comparison"],
    "evals": ["run_case"],
    "evaluation": ["Evaluation", "evaluate"],
    "junit": ["junit_xml"],
    "scripted_reader": ["ScriptedReader"],
    "scratch": ["ScratchClerk"],
    "scripted": ["Call", "ScriptedModel"],
}

if TYPE_CHECKING:
    from clerkwork.testing.cases import Case as Case
    from clerkwork.testing.cases import load_case as load_case
    from clerkwork.testing.comparison import Comparison as Comparison
    from clerkwork.testing.evals import run_case as run_case
    from clerkwork.testing.evaluation import Evaluation as Evaluation
    from clerkwork.testing.evaluation import evaluate as evaluate
    from clerkwork.testing.junit import junit_xml as junit_xml
    from clerkwork.testing.scratch import ScratchClerk as ScratchClerk
    from clerkwork.testing.scripted import Call as Call
    from clerkwork.testing.scripted import ScriptedModel as ScriptedModel
    from clerkwork.testing.scripted_reader import ScriptedReader as ScriptedReader
else:
    lazy(__name__, _EXPORTS)
