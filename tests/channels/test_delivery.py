"""What holds for every channel, shown with one of a user's own. The model is scripted."""

import asyncio
from dataclasses import replace
from typing import Any

import pytest
from support import bytes_under
from support.refunds import URL, at_rest, desk_agent, serving
from support.waiting import until

import clerkwork as cw
from clerkwork.channels import Channel, Channels, Inbox, Incoming, Undeliverable
from clerkwork.folder.checking import check_folder
from clerkwork.journal.outbox import deliveries
from clerkwork.journal.privacy.keys import rotate


class Pager(Channel):
    sent: Any

    async def receive(self, headers, body, inbox):
        await inbox.message(line(*body.decode().split(" ", 1)))

    async def send(self, message):
        await asyncio.sleep(0.001)
        self.sent.append(message.text)


def line(id, text):
    return Incoming(id, "kim", "thread", text, {"number": "PrivateNumber"})


def sealed_rows(tx):
    return tx.value("SELECT count(*) FROM deliveries WHERE sealed IS NOT NULL")


async def stored_while_nothing_runs(journal, message):
    async with cw.Clerk(journal, worker=False) as clerk:
        channels = Channels(clerk, [], url=URL)
        await Inbox(channels.service, Pager("pager", sent=[])).message(message)


async def test_two_servers_keep_a_threads_order_and_send_each_reply_once(journal):
    sent = []
    async with (
        serving(journal, Pager("pager", sent=sent)) as one,
        serving(journal, Pager("pager", sent=sent)) as other,
    ):
        for n in range(6):
            posts = (
                each.client.post("/channels/pager", content=f"{n} {n}") for each in (one, other)
            )
            await asyncio.gather(*posts)
        await at_rest(one.clerk)
    assert sent == [f"You said: {n}" for n in range(6)]


async def test_a_stored_message_is_sealed_and_outlasts_a_change_of_key(tmp_path):
    journal, sent = tmp_path / "runs.db", []
    await stored_while_nothing_runs(journal, line("1", "PrivateWords"))
    assert b"Private" not in bytes_under(tmp_path)
    async with cw.Clerk(journal, worker=False) as clerk:
        await rotate(clerk.database)
        await rotate(clerk.database)
    async with serving(journal, Pager("pager", sent=sent)) as desk:
        await at_rest(desk.clerk)
    assert sent == ["You said: PrivateWords"]


async def test_forgetting_erases_what_is_stored_and_what_waits(journal):
    sent = []
    async with serving(journal, Pager("pager", sent=sent)) as desk:
        await desk.client.post("/channels/pager", content="1 Hello")
        await at_rest(desk.clerk)
    await stored_while_nothing_runs(journal, line("2", "Still waiting"))
    async with cw.Clerk(journal, worker=False) as clerk:
        assert await clerk.database.read(sealed_rows) == 2
        await clerk.forget(principal="pager:kim")
        assert await clerk.database.read(sealed_rows) == 0
    async with serving(journal, Pager("pager", sent=sent)) as desk:
        await desk.client.post("/channels/pager", content="1 Hello")
        await at_rest(desk.clerk)
    assert sent == ["You said: Hello"]


async def test_an_answer_that_is_handed_over_again_does_not_start_a_turn(tmp_path, monkeypatch):
    from clerkwork.channels.lines import StoredLine

    def fails_once(self, *args):
        monkeypatch.undo()
        raise cw.ClerkworkError("Cut off.")

    async with serving(tmp_path / "j", Pager("pager", sent=[])) as desk:
        await desk.client.post("/channels/pager", content="1 Refund A-17")
        await at_rest(desk.clerk)
        monkeypatch.setattr(StoredLine, "_keep_place", fails_once)
        await desk.client.post("/channels/pager", content="2 120")
        await at_rest(desk.clerk)
        (run,) = await desk.clerk.runs()
    assert run.questions[0].arguments["amount"] == 120


async def test_a_new_channel_hears_of_open_questions_and_no_channel_stores_nothing(tmp_path):
    sent = []
    async with cw.Clerk(tmp_path / "j", [desk_agent(print)]) as clerk:
        await (await clerk.start("desk", "Refund A-17 120")).wait()
        await (await clerk.start("desk", "Hello")).wait()
        assert await clerk.database.read(lambda tx: tx.rows("SELECT 1 FROM deliveries")) == []
        async with Channels(clerk, [Pager("p", sent=sent, addresses={"manager": "1"})], url=URL):
            await until(lambda: sent, 15)
    assert "amount: 120" in sent[0]


