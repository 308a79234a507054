"""The script behind OpenAI's two APIs and Anthropic's Messages API, on loopback.

It runs in a process of its own, and prints its port. A streamed reply is one fragment, unless the
process is told how many chunks to send an answer in.
"""

import asyncio
import os
import sys
from contextlib import asynccontextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import patch

from msgspec import json

from benchmarks.script import Script

_URLS = "OPENAI_BASE_URL", "OPENAI_API_BASE", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL"
_KEYS = "OPENAI_API_KEY", "ANTHROPIC_API_KEY"


def _text_of(item):
    """Of a message or a block, in either format."""
    if isinstance(item, str):
        return item
    if isinstance(item, list):
        return _text_of(item[0])
    if "tool_calls" in item:
        return _text_of(item["tool_calls"][0]["function"])
    if "arguments" in item:
        return json.decode(item["arguments"])["key"]
    return _text_of(
        next(item[k] for k in ("text", "content", "output", "input", "key") if k in item)
    )


def _arguments(turn):
    return json.encode({"key": turn.key}).decode()


def _openai(turn, answering, model):
    """The whole reply, and the events that stream it."""
    if answering:
        text = {"type": "output_text", "text": turn.answer, "annotations": []}
        item = {"type": "message", "id": f"msg_{turn.call_id}", "role": "assistant"}
        empty, full = {"content": []}, {"content": [text]}
        delta = {"type": "response.output_text.delta", "delta": turn.answer, "content_index": 0}
    else:
        item = {"type": "function_call", "id": f"fc_{turn.call_id}", "call_id": turn.call_id}
        item["name"] = "look_up"
        empty, full = {"arguments": ""}, {"arguments": _arguments(turn)}
        delta = {"type": "response.function_call_arguments.delta", "delta": _arguments(turn)}
    done = {**item, **full, "status": "completed"}
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    usage["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    head = {"id": f"resp_{item['id']}", "object": "response", "created_at": 1, "model": model}
    whole = {**head, "status": "completed", "output": [done], "usage": usage}
    return whole, [
        {"type": "response.created", "response": {**head, "status": "in_progress", "output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": item | empty},
        {**delta, "output_index": 0, "item_id": item["id"], "logprobs": []},
        {"type": "response.output_item.done", "output_index": 0, "item": done},
        {"type": "response.completed", "response": whole},
    ]


def _anthropic(turn, answering, model):
    if answering:
        block, empty, stop = {"type": "text", "text": turn.answer}, {"text": ""}, "end_turn"
        delta = {"type": "text_delta", "text": turn.answer}
    else:
        block = {"type": "tool_use", "id": turn.call_id, "name": "look_up"}
        block["input"], empty, stop = {"key": turn.key}, {"input": {}}, "tool_use"
        delta = {"type": "input_json_delta", "partial_json": _arguments(turn)}
    usage = {"input_tokens": 10, "output_tokens": 5}
    head = {"type": "message", "id": f"msg_{turn.call_id}_{stop}", "role": "assistant"}
    head |= {"model": model, "usage": usage}
    return {**head, "content": [block], "stop_reason": stop}, [
        {"type": "message_start", "message": {**head, "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": block | empty},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
        {"type": "message_stop"},
    ]


def _chat(turn, answering, model):
    """Only Retinue asks for it, so there is no whole reply."""
    function = {"name": "look_up", "arguments": _arguments(turn)}
    call = {"index": 0, "id": turn.call_id, "type": "function", "function": function}
    delta, stop = (
        ({"content": turn.answer}, "stop") if answering else ({"tool_calls": [call]}, "tool_calls")
    )
    head = {"id": f"chat_{turn.call_id}", "object": "chat.completion.chunk", "model": model}
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
    return None, [
        {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]},
        {**head, "choices": [{"index": 0, "delta": {}, "finish_reason": stop}]},
        {**head, "choices": [], "usage": usage},
    ]


_FORMATS = {"responses": _openai, "messages": _anthropic, "completions": _chat}


def _frames(events, answer, chunks):
    """The first event that holds the answer is its delta, which is cut into that many."""
    whole, size, cut = json.encode(answer), len(answer) // chunks, False
    for event in events:
        name = b"event: %b\n" % event["type"].encode() if "type" in event else b""
        frame = b"%bdata: %b\n\n" % (name, json.encode(event))
        if cut or whole not in frame:
            yield frame
        else:
            cut, pieces = True, (answer[at : at + size] for at in range(0, len(answer), size))
            yield from (frame.replace(whole, json.encode(piece)) for piece in pieces)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    script = Script()
    chunks = 1

    def do_POST(self):
        body = json.decode(self.rfile.read(int(self.headers["content-length"])))
        write = _FORMATS[self.path.partition("?")[0].rpartition("/")[2]]
        items = body.get("input") or body["messages"]
        history = [item for item in items if item.get("role") not in ("system", "developer")]
        turn, answering = self.script.read(history, _text_of)
        whole, events = write(turn, answering, body["model"])
        if not body.get("stream"):
            self._send("application/json", json.encode(whole))
        elif self.chunks == 1:
            self._send("text/event-stream", b"".join(_frames(events, turn.answer, 1)))
        else:
            self._trickle(_frames(events, turn.answer, self.chunks))

    def do_GET(self):
        self.script.verify()
        self._send("text/plain", b"The last request held the whole history.")

    def _send(self, kind, content):
        self.send_response_only(200)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def _trickle(self, frames):
        """Each in a write, and an HTTP chunk, of its own."""
        self.send_response_only(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for frame in [*frames, b""]:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(frame), frame))


class _Server(ThreadingHTTPServer):
    request_queue_size = 256  # A hundred sessions connect at once.


@asynccontextmanager
async def serving(chunks=1):
    """Points both providers' SDKs at the script. Gives the URL that verifies its last request."""
    command = sys.executable, "-m", __spec__.name, str(chunks)
    process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
    try:
        url = f"http://127.0.0.1:{int(await process.stdout.readline())}"
        with patch.dict(os.environ, dict.fromkeys(_URLS, url) | dict.fromkeys(_KEYS, "none")):
            yield url
    finally:
        process.terminate()
        await process.wait()


if __name__ == "__main__":
    _Handler.chunks = int(sys.argv[1])
    with _Server(("127.0.0.1", 0), _Handler) as server:
        print(server.server_port, flush=True)
        server.serve_forever()
