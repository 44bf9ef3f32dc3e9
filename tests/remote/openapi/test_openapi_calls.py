"""Imported operations against a real service on loopback."""

import asyncio
import base64
import json
import logging
from contextlib import asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from support import bytes_under
from support.serving import listening

import clerkwork as cw
from clerkwork.remote import RemoteError, RemoteSetupError, openapi, openapi_functions
from clerkwork.testing import Call, ScriptedModel

SPEC = Path(__file__).parents[1] / "shop.yaml"
TOKEN, KEY = "tok-4f9a77", "k3y/with+odd=signs"
CREDENTIALS = {"bearer": "${SHOP}", "key": "${SHOP_KEY}", "login": "ana:${SHOP}"}


class Shop:
    def __init__(self):
        self.seen = []
        self.elsewhere = None

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        path, query = scope["raw_path"].decode(), scope["query_string"].decode()
        body, headers = await request.body(), request.headers
        self.seen.append(SimpleNamespace(path=path, query=query, headers=headers, body=body))
        response = await self.reply(path.rpartition("/")[2], request)
        await response(scope, receive, send)

    async def reply(self, kind, request):
        echo = {"url": str(request.url), "sent": request.headers.get("authorization")}
        match kind:
            case "spec":
                return Response(SPEC.read_bytes())
            case "echo":
                return JSONResponse(echo | {"key": request.query_params.get("api_key")})
            case "cookie":
                return Response("Grüße".encode("latin-1"), 200, {"set-cookie": "session=1"}, LATIN)
            case "picture":
                return Response(b"\x89PNG", media_type="image/png")
            case "moved":
                return RedirectResponse("/v1/replies/echo")
            case "loop":
                return RedirectResponse("/v1/replies/loop")
            case "away":
                return RedirectResponse(f"{self.elsewhere}/echo?{request.url.query}")
            case "see-other":
                return RedirectResponse("/v1/replies/404", 303)
            case "slow":
                await asyncio.Event().wait()
            case "busy" if len(self.seen) == 1:
                return Response(status_code=429, headers={"retry-after": "0"})
            case "204":
                return Response(status_code=204)
            case "404" | "500" | "504":
                return JSONResponse(echo, int(kind))
        return JSONResponse({"ok": True})


LATIN = "text/plain; charset=iso-8859-1"


@pytest.fixture(autouse=True)
def credentials(monkeypatch):
    monkeypatch.setenv("SHOP", TOKEN)
    monkeypatch.setenv("SHOP_KEY", KEY)


@asynccontextmanager
async def shop_clerk(tmp_path, **settings):
    async with listening(shop := Shop()) as url:
        settings = {"spec": str(SPEC), "url": f"{url}/v1/", "credentials": CREDENTIALS} | settings
        async with (
            openapi_functions("shop", exclude=["upload"], **settings) as functions,
            cw.Clerk(tmp_path / "runs.db", functions) as clerk,
        ):

            async def finish(name, **arguments):
                return await (await clerk.start(name, arguments)).wait()

            yield shop, clerk, finish


async def test_parameters_stay_in_their_places(tmp_path):
    async with shop_clerk(tmp_path) as (shop, _, finish):
        note = " a\r\nX-Admin: 1 é"
        state = await finish(
            "getOrder", id="a/b?c#d é", country="NO", tags=["x&y=1", "z"], **{"X-Note": note}
        )
        assert state.result == {"ok": True}
        (seen,) = shop.seen
        assert seen.path == "/v1/orders/a%2Fb%3Fc%23d%20%C3%A9"
        assert seen.query == "country=NO&tags%5B%5D=x%26y%3D1&tags%5B%5D=z"
        assert seen.headers["x-note"] == "%20a%0D%0AX-Admin: 1 %C3%A9"
        assert "x-admin" not in seen.headers
        assert seen.headers["authorization"] == f"Bearer {TOKEN}"

        for id in ("", ".", ".."):
            assert "`id` is part of a path" in (await finish("delete_orders_by_id", id=id)).error
        assert "could lead to /refunds" in (await finish("act", kind="../refunds")).error
        assert len(shop.seen) == 1
        await finish("delete_orders_by_id", id="7")
        login = base64.b64encode(f"ana:{TOKEN}".encode()).decode()
        assert shop.seen[1].headers["authorization"] == f"Basic {login}"


