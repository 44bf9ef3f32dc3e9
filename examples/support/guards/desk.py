import re

from parcels import ORDERS

import clerkwork as cw
from clerkwork.agents import GuardContext


@cw.guard("message")
def no_card_numbers(call: GuardContext, text: str) -> str:
    return re.sub(r"\b(?:\d{4}[ -]?){3}\d{4}\b", "[a card number]", text)


@cw.guard("call")
def own_orders_only(call: GuardContext, arguments: dict) -> None:
    """It runs before any question, so no manager is asked about someone else's order."""
    customer = call.principal or cw.Principal("nobody")
    own = [each.order for each in ORDERS.get(customer.id, [])]
    if "order" in arguments and arguments["order"] not in own and "staff" not in customer.roles:
        raise cw.Blocked("This customer has no such order.")
