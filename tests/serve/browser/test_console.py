"""What a person sees is what runs. The agents' models are scripted."""

import asyncio
import re

import pytest
from playwright.async_api import expect
from support import counter
from support.browser import PHONE

pytestmark = pytest.mark.asyncio(loop_scope="module")


def button(page, name):
    return page.locator("main form:not([data-closed] *)").get_by_role(
        "button", name=name, exact=True
    )


async def click_twice(page, target, apart):
    """As a hand does it: at one spot, whatever has come to be there."""
    await expect(target).to_be_enabled()
    box = await target.bounding_box()
    spot = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    await page.mouse.click(*spot)
    await asyncio.sleep(apart)
    await page.mouse.click(*spot)


async def lose_the_next_response(page):
    """The request arrives, and the page never hears of it."""
    await page.evaluate("""() => {
      const real = fetch;
      fetch = async (url, options) => {
        const response = await real(url, options);
        if (options.method !== "POST" || url.includes("check=1")) return response;
        fetch = real;
        throw new TypeError("The connection was reset.");
      };
    }""")


async def say(page, text):
    await page.get_by_label("Your message").fill(text)
    await page.keyboard.press("Enter")


async def test_a_double_click_acts_once(site, visit):
    run = site.start("pay_twice", {"to": "twice"})
    page = await visit(f"/inbox/{run['id']}")
    await click_twice(page, button(page, "Approve"), 0.15)
    await expect(page.locator(".asking")).to_contain_text("900")
    # The next question may also come to lie exactly under the pointer.
    run = site.start("interview", {"to": "twice"})
    site.answer(run, "Ann")
    await page.goto(f"{site.url}/inbox/{run['id']}")
    await page.get_by_label("Your town?").fill("Cork")
    await button(page, "Answer").click()
    await page.evaluate(CLICK_APPROVE_AS_IT_COMES)
    await page.keyboard.press("Enter")
    await expect(button(page, "Approve")).to_be_enabled()
    assert site.paid("twice") == [10]
    await button(page, "Approve").click()
    await expect(page.locator("#result")).to_contain_text("Cork")
    assert site.paid("twice") == [10, 5]


CLICK_APPROVE_AS_IT_COMES = """async () => {
  let button;
  while (!(button = document.querySelector("[data-kind=approve] button")))
    await new Promise((go) => setTimeout(go, 5));
  button.click();
}"""


async def test_a_question_that_someone_else_answers_stays_with_a_notice(site, visit):
    run = site.start("interview", {"to": "two"})
    ana, bo = await visit(f"/inbox/{run['id']}"), await visit(f"/inbox/{run['id']}", "Bo")
    await bo.get_by_label("Your name?").press_sequentially("Bar")
    await ana.get_by_label("Your name?").fill("Ann")
    await ana.keyboard.press("Enter")
    await expect(bo.locator("[data-closed]")).to_contain_text("already answered by Ana")
    await expect(button(bo, "Answer")).to_be_enabled()
    await bo.keyboard.type("bara\n")
    await expect(bo.get_by_label("Your name?")).to_have_value("Barbara")
    await expect(bo.get_by_label("Your town?")).to_have_value("")
    assert site.run(run["id"])["questions"][0]["text"] == "Your town?"

    run = site.start("pay_twice", {"to": "two"})
    await bo.goto(f"{site.url}/inbox/{run['id']}")
    await button(bo, "Approve").hover()
    site.answer(run, "yes")
    await expect(bo.locator("[data-closed]")).to_contain_text("already approved by the operator")
    await expect(button(bo, "Approve")).to_be_enabled()
    await bo.mouse.down()
    await bo.mouse.up()
    await bo.get_by_role("button", name="Dismiss").click()
    await expect(bo.locator(".line.answer")).to_contain_text("yes")
    assert site.paid("two") == [10]


