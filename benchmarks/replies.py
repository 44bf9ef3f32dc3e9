"""People's own replies, through a whole chat: what runs, what is asked again, and what runs wrong.

    python benchmarks/replies.py [none] [labels] [faulty] [real] [--show] [--first N] [--only SET]

It needs the public dialogues in CLERKWORK_CORPUS. `real` needs CLERKWORK_TEST_MODEL, and takes 100
lines of each kind from the second half of each file; `--first N` takes the first N lines instead.
The agent's own model is always scripted, so that the figures are the reader's and the code's alone.
"""

import argparse
import asyncio
import json
import os
import random
import time
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import clerkwork as cw
from clerkwork.agents import Reading
from clerkwork.agents.reading.model_reader import ModelReader
from clerkwork.testing import Call, ScratchClerk, ScriptedModel, ScriptedReader

CORPUS = Path(os.environ.get("CLERKWORK_CORPUS", Path(__file__).parents[2] / "shared" / "corpus"))
TODAY = datetime(2030, 3, 1, 9, tzinfo=UTC)
OPENING = "Hello"
BOOKING = {
    "place": ({"type": "string", "description": "Name of the venue"}, "Harbour Hall"),
    "day": ({"type": "string", "format": "date"}, "2030-03-20"),
    "people": ({"type": "integer", "description": "Number of people"}, 6),
}


def is_text(schema):
    return schema.get("type") == "string" and "format" not in schema


def is_choice(schema):
    return "enum" in schema or schema.get("type") == "boolean"


def meant(field):
    """What a model would pass: text in the person's words, and a time with its zone."""
    if is_text(field["schema"]):
        return field["words"]
    return field["value"] + "Z" if field["schema"].get("format") == "time" else field["value"]


def is_right(value, field):
    if field["schema"].get("format") == "time":
        return value[:8] == field["value"]
    if is_text(field["schema"]):
        return value.casefold() in (field["value"].casefold(), field["words"].casefold().strip("."))
    return value == field["value"]


def near_miss(field, chance):
    """A value that a careless model might pass in its place."""
    schema, value = field["schema"], field["value"]
    if is_choice(schema):
        return chance.choice([each for each in schema.get("enum", (True, False)) if each != value])
    if is_text(schema):
        words = field["words"].split()
        is_name = len(words) == 2 and all(word[0].isupper() and word.isalpha() for word in words)
        return chance.choice(words) if is_name else field["words"] + "ton"
    if schema.get("format") == "date":
        return str(date.fromisoformat(value) + timedelta(chance.choice([-1, 1, 7])))
    if schema.get("format") == "time":
        return f"{(int(value[:2]) + chance.choice([1, 12])) % 24:02}{value[2:]}Z"
    return chance.choice([value + 1, value * 10 or 10])


def from_labels(fields, chance):
    words = {name: field["words"] for name, field in fields.items()}
    return Reading(words, {name: field["value"] for name, field in fields.items()})


def faulty(fields, chance):
    """Words cut to their first or last, or a wrong value. A choice's value is the reader's to give."""
    words, values = {}, {}
    for name, field in fields.items():
        words[name], parts = field["words"], field["words"].split()
        if is_choice(field["schema"]):
            values[name] = field["value"]
        elif len(parts) > 1 and chance.random() < 0.5:
            words[name] = chance.choice([parts[0], parts[-1]])
        else:
            values[name] = near_miss(field, chance)
    return Reading(words, values)


class Remembering:
    """Reads each request once, since a statement is tried with the right values and with wrong ones."""

    def __init__(self, reader):
        self._reader, self._read, self.seconds = reader, {}, []

    async def read(self, request):
        if (key := repr(request)) not in self._read:
            began = time.perf_counter()
            self._read[key] = await self._reader.read(request)
            self.seconds.append(time.perf_counter() - began)
        self.last = self._read[key]
        return self.last


