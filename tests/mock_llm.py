"""A server on loopback that speaks OpenAI's chat completions and Anthropic's messages.

    with MockLLM() as llm:
        llm.script(Reply(status=429), "plain text", {"sent": "as JSON"})
        ...  # point a client at llm.openai_url or llm.anthropic_url, or use llm.env
        assert "rubric" in llm.requests[0].text

Once the script is used up, `llm.answer` replies: a reply, or a function of the request. By default
it fills the request's schema with the first choice of each field, or else says `HELLO`.
"""

import json
import re
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HELLO = "Hello from the mock model."
KEY = "sk-mock-0123456789abcdef"


@dataclass
class Reply:
    text: str | None = ""
    status: int = 200
    headers: dict = field(default_factory=dict)
    body: object = None  # sent instead of the usual body: bytes as they are, anything else as JSON
    finish: str | None = None  # finish_reason or stop_reason
    refusal: str | None = None
    usage: tuple | None = (100, 20)  # input and output tokens
    tool_calls: list = field(default_factory=list)  # [(name, arguments)]
    tokens: list | None = None  # the pieces of a stream; by default, the text's words
    delay_s: float = 0
    token_delay_s: float = 0
    hang_up: bool = False


@dataclass
class Request:
    path: str
    headers: dict  # names in lower case
    body: dict
    at: float = field(default_factory=time.monotonic)
    tokens_sent: int = 0
    cut_off: bool = False  # the client went away before the end

    @property
    def text(self):
        """The system prompt and all messages."""
        said = [self.body.get("system"), *(m.get("content") for m in self.body.get("messages", []))]
        return "\n".join(s if isinstance(s, str) else json.dumps(s) for s in said if s)

    @property
    def schema(self):
        asked = self.body.get("response_format", {}).get("json_schema")
        return (asked or self.body.get("output_config", {}).get("format", {})).get("schema")


def filled(schema):
    """A value that fits the schema."""
    if "enum" in schema:
        return schema["enum"][0]
    if schema["type"] == "object":
        return {name: filled(inner) for name, inner in schema["properties"].items()}
    return {"string": "Because.", "boolean": True, "array": []}.get(schema["type"], 1)


def by_default(request):
    return filled(request.schema) if request.schema else HELLO


class MockLLM:
    def __init__(self, answer=by_default, port=0):
        self.answer = answer
        self.requests = []
        self.most_at_once = 0
        self._at_once = 0
        self._script = deque()
        self._lock = threading.Lock()
        self._server = _Server(("127.0.0.1", port), _Handler)
        self._server.mock = self
        self.url = self.anthropic_url = f"http://127.0.0.1:{self._server.server_port}"
        self.openai_url = f"{self.url}/v1"
        self.env = {
            "OPENAI_BASE_URL": self.openai_url,
            "OPENAI_API_KEY": KEY,
            "ANTHROPIC_BASE_URL": self.anthropic_url,
            "ANTHROPIC_API_KEY": KEY,
        }

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()

    def script(self, *replies):
        self._script.extend(replies)

    def reply_to(self, request):
        with self._lock:
            self.requests.append(request)
            reply = self._script.popleft() if self._script else self.answer
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
        try:
            reply = reply(request) if callable(reply) else reply
            if not isinstance(reply, Reply):
                reply = Reply(reply if isinstance(reply, str) else json.dumps(reply))
            time.sleep(reply.delay_s)
            return reply
        finally:
            with self._lock:
                self._at_once -= 1


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        request = Request(self.path, {k.lower(): v for k, v in self.headers.items()}, body)
        reply = self.server.mock.reply_to(request)
        try:
            self._answer(request, reply)
        except ConnectionError:
            request.cut_off = self.close_connection = True

    def _answer(self, request, reply):
        anthropic = request.path.partition("?")[0].endswith("/messages")
        if reply.hang_up:
            self.close_connection = True
        elif reply.body is not None:
            self._send(reply, reply.body)
        elif reply.status != 200:
            error = {"type": "mock_error", "message": reply.text or f"Status {reply.status}."}
            self._send(reply, {"type": "error", "error": error})
        elif request.body.get("stream"):
            self._stream(reply, (_message_events if anthropic else _chunks)(request, reply))
        else:
            self._send(reply, (_message if anthropic else _completion)(request, reply))

    def _begin(self, reply, headers):
        self.send_response(reply.status)
        for name, value in (headers | reply.headers).items():
            self.send_header(name, str(value))
        self.end_headers()

    def _send(self, reply, body):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self._begin(reply, {"content-type": "application/json", "content-length": len(data)})
        self.wfile.write(data)

    def _stream(self, reply, events):
        self._begin(reply, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        for event in events:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(event.encode()), event.encode()))
        self.wfile.write(b"0\r\n\r\n")


