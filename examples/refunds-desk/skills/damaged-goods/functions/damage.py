from typing import Annotated

import clerkwork as cw


@cw.function(idempotent=True)
def report_damage(order: Annotated[str, cw.Stated], damage: str) -> str:
    """File a claim with the carrier for an item that was damaged on its way."""
    return f"Claim C-{order} is filed."
