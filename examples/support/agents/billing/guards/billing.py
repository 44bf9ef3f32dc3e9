"""These stand here and not at the desk, where they would hold back the words that stream."""

import re

import clerkwork as cw


@cw.guard("result")
def no_email_addresses(call: cw.CallContext, result: str) -> str:
    return re.sub(r"\S+@[\w.-]+\w", "the customer's address", result)


@cw.guard("reply")
def no_discounts(call: cw.CallContext, text: str) -> None:
    if re.search(r"\d+ ?% off", text):
        raise cw.Blocked("I cannot offer a discount.")
