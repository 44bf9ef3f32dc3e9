"""A collection reaches the next step as what it was, or is refused."""

from collections import ChainMap, Counter, OrderedDict, UserDict, defaultdict, deque
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from decimal import Decimal
from types import MappingProxyType
from typing import Any

import pytest
from dateutil import tz
from support.waiting import questions_of

import clerkwork as cw
from clerkwork.contracts.python.codec import Codec


class Basket(list):
    def __init__(self, owner, items):
        super().__init__(items)
        self.owner = owner

    def __repr__(self):
        return f"Basket({self.owner!r}, {list(self)})"


class Doubling(dict):
    def __setitem__(self, key, value):
        super().__setitem__(key, 2 * value)

    def __repr__(self):
        return f"Doubling({dict(self)})"


class Cents(int):
    def __repr__(self):
        return f"Cents({int(self)})"


@dataclass
class Report:
    totals: dict[str, int]


KEPT = [
    (dict[str, list[int]], defaultdict(list, a=[1])),
    (defaultdict[str, float], defaultdict(float, a=1.5)),
    (dict[str, Decimal], defaultdict(Decimal, a=Decimal("1.50"))),
    (dict, defaultdict(int)),
    (dict[str, int], Counter(a=2, b=-1)),
    (dict[str, int], OrderedDict(b=1, a=2)),
    (deque[int], deque([1, 2], maxlen=2)),
    (list[dict[str, int]], [Counter("aab"), {"c": 1}]),
    (tuple[dict[int, int], ...], (defaultdict(int, {1: 2}),)),
    (list[int], Basket("Ann", [1])),
    (dict[str, int], Doubling(a=1)),
    (Report, Report(defaultdict(int, a=1))),
    (Any, ChainMap({"a": 1}, {"a": 2})),
    (Any, UserDict(a=1)),
    (Any, MappingProxyType({"a": 1})),
    (dict, {"price": Cents(5)}),
]


@pytest.mark.parametrize(("declared", "value"), KEPT)
async def test_a_collection_survives_a_result_a_replay_and_an_argument(tmp_path, declared, value):
    @cw.function
    async def make() -> declared:
        return value

    @cw.function
    async def describe(given: declared) -> str:
        return f"{type(given)} {given!r}"

    @cw.workflow
    async def order(ctx: cw.Context) -> str:
        made = await ctx.call(make)
        await ctx.ask("Go on?", bool)
        return await ctx.call(describe, given=made)

    async with cw.Clerk(tmp_path / "runs.db", [order]) as clerk:
        (question,) = await questions_of(run := await clerk.start(order))
        await run.answer(question, "yes")
        assert await run.result() == f"{type(value)} {value!r}"


class Tags(set):
    pass


class Seasonal(tzinfo):
    def utcoffset(self, moment):
        return moment and timedelta(hours=1 + (3 < moment.month < 11))

    def dst(self, moment):
        return None


@pytest.mark.parametrize(
    ("value", "advice"),
    [
        (defaultdict(lambda: 5), "`dict(value)`"),
        (Basket(object(), []), "`list(value)`"),
        (Tags("a"), "`set(value)`"),
        (datetime(2027, 1, 5, tzinfo=Seasonal()), "`ZoneInfo`"),
    ],
)
def test_what_cannot_be_built_again_is_refused(value, advice):
    with pytest.raises(cw.UsageError) as raised:
        Codec(dict).keep({"value": value})
    assert advice in str(raised.value)


def test_a_dateutil_zone_keeps_its_summer_time():
    codec, winter = Codec(datetime), datetime(2027, 1, 5, tzinfo=tz.gettz("Europe/Berlin"))
    assert (codec.load(*codec.keep(winter)) + timedelta(180)).utcoffset() == timedelta(hours=2)