async def test_a_link_tells_what_became_of_its_question(site, visit):
    def link(run):
        return site.post(f"runs/{run['id']}/links")["url"]

    run = site.start("pay_out", {"to": "link", "amount": 1})
    page = await visit(link(run), None)
    await page.get_by_text("Refuse…").click()

    async def approve_first(route):
        if route.request.method == "POST":
            site.answer(run, "yes")
        await route.fallback()

    await page.route("**/answer/*", approve_first)
    await button(page, "Refuse").click()
    await expect(page.locator("#notice")).to_contain_text(
        "already approved. What you sent just now"
    )
    await expect(page.locator("h1")).to_have_text("Approved")
    await page.unroute("**/answer/*")

    await page.goto(link(run := site.start("pay_out", {"to": "link", "amount": 2})))
    await button(page, "Approve").click()
    await expect(page.locator("main")).to_contain_text(re.compile("Thank you.*approval was", re.S))
    site.post(f"runs/{(run := site.start('pay_out', {'to': 'link', 'amount': 3}))['id']}/cancel")
    late = site.start("fleeting_offer")
    for url, heading in [
        (link(run), "Cancelled"),
        (link(late), "Expired"),
        (link(run)[:-2], "link"),
    ]:
        await page.goto(url)
        await expect(page.locator("h1")).to_contain_text(heading)
    assert site.paid("link") == [1, 2]


async def test_a_lost_response_ends_in_the_truth(site, visit):
    run = site.start("pay_twice", {"to": "lost"})
    page = await visit(f"/inbox/{run['id']}")
    await lose_the_next_response(page)
    await button(page, "Approve").click()
    await expect(page.locator("[data-closed]")).to_contain_text("did arrive, and it was used")
    await expect(page.locator("#notice")).to_be_empty()
    assert site.paid("lost") == [10]

    run = site.start("interview", {"to": "lost"})
    no_news = {"body": "retry: 600000\n\n", "content_type": "text/event-stream"}
    await page.route("**/live?*", lambda route: route.fulfill(**no_news))
    await page.goto(f"{site.url}/inbox/{run['id']}")
    await page.route(f"**/inbox/{run['id']}", lambda route: route.abort())
    await lose_the_next_response(page)
    await page.get_by_label("Your name?").fill("Ann")
    await page.keyboard.press("Enter")
    await expect(page.locator("#notice")).to_contain_text("may or may not have arrived")
    await page.keyboard.type("a")
    await page.unroute_all()
    await page.keyboard.press("Enter")
    await expect(page.locator("[data-closed]")).to_contain_text("used without the changes")
    await expect(page.get_by_label("Your name?")).to_have_value("Anna")

    await page.goto(f"{site.url}/chat/lost?agent=porter")
    await lose_the_next_response(page)
    await say(page, "Hello")
    await page.keyboard.press("Enter")
    await expect(page.locator(".reply .prose")).to_have_text("You said: Hello")
    await expect(page.get_by_label("Your message")).to_have_value("")
    assert len(site.runs(conversation="lost")) == 1

    await page.goto(f"{site.url}/forms/pay_twice")
    await page.get_by_label("To").fill("first")
    await lose_the_next_response(page)
    await button(page, "Start").click()
    await expect(page.locator("#notice")).to_contain_text("may or may not have arrived")
    await page.get_by_label("To").fill("second")
    await button(page, "Start").click()
    await expect(page.locator("#earlier")).to_contain_text("changes have not been used")
    await page.evaluate("check(document.querySelector('#form'))")
    await expect(page.locator("#earlier")).to_be_visible()
    await button(page, "Start").click()
    await expect(page.locator(".asking")).to_contain_text("second")


