"""The hub's routes. Work on the store runs in threads, so that no machine waits for another."""

import os
from collections.abc import Iterable
from urllib.parse import urlencode

from fastapi import FastAPI
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from clerkwork.errors import NotAllowed, UsageError
from clerkwork.fleet.snapshot import MAX_BYTES, Snapshot
from clerkwork.fleet.view import PAGE_SIZE, STALE_AFTER, Query, View
from clerkwork.serve.http.pages import Pages, Tab
from clerkwork.serve.http.replies import json_reply
from clerkwork.serve.http.signin import SignIn
from clerkwork.serve.http.web import guarded_app
from clerkwork.serve.hub.store import Identity, Store, digest_of

_TABS = [Tab("Agents", "/", "runs"), Tab("Machines", "/machines", "fleet")]
_SIGN_IN_HELP = "Enter your reader's token. Whoever runs this hub can make you one."


def hub_app(
    store: Store, *, hosts: Iterable[str] = (), stale_after: float = STALE_AFTER
) -> FastAPI:
    pages = Pages("Clerkwork fleet", _TABS, ["clerkwork.serve.hub"])
    pages.environment.globals |= {"link": _link, "sign_in_help": _SIGN_IN_HELP}
    # A stored key would let a copy of the store, with its digests, forge a session.
    sign_in = SignIn(
        os.urandom(32), lambda token: digest_of(token) if store.holder(digest_of(token)) else None
    )

    async def identify(request: Request) -> Identity | None:
        visitor = await sign_in.identify(request)
        return store.holder(visitor.subject) if visitor else None

    def view(request: Request) -> View:
        if request.user.role != "reader":
            raise NotAllowed("A machine's token only publishes. Use a reader's to see the fleet.")
        return store.view(_query(request), stale_after)

    async def take_snapshot(request: Request) -> Response:
        if request.user.role != "machine":
            raise NotAllowed("A reader's token only reads. Use this machine's own to publish.")
        stored = await run_in_threadpool(_accept, store, request.user, await request.body())
        return json_reply({"stored": stored})

    app = guarded_app(pages, identify=identify, sign_in=sign_in, hosts=hosts, max_body=MAX_BYTES)
    app.add_route("/api/snapshots", take_snapshot, ["POST"])
    app.add_route("/api/fleet", lambda request: json_reply(view(request).to_json()))
    app.add_route("/", lambda r: pages.render(r, "fleet.html", {"view": view(r)}))
    app.add_route("/machines", lambda r: pages.render(r, "machines.html", {"view": view(r)}))
    return app


def _accept(store: Store, sender: Identity, body: bytes) -> bool:
    snapshot = Snapshot.decode(body)
    if snapshot.machine != sender.name:
        raise NotAllowed(f"This token publishes for {sender.name!r} and no other machine.")
    return store.accept(snapshot)


def _query(request: Request) -> Query:
    given = request.query_params
    try:
        page, limit = int(given.get("page", 1)), int(given.get("limit", PAGE_SIZE))
    except ValueError:
        raise UsageError("`page` and `limit` are whole numbers.") from None
    return Query(given.get("machine") or None, given.get("activity") or None, page, limit).checked()


def _link(query: Query, **changes: str | int | None) -> str:
    """The first page, unless another is named, of the agents that a changed query matches."""
    changed = Query(**{**query._asdict(), "page": 1, **changes})
    return f"/?{urlencode(changed.given())}".removesuffix("?")
