from typing import Annotated

import clerkwork as cw


@cw.function
def send_invoice(order: Annotated[str, cw.Stated]) -> str:
    """Email this customer a copy of an order's invoice."""
    return f"The invoice for {order} is sent to ana@example.com."
