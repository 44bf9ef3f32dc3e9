"""Whom an approval is for, and when it reminds them and passes to another role."""

from dataclasses import replace

from clerkwork.forms.question import PERSON, ROLE_PREFIX, Question
from clerkwork.functions.calling import Approval, seconds
from clerkwork.journal.events import QuestionAsked, QuestionEscalated, Values
from clerkwork.journal.step_record import StepRecord


def audience_of(role: str | None) -> str:
    return ROLE_PREFIX + role if role else PERSON


def has_authority(approval: Approval, question: Question) -> bool:
    """Whether a yes to this question satisfies the approval as it is declared now."""
    if not approval.role or question.audience == audience_of(approval.role):
        return True
    return (question.escalated_from, question.audience) == (
        approval.role,
        audience_of(approval.escalate_to),
    )


def addressed(
    question: Question, approval: Approval, values: Values, log: StepRecord, now: float
) -> Question:
    """The question with its audience and its times. Other values start over with the first role."""
    asked = log.latest(QuestionAsked)
    is_same_call = asked is not None and asked.purpose == "approval" and asked.values == values
    before = asked.question if asked and is_same_call else None
    reminders = tuple(now + wait for wait in approval.reminder_waits())
    question = replace(question, audience=audience_of(approval.role), remind_at=reminders)
    if before and isinstance(log.last, QuestionEscalated):
        question = replace(question, deadline=before.deadline)
        if approval.escalate_to and before.audience == question.audience:
            audience = audience_of(approval.escalate_to)
            return replace(question, audience=audience, escalated_from=approval.role)
    elif before and approval.role and has_authority(approval, before):
        # A reply that was neither yes nor no puts nothing off.
        return replace(
            question,
            audience=before.audience,
            deadline=before.deadline if approval.escalate_to else None,
            remind_at=tuple(at for at in before.remind_at if at > now),
            escalate_at=before.escalate_at,
            escalated_from=before.escalated_from,
        )
    wait = approval.escalate_after
    return question if wait is None else replace(question, escalate_at=now + seconds(wait))
