from decimal import Decimal
from typing import Annotated, Literal

from pydantic import BaseModel

import clerkwork as cw


class Order(BaseModel):
    order: str
    item: str
    shipping: Decimal


class Parcel(BaseModel):
    status: Literal["on time", "late", "lost"]
    days_late: int = 0


ORDERS = {
    "ana": [
        Order(order="A-17", item="kettle", shipping=Decimal("4.90")),
        Order(order="A-18", item="range cooker", shipping=Decimal("79.00")),
        Order(order="A-19", item="whisk", shipping=Decimal("2.50")),
        Order(order="A-20", item="toaster", shipping=Decimal("5.90")),
    ],
}
PARCELS = {
    "A-17": Parcel(status="late", days_late=2),
    "A-18": Parcel(status="late", days_late=5),
    "A-19": Parcel(status="on time"),
    "A-20": Parcel(status="lost"),
}


@cw.function(idempotent=True)
def list_orders(call: cw.CallContext) -> list[Order]:
    """List this customer's orders, with what each cost to ship."""
    return ORDERS.get(call.principal.id, []) if call.principal else []


@cw.function(idempotent=True, retries=0)
def track_parcel(call: cw.CallContext, order: str) -> Parcel:
    """Ask the carrier whether an order's parcel is on time, late or lost."""
    call.progress(f"Asking the carrier about {order}")
    return PARCELS[order]


@cw.function(
    approval=cw.Approval(
        role="manager",
        when=lambda values: values["amount"] > 20,
        text="Refund {amount} of shipping for order {order}?",
    )
)
def refund_shipping(order: str, amount: Annotated[Decimal, cw.Stated(by=list_orders)]) -> str:
    """Refund what an order cost to ship."""
    return f"Refunded {amount:.2f} for {order}."


@cw.function(enabled=lambda call: bool(call.principal) and "staff" in call.principal.roles)
def write_off(order: str) -> str:
    """Write an order off, so that nothing is owed for it."""
    return f"{order} is written off."
