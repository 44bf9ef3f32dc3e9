import time
from pathlib import Path

import clerkwork as cw


@cw.function
def charge_card(order: str) -> str:
    """Charge the customer. Doing this twice would take their money twice."""
    with Path("charges.txt").open("a", encoding="utf-8") as ledger:
        print(order, file=ledger)
    return f"receipt-{order}"


@cw.function(idempotent=True)
def print_label(order: str) -> str:
    """Print a label. The printer is slow the first time, which leaves room for the kill."""
    if not (marker := Path("printer-busy")).exists():
        marker.touch()
        time.sleep(30)
    return f"label-{order}"


@cw.workflow
async def book_shipment(ctx: cw.Context, order: str) -> str:
    """Charge for a shipment and label it."""
    receipt = await ctx.call(charge_card, order=order)
    label = await ctx.call(print_label, order=order)
    return f"Booked, with {receipt} and {label}."
