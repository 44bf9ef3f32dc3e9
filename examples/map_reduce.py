"""One agent reads each review, all at once, and another sums them up.

python examples/map_reduce.py openai:gpt-6.1-sol "It came late" "Lovely kettle" "The lid was cracked"
"""

import asyncio
import sys

import clerkwork as cw


def build(model):
    reader = cw.Agent(
        "reader", model=model, instructions="List this review's complaints.", output=list[str]
    )
    editor = cw.Agent("editor", model=model, instructions="Sum the complaints up in one line.")

    @cw.workflow
    async def digest(ctx: cw.Context, reviews: list[str]) -> str:
        found = await asyncio.gather(*(ctx.call(reader, review) for review in reviews))
        complaints = [complaint for each in found for complaint in each]
        return await ctx.call(editor, "\n".join(complaints)) if complaints else "No complaints."

    return digest


if __name__ == "__main__":
    print(cw.run(build(sys.argv[1]), {"reviews": sys.argv[2:]}, journal="runs.db"))
