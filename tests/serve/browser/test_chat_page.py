"""The example page, in a real browser. Its model is scripted."""

import pytest
from playwright.async_api import expect
from support import ROOT
from support.browser import page_in
from support.serving import listening

import clerkwork as cw
from clerkwork.functions.importing import import_file
from clerkwork.testing import Call, ScriptedModel

pytestmark = pytest.mark.asyncio(loop_scope="module")


def script(prompt):
    last = prompt.pieces[-1]
    return last.text if last.kind == "result" else Call("book_table", {"people": 4})


async def test_a_visitor_books_a_table_across_a_reload(browser, tmp_path):
    example = import_file(ROOT / "examples" / "chat-page" / "app.py")
    clerk = cw.Clerk(tmp_path / "runs.db", [example.host(ScriptedModel(script))])
    async with clerk, listening(example.build(clerk)) as url, page_in(browser) as page:
        async with page.expect_request("**/events*"):
            await page.goto(url)
        for line, reply in [("A table for 4 <b>now</b>", "day"), ("5 May 2031", "May I go ahead?")]:
            await expect(page.get_by_label("Your message")).to_be_empty()
            await page.get_by_label("Your message").fill(line)
            await page.keyboard.press("Enter")
            await expect(page.locator("#questions")).to_contain_text(reply)
        await page.reload()
        await page.get_by_role("button", name="Yes").click()
        await expect(page.get_by_role("log")).to_contain_text("Booked for 4 on 2031-05-05")
        await expect(page.get_by_role("log")).to_contain_text("<b>now</b>")


async def test_a_button_answers_its_own_question(browser, tmp_path):
    def two_tables(prompt):
        if results := [piece.text for piece in prompt.pieces if piece.kind == "result"]:
            return " ".join(results)
        return [Call("book_table", {"people": n, "day": "2031-05-05"}) for n in (4, 6)]

    example = import_file(ROOT / "examples" / "chat-page" / "app.py")
    clerk = cw.Clerk(tmp_path / "runs.db", [example.host(ScriptedModel(two_tables))])
    async with clerk, listening(example.build(clerk)) as url, page_in(browser) as page:
        async with page.expect_request("**/events*"):
            await page.goto(url)
        await page.get_by_label("Your message").fill("Tables for 4 and for 6 on 2031-05-05")
        await page.keyboard.press("Enter")
        await expect(refusals := page.get_by_role("button", name="No")).to_have_count(2)
        await refusals.last.click()
        await expect(refusals).to_have_count(1)
        await page.get_by_label("Your message").fill("yes")
        await page.keyboard.press("Enter")
        await expect(page.get_by_role("log")).to_contain_text("Booked for 4")
        await expect(page.get_by_role("log")).not_to_contain_text("Booked for 6")
