import asyncio
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support.chat import calling
from support.later import LaterClerk
from support.serving import client_of
from support.waiting import questions_of, until

import clerkwork as cw
from clerkwork.agents import Call, Reading
from clerkwork.journal.events import QuestionEscalated, QuestionReminded
from clerkwork.journal.queries import questions
from clerkwork.remote import RemoteSetupError, openapi_functions
from clerkwork.serve import answer_link, create_app
from clerkwork.testing import ScriptedReader

HOUR = 3600
ANA, DEE = cw.Principal("ana", ["manager"]), cw.Principal("dee", ["director"])
TERMS = {
    "role": "manager",
    "remind_after": [HOUR, 2 * HOUR],
    "escalate_to": "director",
    "escalate_after": 4 * HOUR,
    "deadline": 9 * HOUR,
}


def refunding(**changes):
    @cw.function(approval=cw.Approval(**TERMS | changes))
    def refund(amount: int) -> str:
        return f"Refunded {amount}"

    return refund


class Office:
    """Opens a new clerk for each moment, so nothing but the journal lasts between two."""

    def __init__(self, journal):
        self.journal, self.told, self.began = journal, [], time.time()

    def at(self, hours, **changes):
        shift = self.began + hours * HOUR - time.time()
        targets, notify = [refunding(**changes)], self.told.append
        return LaterClerk(self.journal, targets, notify=notify, ahead=shift)

    async def notice(self, number):
        await until(lambda: len(self.told) >= number, timeout=10)
        return self.told[number - 1]

    async def begin(self):
        async with self.at(0) as clerk:
            await clerk.start("refund", {"amount": 5}, id="r", principal=cw.Principal("kim"))
            return await self.notice(1)


async def test_a_role_is_reminded_and_then_another_decides(journal):
    office = Office(journal)
    first = await office.begin()
    async with office.at(1.1) as clerk:
        reminded = await office.notice(2)
        assert (reminded.id, reminded.reminders) == (first.id, 1)
        assert (await (await clerk.get("r")).state()).questions == [reminded]
    async with office.at(4.1) as clerk:
        second, run = await office.notice(3), await clerk.get("r")
        assert (second.audience, second.escalated_from) == ("role:director", "manager")
        assert second.deadline == first.deadline
        for who in (ANA, DEE):
            with pytest.raises(cw.Conflict, match="already escalated"):
                await run.answer(first, "yes", by=who)
        with pytest.raises(cw.NotAllowed):
            await run.answer(second, "yes", by=ANA)
    async with office.at(5.2) as clerk:
        assert ((await office.notice(4)).id, office.told[3].reminders) == (second.id, 1)
        await (run := await clerk.get("r")).answer(second, "yes", by=DEE)
        assert await run.result() == "Refunded 5"
        notes = (await run.timeline()).entries[0].notes
    assert [note.kind for note in notes] == [
        *("asked", "reminded", "escalated"),
        *("asked", "reminded", "answered"),
    ]
    assert (notes[4].text, len(office.told)) == ("the role director", 4)


@pytest.fixture
def office(tmp_path):
    return Office(tmp_path / "runs.db")


async def test_downtime_gives_one_reminder_and_a_passed_deadline_gives_no_escalation(office):
    await office.begin()
    async with office.at(3):
        assert (await office.notice(2)).reminders == 2
    async with office.at(10) as clerk:
        with pytest.raises(cw.RunFailed):
            await (await clerk.get("r")).result()
        assert (await (await clerk.get("r")).state()).error_type == "Unanswered"
    assert len(office.told) == 2


async def test_an_unclear_reply_neither_delays_nor_undoes_an_escalation(office):
    first = await office.begin()
    async with office.at(0.5) as clerk:
        await (await clerk.get("r")).answer(first, "hmm", by=ANA)
        again = await office.notice(2)
        assert (again.escalate_at, again.remind_at) == (first.escalate_at, first.remind_at)
    async with office.at(4.1) as clerk:
        await (await clerk.get("r")).answer(await office.notice(3), "hmm", by=DEE)
        last = await office.notice(4)
        assert (last.audience, last.escalate_at) == ("role:director", None)
        assert last.deadline == first.deadline and last.text != office.told[2].text


@pytest.mark.parametrize(
    ("deploy", "asked"),
    [({"role": "cfo"}, "role:cfo"), ({"escalate_to": "owner"}, "role:manager")],
)
async def test_a_yes_counts_only_while_the_code_escalates_that_way(office, deploy, asked):
    await office.begin()
    async with office.at(4.1):
        second = await office.notice(2)
    async with office.at(4.2, **deploy) as clerk:
        await (await clerk.get("r")).answer(second, "yes", by=DEE)
        assert (await office.notice(3)).audience == asked


