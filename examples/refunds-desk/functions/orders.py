from decimal import Decimal
from typing import Annotated

from pydantic import BaseModel

import clerkwork as cw


class Order(BaseModel):
    item: str
    paid: Decimal
    days_since_delivery: int


ORDERS = {
    ("ana", "A-17"): Order(item="kettle", paid=Decimal("40.00"), days_since_delivery=6),
    ("ana", "A-18"): Order(item="espresso machine", paid=Decimal("320.00"), days_since_delivery=3),
    ("ben", "B-02"): Order(item="toaster", paid=Decimal("35.00"), days_since_delivery=45),
}


@cw.function(idempotent=True, retries=0)
def find_order(call: cw.CallContext, order: Annotated[str, cw.Stated]) -> Order:
    """Look up one of this customer's orders by its number."""
    # The customer comes from the run, so no prompt can reach someone else's order.
    if found := call.principal and ORDERS.get((call.principal.id, order.upper())):
        return found
    raise LookupError(f"This customer has no order {order}.")
