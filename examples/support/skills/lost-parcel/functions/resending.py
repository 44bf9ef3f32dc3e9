import clerkwork as cw


@cw.function(approval=True)
def resend_order(order: str) -> str:
    """Send a lost order again, free of charge."""
    return f"{order} leaves again tomorrow."
