"""What the holder of an answer link, or an approver, is told of the call afterwards."""

from contextlib import suppress

import pytest
from support.serving import client_of

import clerkwork as cw
from clerkwork.serve import answer_link, create_app

MANAGER = cw.Principal("mo", roles=["manager"])


@cw.function(approval=cw.Approval(role="manager"))
async def send_money(bank: str) -> None:
    """Send money."""
    if bank == "shut":
        raise ValueError("Account 4711 is frozen.")
    if bank == "silent":
        raise cw.OutcomeUnknown("The bank hung up.")


@cw.workflow
async def try_each(ctx: cw.Context, banks: list[str]) -> None:
    for bank in banks:
        with suppress(Exception):
            await ctx.call(send_money, bank=bank)


@cw.workflow
async def send_then_fail(ctx: cw.Context) -> None:
    await ctx.call(send_money, bank="open")
    raise ValueError("Account 4711 is frozen.")


@pytest.fixture
async def decide(journal):
    """Start a run and decide through a link. Gives the link's page, and that of the inbox."""
    async with (
        cw.Clerk(journal, [send_money, try_each, send_then_fail]) as clerk,
        client_of(create_app(clerk, authenticate=lambda _: MANAGER)) as client,
    ):

        async def decide(target, arguments, button="verdict", **options):
            run = await clerk.start(target, arguments, **options)
            fields = {"question": (await run.wait()).questions[0].id, "id": "f", button: "yes"}
            link = await answer_link(run, "", role="manager")
            after = (await client.post(link, data=fields)).headers["location"]
            await run.wait()
            pages = [(await client.get(path)).text for path in (after, f"/inbox/{run.id}")]
            assert "4711" not in "".join(pages)
            return pages

        yield decide


async def test_a_failed_call_is_reported_whether_or_not_its_run_survives(decide):
    for target, arguments in [(send_money, {"bank": "shut"}), (try_each, {"banks": ["shut"]})]:
        link, inbox = await decide(target, arguments)
        assert "This did not work" in link and "Thank you" not in link
        assert all("This did not succeed: Send money." in page for page in (link, inbox))
    link, _ = await decide(try_each, {"banks": ["shut", "open"]})
    assert "A question for you" in link and "This did not succeed: Send money." in link


async def test_a_call_in_doubt_is_reported(decide):
    link, inbox = await decide(try_each, {"banks": ["silent"]})
    assert "Thank you" not in link
    assert all("not known yet whether this was carried out" in page for page in (link, inbox))


async def test_a_run_that_fails_is_reported_even_once_it_is_erased(decide):
    for options in ({}, {"retention": 0}):
        link, _ = await decide(send_then_fail, {}, **options)
        assert "The request failed" in link and "did not succeed" not in link


async def test_a_call_that_worked_or_was_refused_is_no_failure(decide):
    for button, recorded in [("verdict", "approval"), ("decline", "refusal")]:
        link, inbox = await decide(try_each, {"banks": ["open"]}, button)
        assert "Thank you" in link and f"Your {recorded} was recorded" in link
        assert "did not" not in link + inbox
