"""A writer and a critic take turns until the critic is content.

python examples/reflection.py openai:gpt-6.1-sol "Apologise for a late parcel"
"""

import sys

from pydantic import BaseModel

import clerkwork as cw


class Review(BaseModel):
    good: bool
    advice: str = ""


def build(model):
    writer = cw.Agent("writer", model=model, instructions="Write a short letter to a customer.")
    critic = cw.Agent("critic", model=model, instructions="Review the letter.", output=Review)

    @cw.workflow
    async def polish(ctx: cw.Context, task: str) -> str:
        draft = await ctx.call(writer, task)
        for _ in range(3):
            review = await ctx.call(critic, draft)
            if review.good:
                break
            draft = await ctx.call(writer, f"{task}\nDraft: {draft}\nAdvice: {review.advice}")
        return draft

    return polish


if __name__ == "__main__":
    print(cw.run(build(sys.argv[1]), {"task": sys.argv[2]}, journal="runs.db"))
