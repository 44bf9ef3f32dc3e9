"""A real browser: the `chromium` on PATH, driven by Playwright."""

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
async def browser_page(**options):
    """A page, with the options of `new_context`. A script error or a breach of the CSP fails."""
    from playwright.async_api import async_playwright, expect

    chromium = require(shutil.which("chromium"), "chromium")
    expect.set_options(timeout=60_000)
    faults = []

    def note(message):
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=chromium, args=_NO_BACKGROUND_TRAFFIC
        )
        try:
            context = await browser.new_context(**{"viewport": DESKTOP, **options})
            context.set_default_timeout(60_000)
            context.on("console", note)
            context.on("weberror", lambda error: faults.append(str(error.error)))
            yield await context.new_page()
        finally:
            await browser.close()
    assert not faults
