"""The HTTP server, and the rules that all the formats share."""

import base64
import contextlib
import hashlib
import itertools
import json
import re
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from tests.support.provider import anthropic, chat, responses
from tests.support.provider.script import Events, Invalid, Request, Status, Stream

KEY = "loopback-key-0123456789"
MODELS = {
    "chat": "openai-chat:gpt-5.4",
    "responses": "openai:gpt-5.4",
    "anthropic": "anthropic:claude-haiku-4-5",
}
_PATHS = {"/v1/chat/completions": "chat", "/v1/responses": "responses", "/v1/messages": "anthropic"}
_FORMATS = {"chat": chat, "responses": responses, "anthropic": anthropic}


class Provider(ThreadingHTTPServer):
    """Serves on a thread, inside `with`.

    `requests` holds the valid requests, and `refusals` why each other one got a 400.
    `received` has the path, the headers and the body of every one.
    `context_window`, if set, is enforced at four bytes of conversation a token.
    `pages` has the JSON for each path that answers a GET.
    """

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.env = {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": KEY,
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": KEY,
        }
        self.requests, self.refusals, self.received = [], [], []
        self.context_window = None
        self.pages = {}
        self.stalled, self.released = threading.Event(), threading.Event()
        self._answers, self._ids = iter(()), itertools.count(1)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.release()
        self.shutdown()
        self.server_close()

    def script(self, *answers):
        """One answer for each request from now on, or one function for them all."""
        alone = len(answers) == 1 and callable(answers[0])
        self._answers = itertools.repeat(answers[0]) if alone else iter(answers)

    def reset(self):
        """As it was when it started, for the next test."""
        self.script()
        self.requests.clear()
        self.stalled.clear()
        self.released.clear()

    def release(self):
        """Let every stalled stream finish."""
        self.released.set()

    def new_id(self, prefix):
        return f"{prefix}_{next(self._ids):024}"

    @staticmethod
    def sign(thinking):
        return base64.b64encode(hashlib.sha512(thinking.encode()).digest()).decode()

    def answer(self, name, body):
        wire = _FORMATS[name]
        try:
            request = Request(name, body, *wire.read(body))
            self._check(request, wire)
        except Invalid as refusal:
            self.refusals.append(str(refusal))
            return Status(400, str(refusal))
        size = len(request.instructions + "".join(item.text for item in request.items)) // 4
        if self.context_window is not None and size > self.context_window:
            message = wire.OVERFLOW.format(size=size, window=self.context_window)
            return Status(400, message, code="context_length_exceeded")
        self.requests.append(request)
        answer = next(self._answers, Status(400, "The provider's script has run out."))
        answer = answer(request) if callable(answer) else answer
        if isinstance(answer, Status | Events):
            return answer
        reply = answer if isinstance(answer, Stream) else Stream(answer)
        return reply if isinstance(reply.parts, list) else replace(reply, parts=[reply.parts])

    def _check(self, request, wire):
        if len(request.tools) > 128 and wire is not anthropic:
            raise Invalid("Invalid 'tools': array too long. Expected maximum length 128.")
        for tool in request.body.get("tools", ()):
            if tool.get("type", "").startswith("web_search"):  # The provider's own.
                continue
            schema = tool.get("input_schema") or tool.get("function", tool)["parameters"]
            if schema.get("type") != "object" or {"oneOf", "anyOf", "allOf"} & set(schema):
                raise Invalid("Invalid schema: it must be an object, with no choice at the top.")
        seen, unanswered = set(), set()
        for item in request.items:
            if item.kind == "call":
                if item.id in seen or not re.fullmatch(wire.CALL_ID, item.id):
                    raise Invalid(f"tool call id {item.id!r} is repeated or malformed")
                if not re.fullmatch(r"[A-Za-z0-9_-]+", item.name):
                    raise Invalid(f"tool name {item.name!r} is malformed")
                seen.add(item.id)
                unanswered.add(item.id)
            elif item.kind == "result":
                if item.id not in unanswered:
                    raise Invalid(f"tool result {item.id!r} has no call")
                unanswered.remove(item.id)
            elif item.kind == "thinking" and item.id != self.sign(item.text):
                raise Invalid("invalid signature in thinking block")
            elif item.role == "user" and unanswered and wire is not responses:  # It goes by ids.
                break
        if unanswered:
            raise Invalid(f"tool calls have no result right after them: {sorted(unanswered)}")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):  # Clients get interrupted and killed.
            super().handle()

    def log_message(self, *_):
        pass

    def do_GET(self):
        page = self.server.pages.get(self.path)
        self._refuse(chat, Status(200 if page else 404, body=page))

    def do_POST(self):
        name = _PATHS[urlsplit(self.path).path]  # As a proxy, it is given the whole URL.
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.received.append((self.path, dict(self.headers), body))
        key = self.headers["x-api-key"] or self.headers["authorization"].removeprefix("Bearer ")
        if key == KEY:
            answer = self.server.answer(name, body)
        else:
            answer = Status(401, f"Incorrect API key provided: {key}", code="invalid_api_key")
        if isinstance(answer, Status):
            self._refuse(_FORMATS[name], answer)
        else:
            self._stream(_FORMATS[name], answer, body["model"])

    def _refuse(self, wire, status):
        body = json.dumps(status.body or wire.error(status)).encode()
        self.send_response(status.status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        if status.retry_after is not None:
            self.send_header("retry-after", str(status.retry_after))
        self.end_headers()
        self.wfile.write(body)

    def _stream(self, wire, reply, model):
        headers = {"content-type": "text/event-stream", "transfer-encoding": "chunked"}
        if isinstance(reply, Events):
            headers |= reply.headers
            events, ending, reply = reply.events, [], Stream([], reply.end)
        else:
            events, ending = wire.write(reply, model, self.server.new_id, self.server.sign)
        self.send_response(200)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self._send(events)
        if reply.end == "drop":
            self.close_connection = True
            return
        if reply.end == "stall":
            self.server.stalled.set()
            self.server.released.wait()
        self._send({"cut": [], "error": [wire.BROKEN]}.get(reply.end, ending))
        self.wfile.write(b"0\r\n\r\n")

    def _send(self, events):
        for event in events:
            if callable(event):
                event()
                continue
            frame = event if isinstance(event, bytes) else frame_of(event)
            self.wfile.write(b"%x\r\n%s\r\n" % (len(frame), frame))


def frame_of(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    data = event if isinstance(event, str) else json.dumps(event)
    return f"{name}data: {data}\n\n".encode()
