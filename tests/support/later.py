"""A clerk that opens in the future."""

import time

import clerkwork as cw


class LaterClerk(cw.Clerk):
    def __init__(self, *arguments, ahead, **options):
        super().__init__(*arguments, **options)
        self.ahead = ahead

    async def _start_worker(self):
        self.database.clock = lambda: time.time() + self.ahead
        await super()._start_worker()
