"""One browser and one site for many tests. Each test keeps to runs of its own."""

import os
import shutil
import ssl
from contextlib import AsyncExitStack, ExitStack
from pathlib import Path

import httpx2
import pytest
import pytest_asyncio
import support
from support.browser import launched, page_in
from support.proxy import tls_proxy
from support.serving import Server

from clerkwork.folder.layout import create_folder
from clerkwork.journal.privacy.sealing import new_key

TOKEN = "open-sesame"


class Site:
    def __init__(self, folder, url, trusted=True):
        self.folder, self.url = folder, url
        headers = {"authorization": f"Bearer {TOKEN}"}
        self.api = httpx2.Client(base_url=url, headers=headers, verify=trusted, timeout=60)

    def post(self, path, **body):
        return self.api.post(f"/api/{path}?wait=60", json=body).raise_for_status().json()

    def start(self, target, arguments=None, **options):
        return self.post("runs", target=target, arguments=arguments, **options)

    def run(self, id):
        return self.api.get(f"/api/runs/{id}/wait").raise_for_status().json()

    def runs(self, **wanted):
        return self.api.get("/api/runs", params=wanted).raise_for_status().json()["runs"]

    def answer(self, run, reply):
        return self.post(
            f"runs/{run['id']}/answers", question=run["questions"][0]["id"], reply=reply
        )

    def paid(self, to):
        file = self.folder / f"paid-{to}.txt"
        return list(map(int, file.read_text().split())) if file.exists() else []

    async def sign_in(self, page, name, path="/"):
        await page.goto(f"{self.url}/sign-in?token={TOKEN}&name={name}&after={path}")


@pytest.fixture(scope="module")
def site(request, tmp_path_factory):
    """Two servers on PostgreSQL behind nginx, or one on SQLite with `CLERKWORK_TEST_SITE=sqlite`."""
    create_folder(folder := tmp_path_factory.mktemp("site") / "desk")
    shutil.copy(Path(support.__file__).with_name("hotel.py"), folder / "functions")
    env = {"CLERKWORK_TOKEN": TOKEN, "CLERKWORK_KEY": new_key()}
    with ExitStack() as stack:
        if os.environ.get("CLERKWORK_TEST_SITE") == "sqlite":
            server = stack.enter_context(Server(folder, env))
            site = Site(folder, server.url)
        else:
            database = request.getfixturevalue("postgres_server").url
            env["CLERKWORK_JOURNAL"] = f"{database}?schema=test_{os.urandom(6).hex()}"
            server, other = (stack.enter_context(Server(folder, env)) for _ in range(2))
            url, certificate = stack.enter_context(tls_proxy([server.port, other.port]))
            site = Site(folder, url, ssl.create_default_context(cafile=certificate))
        with site.api:
            yield site
    assert "Traceback" not in server.errors


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    async with launched() as browser:
        yield browser


@pytest_asyncio.fixture(loop_scope="module")
async def visit(browser, site):
    """Open a path in a browser of someone's own, signed in under their name unless that is None."""
    async with AsyncExitStack() as stack:

        async def visit(path, name="Ana", **options):
            page = await stack.enter_async_context(
                page_in(browser, ignore_https_errors=True, **options)
            )
            await (site.sign_in(page, name, path) if name else page.goto(path))
            return page

        yield visit
    for file in ("hold", "down", "broken"):
        (site.folder / file).unlink(missing_ok=True)
