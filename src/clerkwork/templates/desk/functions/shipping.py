from decimal import Decimal
from typing import Annotated, Literal

from pydantic import BaseModel, Field, SecretStr

import clerkwork as cw

RATES = {"air": Decimal("4.20"), "sea": Decimal("0.35"), "road": Decimal("0.90")}


class Quote(BaseModel):
    price: Decimal
    currency: str = "EUR"


@cw.function(
    idempotent=True,
    rules=[
        cw.sum_lte("weight", "volume", limit=6000),
        cw.requires("express", "customs_code"),
        cw.mutually_exclusive("api_key", "oauth_token"),
    ],
)
def quote_shipping(
    mode: Literal["air", "sea", "road"],
    weight: Annotated[float, Field(ge=1, le=5000, description="In kg"), cw.Stated],
    volume: Annotated[float, Field(ge=0)] = 0,
    express: bool = False,
    customs_code: str | None = None,
    api_key: SecretStr | None = None,
    oauth_token: SecretStr | None = None,
) -> Quote:
    """Quote a shipment."""
    price = RATES[mode] * Decimal(str(weight)) * (2 if express else 1)
    return Quote(price=round(price, 2))
