"""A loopback server that streams as OpenAI and Anthropic do. A test holds it to their SDKs' types."""

import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

CHAT, RESPONSES, ANTHROPIC = (
    "openai-chat:gpt-4o",
    "openai-responses:gpt-6.1-sol",
    "anthropic:claude-sonnet-4-6",
)
GEMINI = "google:gemini-flash-latest"
RESPONSES_USAGE = {
    "input_tokens": 1000,
    "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
    "output_tokens": 200,
    "output_tokens_details": {"reasoning_tokens": 0},
    "total_tokens": 1200,
}


@dataclass
class Turn:
    """One reply, in no provider's words."""

    text: str = ""
    # (name, arguments as JSON text)
    calls: list = field(default_factory=list)
    thinking: str = ""
    out_of_tokens: bool = False
    # "cleanly" ends the HTTP body before the stream's last events, "abruptly" drops the socket,
    # and "by an error" sends the provider's error event.
    cut: str = ""
    # More fields for Anthropic's `message_start`.
    extra: dict = field(default_factory=dict)
    # Input tokens that came from the cache, of the thousand.
    cached: int = 0
    # The provider's own word for why it stopped.
    stop: str = ""
    # Text comes a word at a time, and not in two halves.
    by_word: bool = False
    # The number in the first call's id.
    first_id: int = 0
    # The server falls silent after this many events.
    hangs_after: int | None = None

    def fragments(self, text):
        return re.findall(r"\S+\s*", text) if self.by_word else _halves(text)


@dataclass
class Raw:
    """A stream's bytes, each string in a write of its own."""

    writes: list
    content_type: str = "text/event-stream"


@dataclass
class Refusal:
    status: int
    kind: str
    message: str = "No."
    headers: dict = field(default_factory=dict)


