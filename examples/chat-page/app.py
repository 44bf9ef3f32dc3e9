"""A shop's page with a chat on it, at http://localhost:8000.

python examples/chat-page/app.py openai:gpt-6.1-sol
"""

import hashlib
import secrets
import sys
from contextlib import asynccontextmanager
from datetime import date
from pathlib import Path
from typing import Annotated

import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import FileResponse

import clerkwork as cw
from clerkwork.serve import create_app


@cw.function(approval=True)
def book_table(people: Annotated[int, cw.Stated], day: Annotated[date, cw.Stated]) -> str:
    """Book a table."""
    return f"Booked for {people} on {day}"


def authenticate(request: Request) -> cw.Principal | None:
    """Each browser is a visitor of its own. A real shop would look up its session here."""
    if visitor := request.cookies.get("visitor"):
        return cw.Principal(hashlib.sha256(visitor.encode()).hexdigest()[:32])
    return None


def build(clerk: cw.Clerk) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app):
        async with clerk:
            yield

    shop = FastAPI(lifespan=lifespan, openapi_url=None)
    shop.mount("/desk", create_app(clerk, authenticate=authenticate))

    @shop.get("/")
    def page(request: Request):
        response = FileResponse(Path(__file__).with_name("index.html"))
        if "visitor" not in request.cookies:
            response.set_cookie("visitor", secrets.token_urlsafe(24), httponly=True)
        return response

    return shop


def host(model) -> cw.Agent:
    return cw.Agent("host", model=model, instructions="You take bookings.", functions=[book_table])


if __name__ == "__main__":
    uvicorn.run(build(cw.Clerk("runs.db", [host(sys.argv[1])])), timeout_graceful_shutdown=3)