async def test_the_apps_policy_holds_in_a_channel(tmp_path):
    await stored_while_nothing_runs(tmp_path / "j", replace(line("1", "Hi"), verified=False))
    sent = []

    def allow(who, action):
        return not who.id.startswith("guest:")

    async with serving(tmp_path / "j", Pager("pager", sent=sent), allow=allow) as desk:
        await at_rest(desk.clerk)
        assert await desk.clerk.runs() == []
    assert sent == ["I cannot take messages from you here."]


async def test_what_is_given_up_is_counted_until_it_is_pruned_with_its_run(journal):
    class Broken(Pager):
        async def send(self, message):
            raise Undeliverable("No such number.")

    def runs_with_rows(tx):
        return tx.rows("SELECT DISTINCT run FROM deliveries")

    async with serving(journal, Broken("pager", sent=[])) as desk:
        for text in ("1 Hello", "2 Refund A-17"):
            await desk.client.post("/channels/pager", content=text)
            await at_rest(desk.clerk)
        waiting, ended = await desk.clerk.runs()
        listed = await Channels(desk.clerk, [], url=URL).undelivered()
        assert [each["run"] for each in listed] == [waiting.id, ended.id]
        await desk.clerk.prune(0)
        assert (await desk.clerk.health())["undelivered"] == 1
        assert [id for (id,) in await desk.clerk.database.read(runs_with_rows)] == [waiting.id]


async def test_what_may_be_a_secret_is_not_even_stored_sealed(tmp_path):
    def waiting_line(tx):
        (taken,) = deliveries.take(tx, "pager", 1, 1)
        return str(deliveries.unseal(tx, taken))

    async with serving(tmp_path / "j", Pager("pager", sent=[])) as desk:
        await desk.client.post("/channels/pager", content="1 Unlock")
        await at_rest(desk.clerk)
    await stored_while_nothing_runs(tmp_path / "j", replace(line("2", "hunter"), thread="new"))
    async with cw.Clerk(tmp_path / "j", worker=False) as clerk:
        assert "hunter" not in await clerk.database.write(waiting_line)


async def test_an_unreadable_message_is_answered_so(tmp_path):
    await stored_while_nothing_runs(tmp_path / "j", replace(line("1", "Hi"), is_readable=False))
    async with serving(tmp_path / "j", Pager("pager", sent=(sent := []))) as desk:
        await at_rest(desk.clerk)
    assert "UTF-8" in sent[0]


SLACK = '[channels.slack]\ntoken = "xoxb-PrivateToken"\nsigning_secret = "s"\n'


@pytest.mark.parametrize(
    ("table", "problem"),
    [
        (SLACK + "adresses = {}", "line 5: `adresses` of the channel `slack` is not a known"),
        (SLACK + "people.U1.role = 'a'", "Did you mean `roles`"),
        (SLACK + "agent = 'nobody'", "There is no agent `nobody`"),
        (SLACK.replace('"s"', '"${NOT_SET_ANYWHERE}"'), "NOT_SET_ANYWHERE is not set"),
        (
            SLACK.replace('"s"', '""'),
            "`signing_secret` of the channel `slack` is wrong: it is empty",
        ),
        (SLACK + "addresses.manager = '#boss'", "in place of '#boss', Slack needs an id"),
        (SLACK + "people.ana.roles = 'a'", "in place of 'ana', Slack needs a member's id"),
        (f"[channels.webhook]\nsecret = 'whsec_{'a' * 32}'\nstarts = 'f'", "no target `f`"),
        ("[channels.slak]", "There is no type of channel `slak`"),
        ("[channels.webhook]\nsecret = 'short'\nstarts = 'f'", "must be `whsec_`"),
        ("[channels.email]\naddress = 'a@b.test'\nsmtp = 'b.test'", "give smtps://HOST"),
    ],
)
async def test_check_names_what_is_wrong(tmp_path, table, problem):
    (tmp_path / "agent.toml").write_text(f'public_url = "{URL}"\n{table}')
    (found,) = map(str, (await check_folder(tmp_path))[1])
    assert problem in found and "PrivateToken" not in found
