"""A trace's exchanges as recorded model calls, each reply linked to the call that gave it."""

from collections.abc import Hashable
from dataclasses import replace

from clerkwork.agents.models.protocol import Model, Reply
from clerkwork.agents.prompt.model_calls import RecordedModelCall
from clerkwork.agents.prompt.pieces import Origin, Piece, Pieces, Prompt
from clerkwork.errors import UsageError
from clerkwork.explain.search.editable_prompt import EditablePrompt, wording
from clerkwork.explain.sources.source import CallSource
from clerkwork.explain.traces.cutting import cut_prompt
from clerkwork.explain.traces.exchange import TracedExchange, TracedMessage
from clerkwork.explain.traces.settings import replay_name, settings_of, undeclared_tools
from clerkwork.secrets.wrap import MASK

# Anything shorter could be both a reply and a result by chance.
_SHORTEST_QUOTE = 8


class TracedCalls(CallSource):
    """The trace is one run, `name`, whose steps are its model calls."""

    def __init__(
        self,
        name: str,
        exchanges: list[TracedExchange],
        model: str | Model | None,
        question: str | None = None,
    ) -> None:
        super().__init__(model)
        self._name = name
        self._question = question
        self._calls: list[RecordedModelCall] = []
        self._exchanges: dict[str, TracedExchange] = {}
        # The steps that gave each reply. Its own span knows its prompt better than a later one.
        self._makers: dict[Hashable, str] = {}
        self._speakers: dict[str, str] = {}
        for exchange in exchanges:
            self._add(exchange)

    def _add(self, exchange: TracedExchange) -> None:
        settings, _ = settings_of(exchange, self._replayer_name(exchange))
        template = Prompt((), exchange.tools or undeclared_tools(exchange), settings)
        # A choice of tool that is forced on one request was not forced on those before it.
        unforced = {key: value for key, value in settings.items() if key != "tool_choice"}
        pieces: list[Piece] = []
        functions: dict[str, str] = {}
        made: dict[Hashable, str] = {}
        for place, message in enumerate(exchange.messages, 1):
            origin = Origin(file=self._name)
            if message.role == "reply" and pieces:
                key = (pieces[-1].text, message.text, tuple(call.id for call in message.calls))
                is_last = place == len(exchange.messages)
                if is_last or not (step := self._makers.get(key)):
                    prompt = replace(template, pieces=Pieces((), pieces))
                    prompt = prompt if is_last else replace(prompt, settings=unforced)
                    made[key] = step = self._record(exchange, prompt, message)
                origin = Origin(run=self._name, step=step)
            elif message.role == "result":
                child = self._speakers.get(message.text.strip())
                origin = replace(origin, function=functions[message.call], call=message.call)
                origin = replace(origin, child=child and f"{self._name}#{child}")
            functions |= {call.id: call.name for call in message.calls}
            pieces.append(_piece(message, place, origin))
        self._makers |= made
        if len(said := exchange.messages[-1].text.strip()) >= _SHORTEST_QUOTE:
            self._speakers[said] = self._calls[-1].step

    def _record(self, exchange: TracedExchange, prompt: Prompt, said: TracedMessage) -> str:
        step, reply = str(len(self._calls) + 1), Reply(said.text, said.calls)
        model = replay_name(exchange) or exchange.model or "a model that it does not name"
        self._calls.append(RecordedModelCall(self._name, step, model, prompt, reply))
        self._exchanges[step] = exchange
        return step

    def _replayer_name(self, exchange: TracedExchange) -> str:
        return self.named(self._chosen).name if self._chosen else replay_name(exchange) or ""

    async def calls(self, run_id: str) -> list[RecordedModelCall]:
        """A sub-agent's run is the one call whose reply came back as a result."""
        if run_id == self._name:
            return self._calls
        return [self._calls[int(run_id.rpartition("#")[2]) - 1]]

    async def editable(self, call: RecordedModelCall) -> EditablePrompt:
        return cut_prompt(call, self._question)

    async def model(self, call: RecordedModelCall) -> Model:
        if not (chosen := self._chosen or replay_name(self._exchanges[call.step])):
            raise UsageError(
                f"The trace used {call.model[:80]}, and does not say where that can be reached. "
                "Name the model to replay it with, as `provider:name`, in `model=` or `--model`."
            )
        model = self.named(chosen)
        # This raises now if a provider lacks its key, and not as a failure of every replay.
        getattr(model, "context_window", None)
        return model

    def differences(self, step: str) -> list[str]:
        """How the replays of a step differ from the request that was traced."""
        exchange, notes = self._exchanges[step], []
        if made_up := ", ".join(tool.name for tool in undeclared_tools(exchange)):
            notes.append(
                f"The trace defines no tools, so their calls stood in for that: {made_up}."
            )
        _, parameters = settings_of(exchange, self._replayer_name(exchange))
        if lost := sorted({*exchange.skipped, *parameters}):
            notes.append(f"Replays left out these parts of the request: {', '.join(lost)}.")
        if any(MASK in wording(message.text, message.calls) for message in exchange.messages):
            notes.append("What looked like a secret was masked, for the model too.")
        return notes


def _piece(message: TracedMessage, place: int, origin: Origin) -> Piece:
    piece = Piece(f"{message.role}:{place}", message.role, message.text, origin, message.calls)
    return replace(piece, media_type=message.media_type, data=message.data)
