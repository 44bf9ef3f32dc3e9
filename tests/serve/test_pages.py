import json
from html.parser import HTMLParser

from hypothesis import given, settings
from hypothesis import strategies as st
from support import counter, hotel
from support.shipping import quote_shipping

import clerkwork as cw
from clerkwork.serve.console.text import exact, prose
from clerkwork.testing import Call, ScriptedModel

MARKUP = '"><img src=x onerror=alert(1)> ![a](http://a.invalid/i.png) [b](javascript:alert(1))'


def tags_in(html):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(html)
    return found


async def test_what_people_and_models_write_stays_text_on_every_page(api, start, clerk):
    more = {"attributes": {MARKUP: MARKUP}, "principal": {"id": MARKUP}}
    await start("refund", {"order": MARKUP, "amount": 1}, id="r", **more)
    await start("desk", f"Say {MARKUP}", id="a", conversation="c", **more)
    link = (await api.post("/api/runs/r/links", json={"role": "manager"})).json()["url"]
    step = (await api.get("/api/runs/a/timeline")).json()["entries"][0]["step"]
    paths = ["/", "/inbox/r", "/inbox/a", "/runs", "/runs/r", "/runs/a", "/chat/c", "/runs/a/why"]
    paths += [f"/runs/a/prompt?step={step}", f"/runs?name={MARKUP}", f"/forms/{MARKUP}", link]
    for path in paths:
        page = (await api.get(path, headers={"accept": "text/html"})).text
        assert "&lt;img" in page, path
        for tag, attributes in tags_in(page):
            assert not {"onerror", "style"} & attributes.keys(), path
            assert attributes.get("src", "/static/").startswith("/static/"), path
            assert attributes.get("href", "/")[0] in "/#", (path, tag)


@settings(max_examples=200)
@given(
    st.lists(
        st.sampled_from([*'<>![]()`*|-:\n "', "img", "a", "http://a.invalid", "&lt;", "\n|:-|\n"])
    )
)
def test_markdown_gives_no_tag_that_loads_or_leads_anywhere(parts):
    for tag, attributes in tags_in(prose("".join(parts))):
        assert tag not in ("a", "img") and set(attributes) <= {"class", "start"}


@given(st.text())
def test_an_approval_shows_the_exact_value_in_visible_characters(text):
    assert json.loads(exact(text)) == text and exact(text).isprintable()


async def test_a_form_shows_follow_ups_and_never_sends_a_secret_back(api, clerk):
    fields = {
        "id": "f",
        "v.mode": '"air"',
        "v.weight": "10",
        "v.express": "true",
        "v.api_key": "k-123",
    }
    page = (await api.post("/forms/quote_shipping?check=1", data=fields)).text
    assert "Since you chose express" in page and "k-123" not in page
    unreadable = await api.post("/forms/quote_shipping", data=fields | {"v.volume": "lots"})
    assert "Mend what is marked" in unreadable.text
    assert await clerk.runs() == []
    for _ in range(2):
        assert (await api.post("/forms/quote_shipping", data=fields)).headers[
            "location"
        ] == "/inbox/f"
    assert len(await clerk.runs()) == 1


async def test_a_long_run_opens_at_its_end_and_shows_its_children(api, clerk):
    @cw.workflow
    async def survey(ctx: cw.Context) -> None:
        for weight in range(1, 121):
            await ctx.call(quote_shipping, mode="sea", weight=weight)
        await ctx.call(counter.settle)

    await (await clerk.start(survey, id="s")).result()
    page = (await api.get("/runs/s")).text
    assert "23 earlier steps" in page and page.count("depth-1") == 2
    assert "23 later steps" in (await api.get("/runs/s?skip=0")).text


async def test_an_erased_run_still_has_its_pages(api, start):
    await start("desk", "Say marmalade", id="e", retention=0, conversation="c")
    for path in ["/runs/e", "/inbox/e", "/chat/c"]:
        page = await api.get(path)
        assert page.status_code == 200 and "marmalade" not in page.text, path
    assert (await api.get("/runs/e/why")).status_code == 410


async def test_a_run_that_is_cleaning_up_can_be_ended_at_once(api, clerk):
    @cw.workflow
    async def linger(ctx: cw.Context) -> None:
        try:
            await ctx.ask("Stay?", bool)
        finally:
            await ctx.ask("Where shall the key go?", str)

    await (run := await clerk.start(linger, id="l")).wait()
    assert "End it now" not in (await api.get("/runs/l")).text
    await api.post("/runs/l/cancel")
    assert "End it now" in (await api.get("/runs/l")).text
    await api.post("/runs/l/cancel", data={"force": "yes"})
    assert (await run.state()).status == "cancelled"


async def test_the_operator_settles_a_call_in_doubt(api, clerk):
    @cw.function
    async def wire(amount: int) -> None:
        raise cw.OutcomeUnknown("The bank hung up.")

    run = await clerk.start(wire, {"amount": 5}, id="w")
    (question,) = (await run.wait()).questions
    assert "/inbox/w" in (await api.get("/inbox?kind=in-doubt")).text
    assert "It happened" in (await api.get("/inbox/w")).text
    await api.post("/runs/w/answers", data={"question": question.id, "verdict": "done"})
    assert (await run.wait()).status == "completed"
    assert '<p class="typed">It happened</p>' in (await api.get("/inbox/w")).text


async def test_a_stopped_chat_names_the_call_whose_outcome_is_unknown(api, clerk):
    model = ScriptedModel(lambda _: Call("wire_money", {"amount": 5}))
    teller = cw.Agent("teller", model=model, functions=[hotel.wire_money])
    await (run := await clerk.start(teller, "Send 5", conversation="c")).wait()
    await api.post(f"/runs/{run.id}/cancel")
    await run.wait()
    assert "not known whether this was carried out: Wire money." in (await api.get("/chat/c")).text


async def test_why_offers_the_functions_that_were_called(api, start):
    await start("desk", "Can I return the lamp?", id="a")
    assert '<option value="find_order">Find order<' in (await api.get("/runs/a/why")).text
    report = await api.post("/runs/a/why", data={"wrong_call": "find_order"})
    assert "Ask again" in report.text
