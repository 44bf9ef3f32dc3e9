"""The console's tabs, templates and routes."""

from fastapi import APIRouter

from clerkwork.explain.report.page import body
from clerkwork.serve.console import answering, chat, forms, live, runs, text, why
from clerkwork.serve.console.controls import control_for
from clerkwork.serve.http.pages import Pages, Tab

_TABS = [
    Tab("Inbox", "/inbox", "inbox"),
    Tab("Chat", "/chat", "chat"),
    Tab("Forms", "/forms", "form"),
    Tab("Runs", "/runs", "runs"),
]


def console_pages() -> Pages:
    pages = Pages("Clerkwork", _TABS, packages=["clerkwork.serve.console"])
    pages.environment.filters |= text.FILTERS
    pages.environment.globals |= {"control_for": control_for, "report_body": body}
    return pages


def routers() -> list[APIRouter]:
    return [module.router for module in (answering, chat, forms, runs, why, live)]