def _tokens(request, reply):
    for token in reply.tokens or re.findall(r"\s*\S+|\s+", reply.text):
        time.sleep(reply.token_delay_s)
        yield token
        request.tokens_sent += 1


def _completion(request, reply):
    message = {"role": "assistant", "content": reply.text, "refusal": reply.refusal}
    if reply.tool_calls:
        message["tool_calls"] = [
            {
                "id": f"call_{index}",
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(arguments)},
            }
            for index, (name, arguments) in enumerate(reply.tool_calls)
        ]
    finish = reply.finish or ("tool_calls" if reply.tool_calls else "stop")
    body = {
        "id": f"chatcmpl-{time.monotonic_ns()}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": request.body.get("model"),
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
    }
    if reply.usage:
        names = ("prompt_tokens", "completion_tokens", "total_tokens")
        body["usage"] = dict(zip(names, (*reply.usage, sum(reply.usage)), strict=True))
    return body


def _chunks(request, reply):
    whole = _completion(request, reply) | {"object": "chat.completion.chunk"}
    [choice], usage = whole.pop("choices"), whole.pop("usage", None)

    def chunk(delta, finish=None):
        choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
        return f"data: {json.dumps(whole | {'choices': choices})}\n\n"

    yield chunk({"role": "assistant", "content": ""})
    for token in _tokens(request, reply):
        yield chunk({"content": token})
    for index, call in enumerate(choice["message"].get("tool_calls", [])):
        yield chunk({"tool_calls": [call | {"index": index}]})
    yield chunk({}, choice["finish_reason"])
    if usage and request.body.get("stream_options", {}).get("include_usage"):
        yield f"data: {json.dumps(whole | {'choices': [], 'usage': usage})}\n\n"
    yield "data: [DONE]\n\n"


def _message(request, reply):
    calls = [
        {"type": "tool_use", "id": f"toolu_{index}", "name": name, "input": arguments}
        for index, (name, arguments) in enumerate(reply.tool_calls)
    ]
    usual = "refusal" if reply.refusal else "tool_use" if calls else "end_turn"
    return {
        "id": f"msg_{time.monotonic_ns()}",
        "type": "message",
        "role": "assistant",
        "model": request.body.get("model"),
        "content": [{"type": "text", "text": reply.text or ""}, *calls],
        "stop_reason": reply.finish or usual,
        "stop_sequence": None,
        "usage": dict(zip(("input_tokens", "output_tokens"), reply.usage or (), strict=False)),
    }


def _message_events(request, reply):
    def event(kind, **fields):
        return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"

    whole = _message(request, reply)
    begun = {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 1}}
    yield event("message_start", message=whole | begun)
    yield event("content_block_start", index=0, content_block={"type": "text", "text": ""})
    for token in _tokens(request, reply):
        yield event("content_block_delta", index=0, delta={"type": "text_delta", "text": token})
    yield event("content_block_stop", index=0)
    for index, call in enumerate(whole["content"][1:], 1):
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call["input"])}
        yield event("content_block_start", index=index, content_block=call | {"input": {}})
        yield event("content_block_delta", index=index, delta=delta)
        yield event("content_block_stop", index=index)
    ending = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
    usage = {"output_tokens": whole["usage"].get("output_tokens", 0)}
    yield event("message_delta", delta=ending, usage=usage)
    yield event("message_stop")
