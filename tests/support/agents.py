"""What tests of agents share. Every model here is scripted."""

from clerkwork.agents.prompt.model_calls import model_calls
from clerkwork.testing import ScriptedModel


class Script(ScriptedModel):
    """Says each of `lines` in turn, then the last one again. It keeps the prompts that it saw."""

    def __init__(self, *lines, name="scripted"):
        super().__init__(self._next, name=name)
        self.lines = lines
        self.prompts = []

    def _next(self, prompt):
        self.prompts.append(prompt)
        line = self.lines[min(len(self.prompts), len(self.lines)) - 1]
        if isinstance(line, Exception):
            raise line
        return line(prompt) if callable(line) else line

    def saw(self, kind, turn=-1):
        return [piece.text for piece in self.prompts[turn].pieces if piece.kind == kind]


async def recorded(run):
    return await run.clerk.database.read(model_calls, run.id)


async def assert_recorded_as_seen(model, *runs):
    """The journal alone gives back every prompt that the model was really given."""
    prompts = [call.prompt for run in runs for call in await recorded(run)]
    assert prompts == model.prompts


async def question_of(run):
    (question,) = (await run.wait()).questions
    return question


def ids(pieces):
    return [piece.id for piece in pieces]