async def test_a_link_from_before_the_escalation_approves_nothing(office):
    first = await office.begin()
    async with office.at(0.5) as clerk:
        link = await answer_link(await clerk.get("r"), "http://localhost", role="manager")
    async with office.at(4.1) as clerk:
        second, run = await office.notice(2), await clerk.get("r")
        async with client_of(create_app(clerk, token="t"), authorization="Bearer t") as client:
            assert "passed on to another role" in (await client.get(link)).text
            for question in (first, second):
                reply = await client.post(link, data={"question": question.id, "verdict": "yes"})
                assert reply.status_code == 409
            assert "Escalated from manager" in (await client.get("/inbox")).text
        assert await questions_of(run) == [second]


async def test_a_side_question_does_not_repeat_the_persons_reminder(office):
    own = {"role": None, "escalate_to": None, "escalate_after": None}
    model = calling({"Refund": Call("refund", {"amount": 5})})
    reader = ScriptedReader(lambda request: Reading(aside=True))
    desk = cw.Agent("desk", model=model, functions=[refunding(**own)], reader=reader)
    for hours, line, notices in ((0, "Refund", 1), (1.1, "When do you open?", 2)):
        notify = office.told.append
        async with LaterClerk(office.journal, [desk], notify=notify, ahead=hours * HOUR) as clerk:
            if hours:
                await office.notice(notices)
            await (await clerk.say(desk, line, conversation="c", id=f"m{notices}")).wait()
            await office.notice(notices)
            await questions_of(run := await clerk.get("m1"))
            notes = [note.kind for entry in (await run.timeline()).entries for note in entry.notes]
    assert (notes.count("asked"), notes.count("reminded"), len(office.told)) == (2, 1, 2)


async def test_a_slow_notice_does_not_swallow_the_reminder_that_overtakes_it(office):
    first = await office.begin()
    async with cw.Clerk(office.journal, worker=False) as clerk:
        await clerk.database.write(questions.remind, "r", first.id, 1)
        await clerk.database.write(questions.notice_tried, first, None)
        assert await clerk.database.read(questions.has_due_notice)


DOOMED = """
import asyncio, os, signal, sys
import clerkwork as cw
from support.later import LaterClerk

@cw.function(approval=cw.Approval(**{terms}))
def refund(amount: int) -> str: ...

async def main():
    die = lambda question: os.kill(os.getpid(), signal.SIGKILL)
    async with LaterClerk(sys.argv[1], [refund], notify=die, ahead={shift}):
        await asyncio.sleep(15)

asyncio.run(main())
"""


async def test_a_kill_repeats_neither_a_reminder_nor_an_escalation(office):
    await office.begin()
    for hours, notice in ((1.1, 2), (4.1, 3)):
        code = DOOMED.format(terms=TERMS, shift=hours * HOUR)
        command = [sys.executable, "-c", code, office.journal]
        killed = await asyncio.to_thread(subprocess.run, command, cwd=Path(__file__).parents[1])
        assert killed.returncode == -signal.SIGKILL
        async with office.at(hours + 0.1) as clerk:
            await office.notice(notice)
            kinds = [type(event) for event in await (await clerk.get("r")).events()]
    assert (kinds.count(QuestionReminded), kinds.count(QuestionEscalated)) == (1, 1)
    assert [(q.audience, q.reminders) for q in office.told[1:]] == [
        ("role:manager", 1),
        ("role:director", 0),
    ]


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"escalate_after": None}, "both"),
        ({"role": None}, "with a `role`"),
        ({"escalate_to": "manager"}, "other than"),
        ({"escalate_to": ["a", "b"]}, "one role"),
        ({"remind_after": 0}, "longer than zero"),
        ({"remind_after": "1h"}, "not a duration"),
        ({"deadline": 3 * HOUR}, "`escalate_after` is 14400 seconds"),
    ],
)
def test_terms_that_cannot_work_are_refused(changes, problem):
    with pytest.raises(cw.UsageError, match=problem):
        cw.Approval(**TERMS | changes)


async def test_an_overlay_takes_the_same_terms():
    spec = str(Path(__file__).parents[1] / "remote" / "shop.yaml")

    def shop(**approval):
        overlays = {"*": {"approval": approval}}
        return openapi_functions("shop", spec=spec, url="http://localhost", functions=overlays)

    async with shop(**TERMS) as functions:
        assert functions[0].policy.approval == cw.Approval(**TERMS)
    with pytest.raises(RemoteSetupError, match="both"):
        async with shop(role="manager", remind_after=60, escalate_to="director"):
            pass
