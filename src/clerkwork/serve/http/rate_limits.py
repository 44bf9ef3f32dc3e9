"""How often one caller may ask, and how often one address may try a wrong token."""

import hashlib
import ipaddress
import math
import os
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from itertools import islice

from starlette.requests import Request

from clerkwork.errors import UsageError
from clerkwork.functions.calling import Operator
from clerkwork.serve.http.guests import Guest
from clerkwork.serve.http.replies import TooManyRequests

# Requests a second, and for how many seconds' worth a caller may go as fast as it likes.
RATE_LIMIT, BURST_SECONDS = 50, 20
# One program with the operator's token often speaks for many people.
OPERATORS_SHARE = 5
WRONG_TOKENS_AT_ONCE, SECONDS_A_WRONG_TOKEN = 30, 2.0
# A program whose token has gone stale may have many requests under way.
REPEATS_AT_ONCE = 90
_MOST_CALLERS = 100_000


class Allowance:
    """Each key may spend `burst` at once, and earns one back every `interval` seconds."""

    def __init__(self, burst: int, interval: float, clock: Callable[[], float]) -> None:
        self._slack = (burst - 1) * interval
        self._interval = interval
        self._clock = clock
        # When each key will have earned everything back, the least recently used first.
        self._whole_at: dict[Hashable, float] = {}

    def has_spent(self, key: Hashable) -> bool:
        return self._whole_at.get(key, 0) > self._clock()

    def check(self, key: Hashable, problem: str) -> None:
        if (wait := self._whole_at.get(key, -math.inf) - self._slack - self._clock()) > 0:
            raise TooManyRequests(problem, math.ceil(wait))

    def spend(self, key: Hashable) -> None:
        whole_at = self._whole_at
        whole_at[key] = max(whole_at.pop(key, 0), self._clock()) + self._interval
        if len(whole_at) > _MOST_CALLERS:
            self._whole_at = dict(islice(whole_at.items(), _MOST_CALLERS // 2, None))


class RateLimits:
    """`rate` is requests a second from one caller, or 0 for any number."""

    def __init__(self, rate: float, clock: Callable[[], float] = time.monotonic) -> None:
        if isinstance(rate, bool) or not isinstance(rate, int | float) or not 0 <= rate < math.inf:
            raise UsageError(
                "`rate_limit` is requests a second from one caller, or 0 for no limit."
            )
        self._people, self._operators = (
            Allowance(math.ceil(each * BURST_SECONDS), 1 / each, clock) if each else None
            for each in (rate, rate * OPERATORS_SHARE)
        )
        self._wrong = Allowance(WRONG_TOKENS_AT_ONCE, SECONDS_A_WRONG_TOKEN, clock)
        self._repeats = Allowance(REPEATS_AT_ONCE, SECONDS_A_WRONG_TOKEN, clock)

    def count_request(self, request: Request) -> None:
        """A caller is a principal, or else an address."""
        # A guest gets a new id by dropping a cookie.
        user = None if isinstance(request.scope["user"], Guest) else request.scope["user"]
        is_operator = isinstance(user, Operator)
        if allowance := self._operators if is_operator else self._people:
            address = _address(request) if is_operator or not user else None
            caller = (getattr(user, "id", user) or None, address)
            allowance.check(caller, "You have sent too many requests.")
            allowance.spend(caller)

    def check_token(self, request: Request, token: bytes) -> None:
        """A right token waits as well. If it did not, the reply would still tell a guesser apart."""
        address = _address(request)
        self._wrong.check(address, "Too many wrong tokens have come from this address.")
        self._repeats.check((address, _digest(token)), "This token has been refused too often.")

    def count_wrong_token(self, request: Request, token: bytes) -> None:
        """A stale token that is sent again and again is no guessing, and locks out only itself."""
        address = _address(request)
        this = (address, _digest(token) if token else os.urandom(8))
        if not self._repeats.has_spent(this):
            self._wrong.spend(address)
        self._repeats.spend(this)


def _digest(token: bytes) -> bytes:
    return hashlib.blake2s(token, digest_size=8).digest()


def _address(request: Request) -> str:
    """One site has a whole /64 of IPv6 addresses to choose from."""
    host: str = (request.scope.get("client") or [""])[0]
    if ":" in host and "." not in host:
        with suppress(ValueError):
            return str(ipaddress.IPv6Network((host, 64), strict=False))
    return host