async def test_bodies(tmp_path):
    async with shop_clerk(tmp_path) as (shop, clerk, finish):
        run = await clerk.start("createOrder", {"item": "rope", "gift": None})
        (question,) = (await run.wait()).questions
        assert question.path == ("quantity",)
        await run.answer(question, "3")
        await run.result()
        assert json.loads(shop.seen[0].body) == {"item": "rope", "gift": None, "quantity": 3}
        assert shop.seen[0].headers["content-type"] == "application/json"
        assert len(shop.seen[0].headers["idempotency-key"]) == 32

        await finish("refunds_create", order="A&b", amount=5.0, metadata={"why": {"k": "a b"}})
        assert shop.seen[1].body == b"order=A%26b&amount=5&metadata%5Bwhy%5D%5Bk%5D=a%20b"
        assert shop.seen[1].query == "api_key=k3y%2Fwith%2Bodd%3Dsigns"
        assert "authorization" not in shop.seen[1].headers

        await finish("putNote", title="Hi", file="text")
        assert b'name="title"\r\n\r\nHi\r\n' in shop.seen[2].body
        assert b'name="file"; filename="file"' in shop.seen[2].body
        assert shop.seen[2].headers["content-type"].startswith("multipart/form-data; boundary=")
        assert "authorization" not in shop.seen[2].headers


async def test_kinds_of_reply(tmp_path):
    async with shop_clerk(tmp_path) as (shop, _, finish):
        assert (await finish("look", kind="busy")).result == {"ok": True}
        assert (await finish("look", kind="cookie")).result == "Grüße"
        assert (await finish("act", kind="204")).result == {"status": 204}
        assert "cookie" not in shop.seen[-1].headers
        image = {"type": "image", "data": "iVBORw==", "mimeType": "image/png"}
        assert (await finish("look", kind="picture")).result == {"content": [image]}
        done = {"status": 303, "location": "/v1/replies/404"}
        assert (await finish("act", kind="see-other")).result == done
        assert "more than 5 times" in (await finish("look", kind="loop")).error


@pytest.mark.parametrize(
    ("name", "kind", "status", "tries"),
    [
        ("look", "404", "failed", 1),
        ("look", "500", "failed", 3),
        ("act", "500", "failed", 1),
        ("act", "504", "waiting", 1),
    ],
)
async def test_only_what_is_safe_is_repeated(tmp_path, name, kind, status, tries):
    async with shop_clerk(tmp_path) as (shop, _, finish):
        state = await finish(name, kind=kind)
        assert (state.status, len(shop.seen)) == (status, tries)
        assert f"answered {kind}" in (state.error or state.questions[0].text)


async def test_a_timeout_is_in_doubt_and_a_refused_connection_is_not(tmp_path):
    async with shop_clerk(tmp_path, timeout=0.5) as (_, _, finish):
        assert (await finish("act", kind="slow")).questions[0].kind == "in-doubt"
    async with listening(Shop()) as closed:
        pass
    async with shop_clerk(tmp_path, url=closed) as (_, _, finish):
        assert "cannot be reached" in (await finish("act", kind="204")).error


async def test_a_reply_over_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(openapi.http, "LARGEST_REPLY", 5)
    async with shop_clerk(tmp_path) as (_, clerk, _):
        with pytest.raises(RemoteError, match="took the call and answered 200"):
            await clerk.targets["act"](kind="echo")


async def test_credentials_do_not_follow_a_redirect_elsewhere(tmp_path):
    async with shop_clerk(tmp_path) as (shop, _, finish), listening(other := Shop()) as url:
        shop.elsewhere = url
        for name in ("look", "act"):
            assert f"redirects to {url}/echo, " in (await finish(name, kind="away")).error
        assert other.seen == []
        await finish("act", kind="moved")
        assert shop.seen[-1].path == "/v1/replies/echo"
        assert shop.seen[-1].headers["authorization"] == f"Bearer {TOKEN}"


