from decimal import Decimal
from typing import Annotated

from pydantic import Field

import clerkwork as cw


@cw.function(approval=cw.Approval(role="manager", when=lambda arguments: arguments["amount"] > 50))
def refund(
    call: cw.CallContext,
    order: Annotated[str, cw.Stated],
    amount: Annotated[Decimal, Field(gt=0), cw.Stated],
    reason: str,
) -> dict[str, str]:
    """Pay money back to the customer's card."""
    # A real payment service would be sent this key, so that no retry pays twice.
    return {"receipt": f"R-{call.idempotency_key[:8].upper()}", "amount": f"{amount:.2f}"}
