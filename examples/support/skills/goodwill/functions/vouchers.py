import clerkwork as cw


@cw.function(approval=cw.Approval(role="manager"))
def send_voucher() -> str:
    """Send this customer a voucher for 10 euros."""
    return "The voucher is on its way."
