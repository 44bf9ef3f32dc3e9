"""Public tools' schemas, filled in through the flat forms of elicitation."""

import json
import random

from mcp import Client, types
from support import corpus
from support.mcp_person import check_is_flat
from support.person import reply_to

import clerkwork as cw
from clerkwork.clerk.service import RunService
from clerkwork.serve.mcp.caller import Caller
from clerkwork.serve.mcp.elicitation_form import ElicitationForm
from clerkwork.serve.mcp.server import mcp_server


async def echo(values, call):
    return "done"


def as_filled_in(value, field):
    """What a client's input of this type would send."""
    if field["type"] == "string" and not isinstance(value, str):
        return json.dumps(value)
    return json.loads(value) if field["type"] != "string" and isinstance(value, str) else value


async def test_every_schema_is_completed(tmp_path):
    lines = (corpus("tool-schemas") / "tool-schemas.jsonl").read_text().splitlines()
    functions = [
        cw.Function(cw.Contract(f"tool{n}", json.loads(line)["schema"]), echo)
        for n, line in enumerate(lines)
    ]
    chance = random.Random(8)

    async def person(context, form):
        check_is_flat(form.requested_schema)
        (run,) = await clerk.runs(limit=1)
        fields, questions = (
            form.requested_schema["properties"],
            ElicitationForm(run.questions[0]).fields,
        )
        content = {k: as_filled_in(reply_to(questions[k], chance), f) for k, f in fields.items()}
        return types.ElicitResult(action="accept", content=content)

    async with (
        cw.Clerk(tmp_path / "runs.db", functions) as clerk,
        Client(
            mcp_server(RunService(clerk), lambda _: Caller()), elicitation_callback=person
        ) as client,
    ):
        assert len((await client.list_tools()).tools) == len(lines) + 1
        texts = {f.name: (await client.call_tool(f.name)).content[0].text for f in functions}
    unfinished = {name: text for name, text in texts.items() if text != "done"}
    assert not unfinished, unfinished