def _halves(text):
    return [part for part in (text[: len(text) // 2], text[len(text) // 2 :]) if part]


def chat_completions(turn, model):
    head = {
        "id": f"chatcmpl-{turn.first_id + 1}",
        "object": "chat.completion.chunk",
        "created": 1,
        "model": model,
    }

    def chunk(delta, finish=None):
        return None, head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    yield chunk({"role": "assistant", "content": ""})
    yield from (chunk({"content": part}) for part in turn.fragments(turn.text))
    for index, (name, arguments) in enumerate(turn.calls):
        call = {"index": index, "id": f"call_{turn.first_id + index}", "type": "function"}
        yield chunk({"tool_calls": [call | {"function": {"name": name, "arguments": ""}}]})
        for part in _halves(arguments):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": part}}]})
    if not turn.cut:
        reason = "length" if turn.out_of_tokens else "tool_calls" if turn.calls else "stop"
        yield chunk({}, turn.stop or reason)
        usage = {"prompt_tokens": 1000, "completion_tokens": 200, "total_tokens": 1200}
        usage["prompt_tokens_details"] = {"cached_tokens": turn.cached}
        yield None, head | {"choices": [], "usage": usage}
        yield None, "[DONE]"
    elif turn.cut == "by an error":
        yield None, {"error": {"type": "server_error", "message": "No."}}


def responses(turn, model):
    response = {
        "id": f"resp_{turn.first_id + 1}",
        "object": "response",
        "created_at": 1,
        "model": model,
        "output": [],
    }
    response |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    items, numbers = [], count()
    if turn.thinking:
        thought = {"type": "reasoning", "id": "rs_1", "summary": []}
        items.append((thought, None, "", {"encrypted_content": f"signed:{turn.thinking}"}))
    if turn.text:
        message = {
            "type": "message",
            "id": f"msg_{turn.first_id + 1}",
            "role": "assistant",
            "content": [],
        }
        content = [{"type": "output_text", "text": turn.text, "annotations": []}]
        whole = {"content": content, "status": "completed"}
        items.append((message | {"status": "in_progress"}, "output_text", turn.text, whole))
    for index, (name, text) in enumerate(turn.calls):
        call = {
            "type": "function_call",
            "id": f"fc_{turn.first_id + index}",
            "call_id": f"call_{turn.first_id + index}",
        }
        call |= {"name": name, "arguments": ""}
        items.append((call, "function_call_arguments", text, {"arguments": text}))

    def event(kind, **data):
        kind = kind if kind == "error" else f"response.{kind}"
        return kind, {"type": kind, "sequence_number": next(numbers), **data}

    yield event("created", response=response | {"status": "in_progress"})
    for index, (item, stream, text, whole) in enumerate(items):
        yield event("output_item.added", output_index=index, item=item)
        place = {"item_id": item["id"], "output_index": index}
        if stream == "output_text":
            place |= {"content_index": 0, "logprobs": []}
            yield event("content_part.added", **place, part=whole["content"][0] | {"text": ""})
        yield from (event(f"{stream}.delta", **place, delta=part) for part in turn.fragments(text))
        if turn.cut:
            continue
        if stream == "output_text":
            yield event("output_text.done", **place, text=text)
            yield event("content_part.done", **place, part=whole["content"][0])
        elif stream:
            yield event(f"{stream}.done", **place, name=item["name"], arguments=text)
        yield event("output_item.done", output_index=index, item=item | whole)
    if not turn.cut:
        status = "incomplete" if turn.out_of_tokens else "completed"
        response |= {
            "status": status,
            "incomplete_details": {"reason": "max_output_tokens"} if turn.out_of_tokens else None,
            "output": [item | whole for item, _, _, whole in items],
            "usage": RESPONSES_USAGE
            | {"input_tokens_details": {"cached_tokens": turn.cached, "cache_write_tokens": 0}},
        }
        yield event(status, response=response)
    elif turn.cut == "by an error":
        yield event("error", code="server_error", message="No.", param=None)


def anthropic_messages(turn, model):
    blocks = []
    if turn.thinking:
        deltas = [{"type": "thinking_delta", "thinking": part} for part in _halves(turn.thinking)]
        deltas.append({"type": "signature_delta", "signature": f"signed:{turn.thinking}"})
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
    if turn.text:
        deltas = [{"type": "text_delta", "text": part} for part in turn.fragments(turn.text)]
        blocks.append(({"type": "text", "text": ""}, deltas))
    for index, (name, arguments) in enumerate(turn.calls):
        deltas = [{"type": "input_json_delta", "partial_json": p} for p in _halves(arguments)]
        blocks.append(
            (
                {
                    "type": "tool_use",
                    "id": f"call_{turn.first_id + index}",
                    "name": name,
                    "input": {},
                },
                deltas,
            )
        )

    def event(kind, **data):
        return kind, {"type": kind, **data}

    message = {
        "id": f"msg_{turn.first_id + 1}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [],
    }
    message |= turn.extra
    usage = {"input_tokens": 1000 - turn.cached, "cache_read_input_tokens": turn.cached}
    yield event("message_start", message=message | {"usage": usage | {"output_tokens": 1}})
    yield event("ping")
    for index, (block, deltas) in enumerate(blocks):
        yield event("content_block_start", index=index, content_block=block)
        yield from (event("content_block_delta", index=index, delta=delta) for delta in deltas)
        if not turn.cut:
            yield event("content_block_stop", index=index)
    if not turn.cut:
        reason = "max_tokens" if turn.out_of_tokens else "tool_use" if turn.calls else "end_turn"
        delta = {"stop_reason": turn.stop or reason, "stop_sequence": None}
        yield event("message_delta", delta=delta, usage={"output_tokens": 200})
        yield event("message_stop")
    elif turn.cut == "by an error":
        yield event("error", error={"type": "overloaded_error", "message": "Overloaded"})


def gemini(turn, model):
    parts = [{"text": turn.text}] if turn.text else []
    parts += [
        {"functionCall": {"name": name, "args": json.loads(text)}} for name, text in turn.calls
    ]
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
    usage = {"promptTokenCount": 1000, "candidatesTokenCount": 200, "totalTokenCount": 1200}
    yield None, {"candidates": [candidate], "modelVersion": model, "usageMetadata": usage}


FORMATS = {"completions": chat_completions, "responses": responses, "messages": anthropic_messages}


def server_sent(name, data):
    line = f"data: {data if isinstance(data, str) else json.dumps(data)}\n\n"
    return f"event: {name}\n{line}" if name else line


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.headers.append(self.headers)
        said = self.server.next_for(request)
        endpoint = self.path.partition("?")[0].rpartition("/")[2]
        if isinstance(said, Refusal):
            self._refuse(said, endpoint)
        elif isinstance(said, Raw):
            self._stream(Turn(), said.writes, said.content_type)
        else:
            events = FORMATS.get(endpoint, gemini)(said, request.get("model", "gemini"))
            self._stream(said, [server_sent(*event) for event in events])

    def _refuse(self, refusal, endpoint):
        error = {"type": refusal.kind, "message": refusal.message}
        body = {"type": "error", "error": error}
        if endpoint != "messages":
            body = {"error": error | {"code": refusal.kind, "param": None}}
        text = json.dumps(body).encode()
        headers = {"Content-Type": "application/json", "Content-Length": len(text)}
        self._begin(refusal.status, headers | refusal.headers)
        self.wfile.write(text)

    def _stream(self, turn, events, content_type="text/event-stream"):
        self._begin(200, {"Content-Type": content_type, "Transfer-Encoding": "chunked"})
        for event in events[: turn.hangs_after]:
            chunk = event.encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        if turn.hangs_after is not None:
            # Until the client gives up.
            self.rfile.read(1)
        elif turn.cut != "abruptly":
            self.wfile.write(b"0\r\n\r\n")

    def _begin(self, status, headers):
        self.send_response(status)
        for name, value in (headers | {"Connection": "close"}).items():
            self.send_header(name, str(value))
        self.end_headers()


class ProviderServer(ThreadingHTTPServer):
    """Gives each of `script` in turn, then the last one again. A function gets the request."""

    def __init__(self, *script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = list(script)
        self.requests = []
        self.headers = []
        self.url = url = f"http://127.0.0.1:{self.server_port}"
        self.env = {"OPENAI_BASE_URL": f"{url}/v1", "ANTHROPIC_BASE_URL": url}
        self.env |= {"GOOGLE_GEMINI_BASE_URL": url, "OLLAMA_BASE_URL": f"{url}/v1"}
        self.env |= {"GROQ_BASE_URL": url}
        for provider in ("OPENAI", "ANTHROPIC", "GOOGLE", "GROQ"):
            self.env[f"{provider}_API_KEY"] = "not-a-real-key"

    def next_for(self, request):
        self.requests.append(request)
        said = self.script[min(len(self.requests), len(self.script)) - 1]
        return said(request) if callable(said) else said

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
