from typing import Annotated

import clerkwork as cw


@cw.function(approval=True)
def change_address(address: Annotated[str, cw.Stated(by="person")]) -> str:
    """Change where this customer's future orders are delivered."""
    return f"Orders now go to {address}."


@cw.function(idempotent=True)
def stop_newsletter() -> str:
    """Stop sending this customer marketing email."""
    return "No more newsletters will be sent."