async def test_a_form_sends_what_it_shows_and_loses_nothing(site, visit):
    page = await visit("/forms/book_stay", viewport=PHONE)
    group = page.get_by_role("group")
    rooms, move = group.filter(has_text="Rooms").first, group.filter(has_text="Move")
    await expect(page.get_by_label("Arrival")).to_have_value("2027-01-05")
    await page.get_by_label("Departure").fill("2027-01-02")
    await page.get_by_label("Parking").check()
    await expect(page.locator("form .callout")).to_contain_text(["departure", "number plate"])
    assert not re.search(r"/skip|`|_|0\.0", await page.locator("form#form").inner_text())
    await page.get_by_label("Departure").fill("2027-01-09")
    await page.get_by_label("Number plate").fill("/skip")
    await page.get_by_label("breakfast").uncheck()
    for number in (2, 3, 4):
        await rooms.get_by_label(f"Item {number}").check()
    await rooms.get_by_label("Adults").nth(3).fill("1")
    await rooms.get_by_label("Item 2").uncheck()
    await move.get_by_label("Which kind").select_option(label="Deposit")
    await move.get_by_label("Amount").fill("50")
    await move.get_by_label("Which kind").select_option(label="Withdrawal")
    await expect(move.get_by_label("Purpose")).to_be_visible()
    await expect(move.get_by_label("Amount")).to_have_value("")
    await move.get_by_label("Amount").fill("70")
    await page.get_by_label("Which kind").last.select_option(index=2)
    await page.get_by_label("Value").fill("Li, Ann\nBo")
    await group.filter(has_text="Bed").get_by_label("Item 1").fill("2")
    await group.filter(has_text="Bed").get_by_label("Item 2").fill("left")
    await page.get_by_label("Refund").fill("all")
    await page.get_by_label("Wishes").fill("Quiet,\n  please")
    await page.get_by_label("Safe code").fill("s-1234")
    await page.get_by_label("Guest").fill("Ann")

    # The sign-in ends, and the page is then left and come back to.
    await page.context.clear_cookies()
    await button(page, "Start").click()
    await expect(page.locator("#notice")).to_contain_text("was not sent")
    assert "s-1234" not in await page.evaluate("JSON.stringify(sessionStorage)")
    await site.sign_in(page, "Ana", "/runs")
    await page.go_back()
    await expect(page.get_by_label("Value")).to_have_value("Li, Ann\nBo")
    await expect(rooms.get_by_label("Adults").nth(2)).to_have_value("1")
    await rooms.get_by_label("Adults").first.fill("many")
    await button(page, "Start").click()
    await expect(page.get_by_text("whole number here")).to_be_in_viewport()
    await expect(rooms.get_by_label("Adults").first).to_be_focused()
    await rooms.get_by_label("Adults").first.fill("2")
    assert await page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    await button(page, "Start").click()
    await expect(page.locator("#result")).to_be_visible()
    assert site.run(page.url.rpartition("/")[2])["result"] == {
        "guest": "Ann",
        "rooms": [{"adults": 2}, {"adults": 2}, {"adults": 1}],
        "move": ["Withdrawal", 70],
        "refund": "all",
        "companions": ["Li, Ann", "Bo"],
        "bed": [2, "left"],
        "wishes": "Quiet,\n  please",
        "arrival": "2027-01-05",
        "departure": "2027-01-09",
        "meals": [],
        "parking": True,
        "number_plate": "/skip",
        "tip": 0,
        "safe_code": False,
    }


async def test_the_inbox_by_keyboard(site, visit):
    async def press(target):
        for _ in range(80):
            if await target.evaluate("each => each === document.activeElement"):
                return await page.keyboard.press("Enter")
            await page.keyboard.press("Tab")
        raise AssertionError("Tab does not reach it.")

    doubt = site.start("wire_money", {"amount": 5})
    page = await visit("/inbox")
    await press(page.get_by_role("link", name="In doubt", exact=True))
    await expect(page.locator(".heading")).to_contain_text("1 waiting")
    await press(page.locator(".list a"))
    await expect(page.locator(".asking")).to_be_focused()
    assert not re.search(r"retry|wire_money", await page.locator("main").inner_text())
    page.once("dialog", lambda dialog: dialog.dismiss())
    await press(button(page, "Give up"))
    assert site.run(doubt["id"])["status"] == "waiting"
    page.once("dialog", lambda dialog: dialog.accept())
    await page.keyboard.press("Enter")
    await expect(page.locator("h1")).to_contain_text("Failed")

    run = site.start("sign_book", {"motto": "far too long"})
    asks = site.start("interview", {"to": "keys"})
    await page.goto(f"{site.url}/inbox")
    await expect(page.locator(".list li", has_text=asks["id"])).to_contain_text("Interview")
    await page.locator(".list a", has_text=run["id"]).press("Enter")
    await expect(page.get_by_label("first name")).to_be_focused()
    await page.keyboard.type("Ann")
    await page.keyboard.press("Tab")
    await page.keyboard.type("Cork")
    await page.reload()
    await expect(page.get_by_label("town")).to_have_value("Cork")
    await press(button(page, "Answer"))
    await expect(page.locator(".line")).to_contain_text(["first name", "Ann", "town", "Cork"])
    await expect(button(page, "Skip")).to_be_enabled()
    await press(button(page, "Skip"))
    await expect(page.locator("#result")).to_be_visible()
    assert site.run(run["id"])["result"] == ["Ann", "Cork", ""]


