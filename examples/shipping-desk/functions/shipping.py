from decimal import Decimal
from typing import Annotated, Literal

from pydantic import BaseModel, Field

import clerkwork as cw

Mode = Literal["air", "sea", "road"]
# `Stated` means that the model may not make the weight up.
Weight = Annotated[float, Field(ge=1, le=5000, description="In kilograms."), cw.Stated]

RATES = {"air": Decimal("4.20"), "sea": Decimal("0.35"), "road": Decimal("0.90")}


class Quote(BaseModel):
    price: Decimal
    currency: str = "EUR"


@cw.function(idempotent=True)
def quote_shipping(mode: Mode, weight: Weight) -> Quote:
    """Work out what a shipment would cost."""
    return Quote(price=round(RATES[mode] * Decimal(str(weight)), 2))


@cw.function(approval=True)
def book_shipment(
    call: cw.CallContext, mode: Mode, weight: Weight, address: Annotated[str, cw.Stated]
) -> str:
    """Book a shipment to an address, and give its tracking number."""
    # A real carrier would be sent this key, so that no retry books twice.
    return f"TRK-{call.idempotency_key[:8].upper()}"
