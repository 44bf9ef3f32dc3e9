"""A reader that follows a script. It tests control flow, and says nothing about a real model."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace

from clerkwork.forms.reading.protocol import Reading, ReadingRequest

Script = Callable[[ReadingRequest], Reading | Awaitable[Reading] | None]


class ScriptedReader:
    """`script` maps each line to its `Reading`, or is a function of the request that gives one.

    With a mapping, a request for several lines gets the words of them all, and a later line wins.
    """

    def __init__(self, script: Mapping[str, Reading] | Script) -> None:
        self.requests: list[ReadingRequest] = []
        self._script = script

    async def read(self, request: ReadingRequest) -> Reading:
        self.requests.append(request)
        if isinstance(self._script, Mapping):
            return _merged([self._script.get(line, Reading()) for line in request.lines])
        reading = self._script(request)
        return (await reading if inspect.isawaitable(reading) else reading) or Reading()


def _merged(readings: list[Reading]) -> Reading:
    words, values = dict[str, str](), dict[str, object]()
    for reading in readings:
        values = {field: value for field, value in values.items() if field not in reading.words}
        words |= reading.words
        values |= reading.values
    return replace(readings[-1], words=words, values=values)