async def test_a_row_opens_at_its_own_question(site, visit):
    run = site.start("pay_at_once", {"to": "row"})
    page = await visit("/inbox?kind=approve", viewport=PHONE)
    await page.locator(f"#row-{run['questions'][2]['id']} a").click()
    card = page.locator(f"#{run['questions'][2]['id']}")
    await expect(card).to_be_focused()
    await expect(card).to_be_in_viewport(ratio=0.99)


async def test_a_chat_keeps_its_thread_and_what_is_being_written(site, visit):
    page = await visit("/chat")
    await expect(page.locator(".heading p")).to_have_text("With Agent")
    await page.get_by_role("link", name="Porter", exact=True).click()
    await say(page, "Book")
    await page.get_by_label("first name").fill("Ann")
    await page.keyboard.press("Enter")
    await expect(page.locator(".turn .line:not(.draft)")).to_contain_text(
        ["Book", "first name", "Ann", "All done"]
    )

    arrived = asyncio.Event()

    async def slowly(route):
        if route.request.method == "POST":
            await arrived.wait()
        await route.fallback()

    await page.route("**/chat/*", slowly)
    await say(page, "Pay chat")
    await page.keyboard.type("ye")
    arrived.set()
    await expect(page.get_by_label("Your message")).to_have_value("ye")
    await expect(page.locator(".asking")).to_contain_text("10")
    # This yes was begun before there was a question, so it does not count for it.
    await page.keyboard.type("s\n")
    await expect(page.locator("#notice")).to_contain_text("was not used")
    assert site.paid("chat") == []
    await page.keyboard.press("Enter")
    await expect(page.locator(".asking")).to_contain_text("900")
    await page.keyboard.type("Half a")
    await page.get_by_role("link", name="Your chats").click()
    await page.get_by_role("link", name="Book").click()
    await expect(page.get_by_label("Your message")).to_have_value("Half a")
    assert site.paid("chat") == [10]


async def test_a_chat_says_what_is_wrong_with_the_model(site, visit):
    page = await visit("/chat/trouble?agent=porter")
    (site.folder / "broken").touch()
    await say(page, "Hello")
    await expect(button(page, "Try again")).to_be_visible()
    (site.folder / "broken").unlink()
    failed = site.runs(conversation="trouble")[0]["id"]
    await expect(page.get_by_role("link", name="Why?")).to_have_count(0)
    await button(page, "Try again").click()
    await expect(page.locator(".turn .line:not(.draft)")).to_have_text(["Hello", "You said: Hello"])

    (site.folder / "down").touch()
    await say(page, "Again")
    await expect(page.locator(".drafting [role=status]").last).to_contain_text("cannot answer")
    await button(page, "Stop").click()
    await expect(page.get_by_text("This was stopped.")).to_be_visible()
    await expect(page.get_by_text("I will go on by myself")).to_be_hidden()
    (site.folder / "down").unlink()
    await button(page, "Try again").click()
    await expect(page.locator(".reply .prose").last).to_have_text("You said: Again")
    await say(page, "Ramble")
    await expect(page.locator(".broken").first).to_contain_text("This reply broke off.")

    await page.goto(f"{site.url}/runs/{failed}")
    await page.locator(".step summary").click()
    await page.get_by_role("link", name="What the model saw").click()
    await expect(page.locator(".piece").last).to_contain_text("Hello")


async def test_runs_are_found_from_one_box_and_paged_both_ways(site, visit):
    labels = {"guest": "Ann Lee", "tier": "gold"}
    ids = [site.start("find_order", {"order": "A"}, attributes=labels)["id"] for _ in range(5)]
    page = await visit("/runs")
    for text, count in [(ids[0].upper(), 1), ("D ORD  tier = gold ,guest= Ann Lee ", 5), ("%", 0)]:
        await page.get_by_label("Search").fill(text)
        async with page.expect_navigation():
            await page.keyboard.press("Enter")
        await expect(page.locator("tbody tr")).to_have_count(count)
    await page.goto(f"{site.url}/runs?q=tier%3Dgold&limit=2")
    for link, rows in [("Older", [2, 1]), ("Older", [0]), ("Newer", [2, 1]), ("Newer", [4, 3])]:
        await page.get_by_role("link", name=link).click()
        await expect(page.locator("tbody .mono")).to_have_text([ids[n] for n in rows])
    await expect(page.get_by_role("link", name="Newer")).to_have_count(0)