async def test_credentials_reach_no_model_journal_or_log(tmp_path, caplog):
    caplog.set_level(logging.INFO, "httpx2")
    calls = [Call(name, {"kind": kind}) for name in ("look", "act") for kind in ("echo", "404")]
    prompts = []

    def script(prompt):
        prompts.append(prompt.text)
        return calls.pop() if calls else "done"

    async with shop_clerk(tmp_path) as (_, clerk, _):
        functions = list(clerk.targets.values())
        agent = cw.Agent("desk", model=ScriptedModel(script), functions=functions)
        assert await (await clerk.start(agent, "Go")).result() == "done"
    assert "Bearer ********" in prompts[-1] and "api_key=********" in prompts[-1]
    assert "api_key=********" in caplog.text
    everything = "".join([*prompts, caplog.text]).encode() + bytes_under(tmp_path)
    assert TOKEN.encode() not in everything and b"k3y" not in everything


async def test_overlays(tmp_path):
    overlay = {
        "rules": [{"requires": ["amount", "pin"]}],
        "secrets": ["pin"],
        "stated": ["amount"],
        "approval": {"role": "manager", "above": {"amount": 50}},
    }
    functions = {"refunds/create": overlay, "*": {"approval": True}, "look": {"approval": False}}
    async with shop_clerk(tmp_path, functions=functions) as (shop, clerk, finish):
        contract = clerk.targets["refunds_create"].contract
        assert contract.stated_paths({"amount": 1, "order": "A"}) == [("amount",)]
        assert "pin" not in contract.model_schema["properties"]
        run = await clerk.start("refunds_create", {"order": "A", "amount": 50})
        (question,) = (await run.wait()).questions
        assert (question.kind, question.secret) == ("follow-up", True)
        await run.answer(question, "pin-8841")
        await run.result()
        assert shop.seen[0].body.endswith(b"pin=pin-8841")

        for amount in ({"amount": 50.01, "pin": "pin-8841"}, {}):
            state = await finish("refunds_create", order="A", **amount)
            assert state.questions[0].audience == "role:manager"
        assert (await finish("act", kind="204")).questions[0].kind == "approve"
        assert (await finish("look", kind="204")).status == "completed"
        assert len(shop.seen) == 2
    assert b"pin-8841" not in bytes_under(tmp_path)


async def test_a_spec_at_a_url_gives_its_relative_server():
    async with listening(shop := Shop()) as url:
        async with openapi_functions("shop", spec=f"{url}/spec", only=["act"]) as (act,):
            await act(kind="204")
        assert shop.seen[-1].path == "/v1/replies/204"
        with pytest.raises(RemoteSetupError, match="answered 404"):
            await openapi_functions("shop", spec=f"{url}/404").__aenter__()


async def test_no_value_poses_as_another_operation_or_parameter(tmp_path):
    def query(name, kind):
        return {"name": name, "in": "query", "schema": {"type": kind}}

    parameters = [query("filter", "object"), query("limit", "integer"), query("tenant", "string")]
    paths = {
        "/orders/{id}": {"post": {"operationId": "update", "parameters": parameters}},
        "/orders/all": {"post": {"operationId": "update_all"}},
        "/orders/{id}:cancel": {"post": {"operationId": "cancel"}},
        "/orders/{id}/": {"post": {"operationId": "alias"}},
    }
    (spec := tmp_path / "spec.json").write_text(json.dumps({"openapi": "3.1.0", "paths": paths}))
    async with (
        listening(shop := Shop()) as url,
        openapi_functions("shop", spec=str(spec), url=f"{url}?tenant=a") as (update, _, cancel, _),
    ):
        assert "tenant" not in update.contract.fields
        for id in ("all", "7:cancel", "7/../all"):
            with pytest.raises(RemoteError, match="another operation"):
                await update(id=id)
        for name in ("limit", "tenant"):
            with pytest.raises(RemoteError, match=f"cannot hold `{name}`"):
                await update(id="7", filter={name: 1})
        await update(id="allotment", filter={"colour": "red"})
        await cancel(id="7")
    assert [(seen.path, seen.query) for seen in shop.seen] == [
        ("/orders/allotment", "tenant=a&colour=red"),
        ("/orders/7:cancel", "tenant=a"),
    ]


async def test_the_narrowest_overlay_wins_in_any_order(tmp_path):
    functions = {"delete_*": {"approval": True}, "*": {"approval": False}}
    async with shop_clerk(tmp_path, functions=functions) as (_, _, finish):
        assert (await finish("delete_orders_by_id", id="7")).questions[0].kind == "approve"
