"""The console's tabs, templates and routes."""

from fastapi import APIRouter

from clerkwork.explain.report.page import body
from clerkwork.secrets.wrap import MASK
from clerkwork.serve.console import answering, chat, live, runs, staff, starting, text, why
from clerkwork.serve.console.controls import control_for
from clerkwork.serve.console.views import post_id
from clerkwork.serve.http.pages import Pages, Tab
from clerkwork.views.dialogue import DOUBT_ANSWERS

_TABS = [
    Tab("Inbox", "/inbox", "inbox"),
    Tab("Chat", "/chat", "chat"),
    Tab("Forms", "/forms", "form"),
    Tab("Runs", "/runs", "runs"),
]


def console_pages() -> Pages:
    pages = Pages("Clerkwork", _TABS, packages=["clerkwork.serve.console"])
    pages.environment.filters |= text.FILTERS
    pages.environment.globals |= {
        "control_for": control_for,
        "post_id": post_id,
        "mask": MASK,
        "doubt_answers": DOUBT_ANSWERS,
        "report_body": body,
    }
    return pages


def routers() -> list[APIRouter]:
    return [module.router for module in (answering, chat, staff, starting, runs, why, live)]
