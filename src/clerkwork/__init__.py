"""Agents that ask for what is missing, keep the record, show why, and keep confidences."""

from typing import TYPE_CHECKING

from clerkwork._exports import lazy

_EXPORTS = {
    "agents.definition.agent": ["Agent", "Limits"],
    "agents.definition.facts": ["Fact"],
    "agents.definition.skills": ["Skill"],
    "agents.definition.handoffs": ["Human"],
    "agents.definition.recipes": ["Recipe"],
    "agents.middleware": ["Middleware"],
    "agents.prompt.retrieval": ["Documents"],
    "clerk.clerk": ["Clerk", "run"],
    "contracts.contract": ["Contract"],
    "contracts.rules": [
        "at_least_one",
        "check",
        "mutually_exclusive",
        "ordered",
        "requires",
        "sum_lte",
    ],
    "contracts.python.signatures": ["Stated"],
    "contracts.violations": ["Violation"],
    "errors": [
        "ApprovalRefused",
        "AttributeValidationError",
        "Blocked",
        "CallFailed",
        "ClerkworkError",
        "Conflict",
        "ContractError",
        "ContractViolation",
        "DeadlineExceeded",
        "Declined",
        "JournalError",
        "JournalUnavailable",
        "NotAllowed",
        "NotFound",
        "OutcomeUnknown",
        "RunCancelled",
        "RunExpired",
        "RunFailed",
        "RunStalled",
        "SealError",
        "StepError",
        "Unanswered",
        "UsageError",
    ],
    "explain.traces.why": ["why"],
    "forms.form": ["Form"],
    "forms.languages.adding": ["add_language"],
    "forms.question": ["Question"],
    "functions.calling": ["Approval", "CallContext", "Concurrency", "Operator", "Principal"],
    "functions.function": ["Function", "function"],
    "clerk.run": ["Run"],
    "journal.queries.state": ["RunState"],
    "runs.context": ["Context"],
    "runs.guards.definition": ["guard"],
    "runs.workflows": ["workflow"],
    "runs.schedules": ["Schedule"],
    "views.timeline": ["Timeline", "TimelineEntry"],
}

if TYPE_CHECKING:
    from clerkwork.agents.definition.agent import Agent as Agent
    from clerkwork.agents.definition.agent import Limits as Limits
    from clerkwork.agents.definition.facts import Fact as Fact
    from clerkwork.agents.definition.handoffs import Human as Human
    from clerkwork.agents.definition.recipes import Recipe as Recipe
    from clerkwork.agents.definition.skills import Skill as Skill
    from clerkwork.agents.middleware import Middleware as Middleware
    from clerkwork.agents.prompt.retrieval import Documents as Documents
    from clerkwork.clerk.clerk import Clerk as Clerk
    from clerkwork.clerk.clerk import run as run
    from clerkwork.clerk.run import Run as Run
    from clerkwork.contracts.contract import Contract as Contract
    from clerkwork.contracts.python.signatures import Stated as Stated
    from clerkwork.contracts.rules import at_least_one as at_least_one
    from clerkwork.contracts.rules import check as check
    from clerkwork.contracts.rules import mutually_exclusive as mutually_exclusive
    from clerkwork.contracts.rules import ordered as ordered
    from clerkwork.contracts.rules import requires as requires
    from clerkwork.contracts.rules import sum_lte as sum_lte
    from clerkwork.contracts.violations import Violation as Violation
    from clerkwork.errors import ApprovalRefused as ApprovalRefused
    from clerkwork.errors import AttributeValidationError as AttributeValidationError
    from clerkwork.errors import Blocked as Blocked
    from clerkwork.errors import CallFailed as CallFailed
    from clerkwork.errors import ClerkworkError as ClerkworkError
    from clerkwork.errors import Conflict as Conflict
    from clerkwork.errors import ContractError as ContractError
    from clerkwork.errors import ContractViolation as ContractViolation
    from clerkwork.errors import DeadlineExceeded as DeadlineExceeded
    from clerkwork.errors import Declined as Declined
    from clerkwork.errors import JournalError as JournalError
    from clerkwork.errors import JournalUnavailable as JournalUnavailable
    from clerkwork.errors import NotAllowed as NotAllowed
    from clerkwork.errors import NotFound as NotFound
    from clerkwork.errors import OutcomeUnknown as OutcomeUnknown
    from clerkwork.errors import RunCancelled as RunCancelled
    from clerkwork.errors import RunExpired as RunExpired
    from clerkwork.errors import RunFailed as RunFailed
    from clerkwork.errors import RunStalled as RunStalled
    from clerkwork.errors import SealError as SealError
    from clerkwork.errors import StepError as StepError
    from clerkwork.errors import Unanswered as Unanswered
    from clerkwork.errors import UsageError as UsageError
    from clerkwork.explain.traces.why import why as why
    from clerkwork.forms.form import Form as Form
    from clerkwork.forms.languages.adding import add_language as add_language
    from clerkwork.forms.question import Question as Question
    from clerkwork.functions.calling import Approval as Approval
    from clerkwork.functions.calling import CallContext as CallContext
    from clerkwork.functions.calling import Concurrency as Concurrency
    from clerkwork.functions.calling import Operator as Operator
    from clerkwork.functions.calling import Principal as Principal
    from clerkwork.functions.function import Function as Function
    from clerkwork.functions.function import function as function
    from clerkwork.journal.queries.state import RunState as RunState
    from clerkwork.runs.context import Context as Context
    from clerkwork.runs.guards.definition import guard as guard
    from clerkwork.runs.schedules import Schedule as Schedule
    from clerkwork.runs.workflows import workflow as workflow
    from clerkwork.views.timeline import Timeline as Timeline
    from clerkwork.views.timeline import TimelineEntry as TimelineEntry
else:
    lazy(__name__, _EXPORTS)
