import subprocess
import sys

import httpx2
import pytest
from support.serving import client_of, events_of, listening
from support.shipping import quote_shipping

import clerkwork as cw
from clerkwork.clerk.signing import sign
from clerkwork.errors import NotFound
from clerkwork.serve import answer_link, create_app, list_grants, revoke
from clerkwork.serve.http import rate_limits
from clerkwork.serve.http.replies import TooManyRequests
from clerkwork.serve.hub.app import hub_app
from clerkwork.serve.hub.store import Identity, Store

BROWSER = {"accept": "text/html", "origin": "http://localhost"}


def client_at(app, address, **headers):
    transport = httpx2.ASGITransport(app, client=(address, 1))
    return httpx2.AsyncClient(transport=transport, base_url="http://localhost", headers=headers)


async def signed_in(app, token="sesame", name=""):
    async with client_of(app, **BROWSER) as browser:
        reply = await browser.post("/sign-in", data={"token": token, "name": name})
    return reply.headers["set-cookie"].partition(";")[0]


async def status_with(app, cookie, method="GET", path="/"):
    async with client_of(app, cookie=cookie, **BROWSER) as browser:
        return (await browser.request(method, path)).status_code


async def test_one_link_ends_alone_on_every_server(journal):
    async with cw.Clerk(journal, [quote_shipping]) as clerk, cw.Clerk(journal) as other:
        state = await (run := await clerk.start(quote_shipping)).wait()
        first, second, third = [await answer_link(run, "", name=name) for name in "aab"]
        # As 0.1.0 made them, with no record.
        key = clerk.database.sealer.derive("answer links")
        old = "/answer/" + sign(key, [run.id, state.created, None, None], state.created + 600)
        async with client_of(create_app(other, token="sesame")) as outsider:
            assert (await outsider.get(old)).status_code == 200
            await revoke(clerk, f" <https://desk.example{first}?from=mail>\n")
            await revoke(clerk, first)
            await revoke(clerk, old)
            assert [link.name for link in await list_grants(clerk, run)] == ["a", "b"]
            await revoke(clerk, (await list_grants(clerk, run))[1].id)
            statuses = [(await outsider.get(u)).status_code for u in (first, second, third, old)]
            assert statuses == [401, 200, 401, 401]
            answer = {"question": state.questions[0].id, "reply": "1"}
            assert (await outsider.post(first, data=answer)).status_code == 401
        for nonsense in ("", "l-0", "\0", second[:-2]):
            with pytest.raises(NotFound):
                await revoke(clerk, nonsense)


async def test_only_whoever_may_share_a_run_may_revoke_its_links(clerk):
    run = await clerk.start(quote_shipping, principal=cw.Principal("cy"))
    link = await answer_link(run, "")
    async with client_of(create_app(clerk, authenticate=lambda _: cw.Principal("cy"))) as cy:
        assert (await cy.post("/api/revocations", json={"grant": link})).status_code == 403
        assert (await cy.get("/api/sign-ins")).status_code == 403
        assert (await cy.get(link)).status_code == 200


async def test_signing_out_ends_a_copy_of_the_cookie_and_no_other(app, clerk):
    ana, bo = await signed_in(app), await signed_in(app)
    await status_with(app, ana, "POST", "/sign-out")
    restarted = create_app(clerk, token="sesame")
    assert [await status_with(restarted, cookie) for cookie in (ana, bo)] == [401, 200]


async def test_signing_out_of_the_hub_does_too(tmp_path):
    store = Store(tmp_path / "hub.db")
    app, token = hub_app(store), store.add_token(Identity("reader", "ana"))
    first, second = await signed_in(app, token), await signed_in(app, token)
    await status_with(app, first, "POST", "/sign-out")
    assert [await status_with(app, cookie) for cookie in (first, second)] == [401, 200]
    store.close()


async def test_a_sign_in_is_revoked_through_the_api_or_the_command(app, api):
    cookies = [await signed_in(app, name=name) for name in ("Ana", "Bo", "Cy")]
    ana, bo, _ = (await api.get("/api/sign-ins")).json()["sign_ins"]
    assert (await api.post("/api/revocations", json={"grant": ana["id"]})).json()["name"] == "Ana"
    command = [sys.executable, "-m", "clerkwork", "access", "revoke", bo["id"]]
    subprocess.run([*command, "--journal", "runs.db"], check=True, capture_output=True)
    assert [await status_with(app, cookie) for cookie in cookies] == [401, 401, 200]


@pytest.mark.parametrize(
    "guess",
    [
        lambda client, n: client.get("/api/runs", headers={"authorization": f"Bearer {n}"}),
        lambda client, n: client.post("/sign-in", data={"token": str(n)}),
        lambda client, n: client.get(f"/sign-in?token={n}"),
        lambda client, n: client.get(f"/answer/{n}"),
    ],
)
async def test_guessing_is_slowed_for_the_guessers_address_alone(app, guess):
    cookie, right = await signed_in(app), {"authorization": "Bearer sesame"}
    async with client_at(app, "127.0.0.1") as guesser, client_at(app, "127.0.0.2") as other:
        replies = [await guess(guesser, n) for n in range(40)]
        assert {reply.status_code for reply in replies[:30]} == {401}
        refused = next(reply for reply in replies if reply.status_code == 429)
        assert refused.headers["retry-after"] in ("1", "2")
        assert (await guesser.get("/api/runs", headers=right)).status_code == 429
        assert (await guesser.get("/", headers={"cookie": cookie})).status_code == 200
        assert (await other.get("/api/runs", headers=right)).status_code == 200


async def test_a_stale_token_locks_out_only_itself(app, api):
    async with client_of(app, authorization="Bearer stale") as stale:
        assert 429 in [(await stale.get("/api/runs")).status_code for _ in range(120)]
    assert (await api.get("/api/runs")).status_code == 200


async def test_requests_are_limited_for_each_principal(clerk):
    app = create_app(clerk, authenticate=lambda r: cw.Principal(r.headers["who"]), rate_limit=0.1)
    async with client_of(app, who="ana") as ana, client_of(app, who="bo") as bo:
        replies = [await client.get("/api/runs") for client in (ana, ana, ana, bo)]
    assert [reply.status_code for reply in replies] == [200, 200, 429, 200]
    assert 1 <= int(replies[2].headers["retry-after"]) <= 10


def test_waiting_as_long_as_told_is_enough():
    now = [100.0]
    allowance = rate_limits.Allowance(3, 2.5, lambda: now[0])
    for _ in range(3):
        allowance.check("ana", "")
        allowance.spend("ana")
    with pytest.raises(TooManyRequests) as refusal:
        allowance.check("ana", "")
    now[0] += refusal.value.retry_after
    allowance.check("ana", "")


async def test_an_open_stream_ends_with_its_sign_in(app, clerk, caplog):
    question = (await (run := await clerk.start(quote_shipping)).wait()).questions[0]
    async with listening(app) as url, httpx2.AsyncClient(base_url=url) as browser:
        await browser.get("/sign-in?token=sesame")
        async with browser.stream("GET", f"/api/runs/{run.id}/events") as response:
            events = events_of(response)
            while (await anext(events))["event"] != "question":
                pass
            await revoke(clerk, (await list_grants(clerk))[0].id)
            await run.answer(question, "air")
            assert [event async for event in events] == []
    assert not caplog.records
