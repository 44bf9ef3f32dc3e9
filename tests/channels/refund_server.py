"""The server that `test_one_refund.py` kills. It takes its settings as JSON."""

import asyncio
import json
import sys

from support.refunds import desk_agent

import clerkwork as cw
from clerkwork.channels import Channels, Email, Slack
from clerkwork.serve import create_app
from clerkwork.serve.http import server


async def main(journal, ledger, port, slack, email, customer):
    def pay(payment):
        with open(ledger, "a") as file:  # noqa: PTH123
            print(*payment, file=file)

    def authenticate(request):
        if request.headers.get("x-session") == "kim":
            return cw.Principal("kim", claims={"email": customer})
        return None

    clerk = cw.Clerk(journal, [desk_agent(pay)])
    found = [Slack("slack", **slack), Email("email", **email)]
    channels = Channels(clerk, found, url=f"http://127.0.0.1:{port}", lease=1)
    app = create_app(clerk, authenticate=authenticate, channels=channels)
    with server.listen("127.0.0.1", port) as listener:
        async with clerk, channels:
            await server.serve(app, listener, on_start=lambda: print(flush=True))


asyncio.run(main(**json.loads(sys.argv[1])))
