"""The console in Chromium, against `clerkwork serve`. The agent's model is scripted."""

import re

from playwright.async_api import expect
from support import bytes_under, counter
from support.browser import PHONE, browser_page
from support.serving import Server


def restart(server):
    assert server.stop() == 0
    server.start()


async def six_questions(page, server):
    await page.get_by_role("link", name="Forms").click()
    await page.get_by_role("link", name="Quote shipping").click()
    await page.get_by_label("Volume").fill("2 500")
    await page.get_by_label("Express").check()
    await page.get_by_label("key").fill("k-123")
    await page.get_by_label("token").fill("t-456")
    await page.get_by_role("button", name="Start").click()

    async def asked(kind, words):
        question = page.locator(f".asking[data-kind={kind}] .lead", has_text=words)
        await expect(question.locator("input, textarea").first).to_be_focused()

    async def reply(text):
        await page.keyboard.type(text)
        await page.keyboard.press("Enter")

    await asked("missing", "mode")
    await reply(" ")
    await asked("missing", "weight")
    await reply("6000")
    await asked("correct", "5000")
    assert server.stop() == 0
    await reply("4500")
    await expect(page.locator("#notice")).to_contain_text("cannot be reached")
    server.start()
    await page.keyboard.press("Enter")
    await asked("lower", "1500")
    await reply("1500")
    await asked("follow-up", "customs code")
    await reply("HS-42")
    await asked("choose", "keep")
    await reply(" ")
    await expect(page.locator("#result")).to_contain_text("37800.00")
    assert "k-123" not in await page.content()


async def chat_with_an_approval(page, server):
    await page.get_by_role("link", name="Chat").click()
    await page.get_by_role("link", name="Desk").click()
    await page.get_by_label("Your message").fill("Please pay me back")
    await page.keyboard.press("Enter")
    await expect(page.locator(".asking")).to_contain_text("amount")
    await page.get_by_label("Your message").fill("80.50")
    await page.keyboard.press("Enter")
    await expect(page.locator(".asking[data-kind=approve]")).to_be_visible()
    restart(server)

    manager = await page.context.new_page()
    await manager.goto(server.url)
    await manager.get_by_role("link", name="Pay an order back").click()
    await expect(manager.locator(".exact dd")).to_have_text(
        ['"A-17"', re.compile("80.5"), '"damaged"']
    )
    await manager.get_by_role("button", name="Approve").click()
    await manager.get_by_role("link", name="Back to the inbox").click()
    await expect(manager.get_by_text("Nothing is waiting")).to_be_visible()
    await manager.close()
    await expect(page.locator(".reply strong")).to_have_text("settled")


async def a_streamed_answer_and_why(page, server):
    hold = server.folder / "hold"
    await page.get_by_role("link", name="New chat").click()
    await expect(page.get_by_text("What do you need?")).to_be_visible()
    hold.touch()
    await page.get_by_label("Your message").fill("Can I return the lamp?")
    await page.keyboard.press("Enter")
    await expect(page.locator(".draft")).to_have_text("Good news: y")
    hold.unlink()
    await expect(page.locator(".reply .prose")).to_contain_text("is approved")
    restart(server)

    await page.get_by_role("link", name="Timeline").click()
    await page.locator(".step summary").last.click()
    await page.get_by_role("link", name="What the model saw").last.click()
    await expect(page.locator(".piece", has_text="fact:window")).to_contain_text("30 days")
    await page.go_back()
    await page.get_by_role("link", name="Why?").click()
    hold.touch()
    await page.get_by_label("Which words are wrong?").fill("approved")
    await page.keyboard.press("Enter")
    await expect(page.locator("#searching")).to_contain_text("of at most 200 model calls")
    hold.unlink()
    await expect(page.locator("mark").first).to_contain_text(counter.POISON)
    await expect(page.locator("h2.why-summary")).to_contain_text(
        "the result of find_order (result:"
    )
    await expect(page.locator(".why-chain").first).to_contain_text("find_order")
    await expect(page.locator(".why-tally")).to_contain_text(["is approved", "have passed"])


async def a_nested_form_on_a_phone(page):
    await page.set_viewport_size(PHONE)
    await page.get_by_role("link", name="Forms").click()
    await page.get_by_role("link", name="Book pickup").click()
    await page.get_by_label("Day").fill("2027-01-05")
    await page.get_by_label("Street").fill("1 Quay")
    await page.get_by_label("City").fill("Cork")
    await page.get_by_label("Weight").fill("2,5")
    await page.get_by_label("Item 2").check()
    await page.get_by_label("Weight").nth(1).fill("4")
    await page.get_by_label("Which kind").select_option(index=2)
    await page.get_by_label("Days").fill("30")
    await page.get_by_label("Remind at").fill("2027-01-04T09:30")
    assert await page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    await page.get_by_role("button", name="Start").click()
    for value in ["Cork", "2.5", "4.0", "invoice", "2027-01-04T09:30:00+01:00"]:
        await expect(page.locator("#result")).to_contain_text(value)


async def test_a_day_at_the_console(desk):
    with Server(desk) as server:
        async with browser_page(timezone_id="Europe/Paris") as page:
            assert (await page.goto(server.url)).status == 401
            await page.goto(server.link)
            await six_questions(page, server)
            await chat_with_an_approval(page, server)
            await a_streamed_answer_and_why(page, server)
            await a_nested_form_on_a_phone(page)
    assert "Traceback" not in server.errors
    assert b"k-123" not in bytes_under(desk / ".clerkwork")
