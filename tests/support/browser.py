"""A real browser: the `chromium` on PATH, driven by Playwright.

`CLERKWORK_TEST_FIREFOX=firefox-esr` takes that instead. It needs Playwright 1.61, since 1.66 sends a
command that Firefox 153 and 157 do not know.
"""

import os
import shutil
from contextlib import asynccontextmanager

from support import require

DESKTOP = {"width": 1280, "height": 800}
PHONE = {"width": 390, "height": 844}
_NO_BACKGROUND_TRAFFIC = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@asynccontextmanager
async def launched():
    from playwright.async_api import async_playwright, expect

    expect.set_options(timeout=30_000)
    async with async_playwright() as playwright:
        if firefox := os.environ.get("CLERKWORK_TEST_FIREFOX"):
            path = require(shutil.which(firefox), firefox)
            browser = await playwright.firefox.launch(channel="moz-firefox", executable_path=path)
        else:
            path = require(shutil.which("chromium"), "chromium")
            browser = await playwright.chromium.launch(
                executable_path=path, args=_NO_BACKGROUND_TRAFFIC
            )
        try:
            yield browser
        finally:
            await browser.close()


@asynccontextmanager
async def page_in(browser, **options):
    """A page, with the options of `new_context`. A script error or a breach of the CSP fails."""
    faults = []

    def note(message):
        if "content security policy" in message.text.lower().replace("-", " "):
            faults.append(message.text)

    context = await browser.new_context(**{"viewport": DESKTOP, **options})
    context.set_default_timeout(30_000)
    context.on("console", note)
    context.on("weberror", lambda error: faults.append(str(error.error)))
    try:
        yield await context.new_page()
    finally:
        await context.close()
    assert not faults, faults


@asynccontextmanager
async def browser_page(**options):
    async with launched() as browser, page_in(browser, **options) as page:
        yield page