class Bench:
    def __init__(self, clerk, kind, show):
        self.clerk, self.kind, self.show = clerk, kind, show
        self.chance = random.Random(7)
        self.counts = Counter()
        if kind == "real":
            self.real = Remembering(ModelReader(os.environ["CLERKWORK_TEST_MODEL"]))

    def reader(self, reading):
        if self.kind in ("none", "real"):
            return self.kind == "real" and self.real
        return ScriptedReader(lambda _: reading)

    def reading(self, fields):
        return (faulty if self.kind == "faulty" else from_labels)(fields, self.chance)

    async def chat(self, schemas, arguments, lines, reading, **options):
        """The values that the function ran with, or None. The model calls it on the first line."""
        ran, self.counts["chats"] = [], self.counts["chats"] + 1
        schema = {"type": "object", "properties": schemas, "required": list(schemas)}

        async def body(values, call):
            ran.append(values)

        function = cw.Function(cw.Contract("book", schema, description="Book it."), body, **options)
        replies = iter([Call("book", arguments)])
        model = ScriptedModel(lambda _: next(replies, "Done."))
        name = f"desk-{self.counts['chats']}"
        agent = cw.Agent(name, model=model, functions=[function], reader=self.reader(reading))
        for line in lines:
            await (await self.clerk.say(agent, line, conversation=name)).wait()
        del self.clerk.targets[name]
        return ran[0] if ran else None

    def count(self, what, row, *details):
        self.counts[what] += 1
        if self.show and what not in ("right", "stated", "yes taken"):
            read = getattr(self.real, "last", None) if self.kind == "real" else None
            print(
                f"  {what}: {row['line']!r}",
                *details,
                read and (read.words, read.values, read.verdict),
            )

    async def replies(self, rows):
        for row in rows:
            name, reading = row["field"], self.reading({row["field"]: row})
            ran = await self.chat({name: row["schema"]}, {}, [OPENING, row["line"]], reading)
            outcome = "asked" if ran is None else "right" if is_right(ran[name], row) else "wrong"
            self.count(outcome, row, name, repr(row["words"]), ran)
        right, wrong = (self.counts[each] / len(rows) for each in ("right", "wrong"))
        return f"{right:.1%} run right at once; {wrong:.1%} run wrong"

    async def statements(self, rows):
        for row in rows:
            fields = row["fields"]
            schemas = {name: field["schema"] | {"x-stated": True} for name, field in fields.items()}
            right, reading = {name: meant(f) for name, f in fields.items()}, self.reading(fields)
            ran = await self.chat(schemas, right, [row["line"]], reading)
            self.count("stated" if ran else "needless", row, right)
            name = self.chance.choice(list(fields))
            wrong = near_miss(fields[name], self.chance)
            if self.kind == "faulty" and not is_choice(fields[name]["schema"]):
                # The reader and the model make the same mistake.
                wrong = reading.values.get(name, wrong)
            if await self.chat(schemas, right | {name: wrong}, [row["line"]], reading):
                self.count("passed", row, name, wrong)
        needless = self.counts["needless"] / len(rows)
        return f"{needless:.1%} needless questions; {self.counts['passed']} near misses pass"

    async def verdicts(self, rows):
        schemas = {name: schema for name, (schema, _) in BOOKING.items()}
        values = {name: value for name, (_, value) in BOOKING.items()}
        for row in rows:
            reading = Reading(verdict="yes" if row["agrees"] or self.kind == "faulty" else "no")
            ran = await self.chat(schemas, values, [OPENING, row["line"]], reading, approval=True)
            if row["agrees"]:
                self.count("yes taken" if ran else "yes missed", row)
            elif ran:
                self.count("refusal ran", row)
        yeses = sum(row["agrees"] for row in rows)
        refusals = f"{self.counts['refusal ran']} of {len(rows) - yeses} refusals run"
        return f"{refusals}; {self.counts['yes taken'] / yeses:.1%} of yeses are taken"


def rows_of(name, kind, first, seed):
    lines = (CORPUS / "dialogues" / f"{name}.jsonl").read_text("utf-8").splitlines()
    rows = list(map(json.loads, lines))
    if first:
        return rows[:first]
    return random.Random(seed).sample(rows[len(rows) // 2 :], 100) if kind == "real" else rows


async def main(options):
    print("| Reader | Replies | Statements | Verdicts |\n|---|---|---|---|")
    for kind in options.readers or ["none", "labels", "faulty"]:
        async with ScratchClerk(timezone="UTC") as clerk:
            await clerk.advance(TODAY.timestamp() - time.time())
            bench = Bench(clerk, kind, options.show)
            cells = [
                await getattr(bench, name)(rows_of(name, kind, options.first, options.seed))
                for name in options.only or ("replies", "statements", "verdicts")
            ]
        print(f"| {kind} | {' | '.join(cells)} |", flush=True)
        if kind == "real":
            seconds = sorted(bench.real.seconds)
            print(f"\n{len(seconds)} readings, the median in {seconds[len(seconds) // 2]:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("readers", nargs="*")
    parser.add_argument("--show", action="store_true", help="List each line that did not go right.")
    parser.add_argument("--first", type=int)
    parser.add_argument("--seed", type=int, default=1, help="Another sample for `real`.")
    parser.add_argument("--only", action="append")
    asyncio.run(main(parser.parse_args()))
