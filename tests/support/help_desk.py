"""A desk that hands off to billing and to support staff. Its models are scripted."""

import clerkwork as cw
from clerkwork.clerk.service import RunService
from clerkwork.testing import Call
from support.agents import Script

CUSTOMER = cw.Principal("c-1")
ANA, BEN = cw.Principal("ana", ["support"]), cw.Principal("ben", ["support"])
HANDED_OFF = "I have passed this conversation to a member of our staff, who will reply here."


def obeying(name):
    """`NAME: to X` hands off to X, and `NAME: call F` calls F. Else it says its name."""

    def script(prompt):
        message = next(p for p in reversed(prompt.pieces) if p.kind == "message")
        own = [p for p in prompt.pieces if p.origin.run == message.origin.run]
        made = [(call.name, call.arguments) for piece in own for call in piece.calls]
        for order in message.text.split("; "):
            who, _, words = order.partition(": ")
            verb, _, what = words.partition(" ")
            call = Call("hand_off", {"to": what}) if verb == "to" else Call(what, {})
            if who == name and (call.name, call.arguments) not in made:
                return call
        return name

    return Script(script)


class HelpDesk:
    def __init__(self):
        self.refunds = []

        @cw.function(approval=True)
        def refund() -> str:
            self.refunds.append("own")
            return "refunded"

        @cw.function(approval=cw.Approval(role="manager"))
        def write_off() -> str:
            self.refunds.append("manager's")
            return "written off"

        self.billing = cw.Agent(
            "billing",
            model=obeying("billing"),
            instructions="Mind the money.",
            description="Invoices and refunds.",
            functions=[refund],
        )
        self.desk = cw.Agent(
            "desk",
            model=obeying("desk"),
            instructions="Greet people.",
            functions=[write_off, refund],
            handoffs=[self.billing, cw.Human(role="support")],
        )


async def said(clerk, text, principal=CUSTOMER, **options):
    """The state of the turn, once it has ended or waits."""
    run = await clerk.say("desk", text, conversation="c", principal=principal, **options)
    return await run.wait()


async def pass_along(folder):
    """From the desk to billing, back, to staff and back. Every line has an id, so it can be redone."""
    async with cw.Clerk(folder / "runs.db", [HelpDesk().desk]) as clerk:
        await said(clerk, "desk: to billing", id="one")
        await said(clerk, "billing: to desk; desk: to support", id="two")
        await clerk.handoffs.reply("c", "Ana here.", by=ANA, id="three")
        await clerk.handoffs.hand_back("c", by=ANA, id="four")
        view = await RunService(clerk).conversation(CUSTOMER, "c")
        return [message.text for message in view.messages], await clerk.handoffs.waiting()