async def test_a_reply_that_is_stopped_is_marked(site, visit):
    page = await visit("/chat/stopped?agent=desk")
    (site.folder / "hold").touch()
    await say(page, "Say a long sentence")
    await expect(page.locator(".draft")).to_have_text("a long sente")
    await button(page, "Stop").click()
    await expect(page.get_by_text("This was stopped.")).to_be_visible()
    await expect(page.get_by_text("This reply broke off.")).to_be_visible()


async def test_why_takes_selected_words_and_can_be_stopped(site, visit):
    page = await visit("/chat/why?agent=desk")
    await say(page, "Can I return the lamp?")
    await expect(page.get_by_role("link", name="Why?")).to_be_visible()
    await page.locator(".turn").select_text()
    (site.folder / "hold").touch()
    await page.get_by_role("link", name="Why?").click()
    words = "Good news: your refund for the lamp is approved."
    await expect(page.get_by_label("Which words are wrong?")).to_have_value(words)
    await page.keyboard.press("Enter")
    await page.get_by_role("link", name="Stop").click()
    await expect(page.get_by_label("Which words are wrong?")).to_have_value(words)
    (site.folder / "hold").unlink()
    await button(page, "Find the cause").click()
    await expect(page.locator("mark").first).to_contain_text(counter.POISON)
    await page.reload()
    await page.get_by_role("link", name="Ask again").click()
    await expect(page.get_by_label("Which words are wrong?")).to_have_value(words)
    await page.get_by_label("Which words are wrong?").fill("approved")
    await page.reload()
    await expect(page.get_by_label("Which words are wrong?")).to_have_value("approved")


async def test_a_yes_begun_for_one_approval_is_not_used_for_the_next(site, visit):
    page = await visit("/chat/split?agent=porter")
    await say(page, "Split split")
    await expect(page.locator(".asking")).to_have_count(7)
    await page.get_by_label("Your message").fill("yes")
    run = site.run(site.runs(conversation="split")[0]["id"])
    site.answer(run, "yes")
    await page.reload()
    await page.get_by_label("Your message").press("Enter")
    await expect(page.locator("#notice")).to_contain_text("closed while you wrote")
    assert len(site.run(run["id"])["questions"]) == 6
    await page.get_by_label("Your message").press("Enter")
    await expect(page.get_by_label("Your message")).to_have_value("")

    await expect(page.locator(".asking")).to_have_count(5)
    site.answer(site.run(run["id"]), "yes")
    await expect(page.locator("[data-closed]")).to_have_count(1)
    await say(page, "yes")
    await expect(page.locator("#notice")).to_contain_text("closed while you wrote")
    assert len(site.run(run["id"])["questions"]) == 4


async def test_a_draft_does_not_pass_to_the_next_user(site, visit):
    page = await visit("/forms/sign_book", "Kim")
    await page.get_by_label("Town").fill("Private")
    for name, kept in [("Kim", "Private"), ("Lee", "")]:
        await site.sign_in(page, name, "/forms/sign_book")
        await expect(page.get_by_label("Town")).to_have_value(kept)


async def test_a_double_click_acts_once_without_scripts(site, visit):
    run = site.start("pay_twice", {"to": "plain"})
    page = await visit("/forms")
    await page.route("**/*.js*", lambda route: route.fulfill(content_type="text/javascript"))
    await page.goto(f"{site.url}/inbox/{run['id']}")
    await button(page, "Approve").click()
    await expect(page.locator(".asking")).to_contain_text("900")
    # How soon a click follows depends on the machine, so the wait is put back to 0.4 seconds.
    takes_clicks = await button(page, "Approve").evaluate("""button => {
      button.parentNode.append(button);
      button.getAnimations().forEach((wait) => (wait.currentTime = 400));
      return getComputedStyle(button).pointerEvents !== "none";
    }""")
    assert not takes_clicks and site.paid("plain") == [10]
