"""A scripted reader, in place of a model. It takes a line to be about the field that was asked for."""

from clerkwork.agents import Reading, ReadingRequest
from clerkwork.testing import ScriptedReader


def script(request: ReadingRequest) -> Reading | None:
    if request.question is None:
        return None
    line, field = request.lines[-1], ".".join(map(str, request.question.path))
    plain = line.casefold().replace(" ", "_")
    if named := [choice for choice in request.question.choices if str(choice) in plain]:
        return Reading(values={field: named[0]})
    figures = [word.strip(".,") for word in line.split() if any(map(str.isdecimal, word))]
    return Reading(words={field: figures[0] if figures else line})


reader = ScriptedReader(script)
