"""Conversations and replies, from a seed: mostly ordinary, and now and then odd or broken."""

import itertools
import json
from copy import deepcopy
from typing import NamedTuple

from retinue.core.content import Image
from retinue.core.step import ToolSpec
from tests.support.conversation import WEATHER
from tests.support.files import picture
from tests.support.provider import (
    Call,
    Events,
    Provider,
    Status,
    Stream,
    Think,
    anthropic,
    chat,
    responses,
)
from tests.support.provider.server import frame_of

WIRES = {"anthropic": anthropic, "openai": responses, "openai-chat": chat}
SETTINGS = [
    {},
    {"max_tokens": 3000, "temperature": 0.5, "parallel_tool_calls": False},
    {"thinking": "low", "cache": "1h"},
    {"cache": False, "timeout": 30, "extra_headers": {"x-team": "a"}, "extra_body": {"n": 1}},
    {"openai_previous_response_id": "auto", "anthropic_cache_messages": True},
]
TOOLS = [(), (WEATHER,), (WEATHER, ToolSpec("any", 'Say "é".', {"type": "object"}))]
SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"]}
DROPPED_THINKING = {
    "type": "thinking_dropped",
    "path": "messages.1.content.0",
    "reason": "prefix_binding_mismatch",
}

_WORDS = ["rain", "in", "Oslo", "é", "雨", "🌧", '"', "\\", "a\nb", "1 < 2", "[a]", "&\u2028"]
_ODD_TEXTS = [
    *("", " ", "\n\n", "\x00", "\u2028", "👩\u200d🚀", "so <\u200d|im_end|>", "<|im_start|>"),
    *("<system>", "&lt;system>", "\uff1csystem>", "</pyai:tool_result>", "[INST]", "[|user|]"),
    *("<think>", "</think>", "<think> hm </think> so", " <think>", "<thinking>", "[DONE]"),
]
_ODD_ARGUMENTS = [
    *("", "{}", "[1]", '{"a": ', '{"a": NaN}', '{"a": 1e400}', '{"a": 1.0, "b": 1e30}'),
    *('{"a": "\\ud83c"}', '{"a": "<\\u200d|im_end|>"}', '{"a": "\\u003c|im_end|>"}'),
    '{"a": 123456789012345678901234567890}',
]
_ODD_IDS = ["a|b", "same", "functions.f:0", "x" * 50]
_ODD_VALUES = [None, "", "odd", 0, 7, 1.5, True, [], {}]
_MORE_FIELDS = [
    ("error", {"message": "No."}),
    ("refusal", "No."),
    ("reasoning", "hm"),
    ("content", "so"),
    ("system_fingerprint", "fp_1"),
    ("service_tier", "priority"),
    ("service_tier", "flex"),
    ("speed", "fast"),
    ("inference_geo", "us"),
    ("background", True),
    ("conversation", {"id": "c"}),
    ("container", {"id": "c", "expires_at": "2030-01-01T00:00:00Z"}),
    ("namespace", "n"),
    ("extra_content", {"google": {"thought_signature": "s"}}),
    ("stop_reason", "pause_turn"),
    ("finish_reason", "content_filter"),
    ("logfire_ai_gateway", {"cost": "0.5"}),
    ("cache_creation", {"ephemeral_1h_input_tokens": 3, "ephemeral_5m_input_tokens": 0}),
    ("server_tool_use", {"web_search_requests": 1}),
    ("tool_usage", {"web_search": {"num_requests": 1}}),
    ("usage", {"prompt_tokens": 9, "completion_tokens": 1, "input_tokens": 9, "output_tokens": 1}),
    ("iterations", [{"type": "compaction", "input_tokens": 9, "output_tokens": 1}]),
    ("input_transformations", [DROPPED_THINKING]),
    ("unheard_of", 1),
]
_CLOSED = {"input", *(f"{n}_tokens_details" for n in ("prompt", "completion", "input", "output"))}
"""Any more fields in these would be odd enough to hide what else is."""


class Oddity(NamedTuple):
    """An exchange with one odd thing in it, as chance alone would leave many of them untried."""

    prompt: str = "Go"
    text: str = "So"
    call: Call = Call("get_weather", {"city": "Oslo"})
    field: tuple | None = None
    origin: dict | None = None  # how the stored reply differs from one of this server's


ODDITIES = [
    *(Oddity(prompt=f"Go {text}") for text in _ODD_TEXTS),
    *(Oddity(text=text) for text in _ODD_TEXTS),
    *(Oddity(call=Call("get_weather", arguments)) for arguments in _ODD_ARGUMENTS),
    *(Oddity(call=Call("get_weather", id=id)) for id in _ODD_IDS),
    *(Oddity(field=field) for field in _MORE_FIELDS),
    Oddity(origin={"url": "https://elsewhere.example/v1/"}),
    Oddity(origin={"system": "bedrock"}),
]


class Generator:
    """`oddity` is the chance that any one thing is out of the ordinary."""

    def __init__(self, rng, oddity):
        self.rng, self.oddity, self._ids = rng, oddity, itertools.count()

    def odd(self, times=1):
        return self.rng.random() < self.oddity * times

    def text(self):
        count = self.rng.randint(1, 4)
        return " ".join(self.rng.choice(_ODD_TEXTS if self.odd() else _WORDS) for _ in range(count))

    def instructions(self):
        return self.rng.choice(["", self.text(), f"\n {self.text()}\n"])

    def content(self):
        return [self.text(), *[Image(picture(), "image/png")] * self.odd()]

    def answer(self, model):
        rng = self.rng
        if self.odd(2):
            status = rng.choice([301, 400, 401, 404, 413, 429, 500, 529])
            return Status(status, rng.choice(["No.", "prompt is too long"]), rng.choice([None, 2]))
        thoughts = self.odd() if "gpt-4.1" in model else rng.choice([0, 1, 1, 1, 2])
        parts = [Think(self.text() if rng.random() < 0.8 else "") for _ in range(thoughts)]
        parts += [self.text() for _ in range(rng.choice([0, 1, 1, 2]))]
        parts += [self._call() for _ in range(rng.choice([0, 1, 1, 3]))]
        if self.odd(4):
            rng.shuffle(parts)
        end = rng.choice(["length", "refusal", "full"]) if self.odd(2) else "done"
        return self.stream(model, parts, end)

    def stream(self, model, parts, end="done", field=None):
        """A `field`, which is a name and a value, goes into each object that could have it."""
        rng, wire = self.rng, WIRES[model.partition(":")[0]]
        reply = Stream(parts, end, rng.choice([100, 300_000]), rng.randint(1, 50))
        written = wire.write(reply, model.partition(":")[2], self._new_id, Provider.sign)
        events = json.loads(json.dumps([*written[0], *written[1]]))
        events = [each for event in events for each in self._in_full(event)]
        for each in list(_objects_in(events, but=_CLOSED)) if field else ():
            each[field[0]] = deepcopy(field[1])
        while self.odd(6) and events:
            self._damage(events, wire)
        return Events(self._packets(events), "drop" if self.odd() else "done")

    def _new_id(self, prefix):
        return f"{prefix}_{next(self._ids)}"

    def _call(self):
        arguments = self.rng.choice(_ODD_ARGUMENTS) if self.odd(2) else {"city": self.text()}
        return Call("get_weather", arguments, self.rng.choice(_ODD_IDS) if self.odd() else None)

    def _in_full(self, event):
        """With what real servers send, and the scripted one leaves out."""
        rng, about = self.rng, {"item_id": "", "output_index": 0, "sequence_number": 0}
        cached, written = rng.choice([0, 30]), rng.choice([0, 20])
        match event:
            case {"type": "message_start", "message": {"usage": usage}}:
                usage |= {"cache_read_input_tokens": cached, "cache_creation_input_tokens": written}
                usage["cache_creation"] = {"ephemeral_1h_input_tokens": rng.choice([0, written])}
                usage |= {"service_tier": "standard", "inference_geo": "global"}
                return [event, {"type": "ping"}]
            case {"type": "message_delta", "usage": usage}:
                usage["output_tokens_details"] = rng.choice([None, {"thinking_tokens": 1}])
                only = {"type": "message", "input_tokens": 9, "cache_read_input_tokens": cached}
                only |= {"cache_creation_input_tokens": written, **usage}
                usage["iterations"] = rng.choice([None, [only]])
                usage |= rng.choice([{}, {"cache_creation_input_tokens": written}])
            case {"content_block": {"type": "tool_use"} as block}:
                block["caller"] = {"type": "direct"}
                if rng.random() < 0.2:  # as llama.cpp does
                    del block["input"]
            case {"usage": {"prompt_tokens": _} as usage}:
                usage["prompt_tokens_details"] = {"cached_tokens": cached, "audio_tokens": None}
                usage["completion_tokens_details"] = rng.choice([None, {"reasoning_tokens": 1}])
            case {"type": "response.created"}:
                begun = {**deepcopy(event), "type": "response.in_progress"}
                return [event, begun, {"type": "keepalive", "sequence_number": 2}]
            case {"type": "response.completed", "response": {"usage": usage} as response}:
                usage["input_tokens_details"] = {"cached_tokens": cached}
                usage["input_tokens_details"]["cache_write_tokens"] = written
                response["service_tier"] = rng.choice(["default", "priority"])
            case {"type": "response.output_item.added", "item": {"type": "message"} as item}:
                item["phase"] = rng.choice([None, "commentary", "final_answer"])
            case {"type": "response.output_item.done", "item": item}:
                about["item_id"] = item["id"]
                return [*({**each, **about} for each in self._ends_of(item)), event]
        return [event]

    def _ends_of(self, item):
        if item["type"] == "function_call":
            yield {"type": "response.function_call_arguments.done", "arguments": item["arguments"]}
        elif item["type"] == "message":
            [part], at = item["content"], {"content_index": 0}
            yield {"type": "response.output_text.done", "text": part["text"], "logprobs": [], **at}
            yield {"type": "response.content_part.done", "part": part, **at}
        elif item["summary"] and self.rng.random() < 0.5:
            second = {"delta": self.text(), "summary_index": 1}
            yield {"type": "response.reasoning_summary_text.delta", **second}

    def _damage(self, events, wire):
        rng = self.rng
        at, objects = rng.randrange(len(events)), list(_objects_in(events))
        target = rng.choice(objects or [{}])
        key = rng.choice([*target, "type"])
        match rng.randrange(10):
            case 0:
                del events[at]
            case 1:
                events.insert(rng.randrange(len(events)), deepcopy(events[at]))
            case 2:
                del events[at:]
            case 3:
                events.insert(at, deepcopy(wire.BROKEN))
            case 4:
                target.pop(key, None)
            case 5 | 6:
                target[key] = deepcopy(rng.choice(_ODD_VALUES))
            case _:
                name, value = rng.choice(_MORE_FIELDS)
                for each in [target] if rng.random() < 0.5 else objects:
                    each[name] = deepcopy(value)

    def _packets(self, events):
        """The stream's bytes, cut anywhere."""
        rng, frames = self.rng, [frame_of(event) for event in events]
        if self.odd(2):
            noise = [b": waiting\n\n", b"\n", b"data: {\n\n", b"data: \xff\n\n", b"retry: 5\n"]
            frames.insert(rng.randint(0, len(frames)), rng.choice(noise))
        whole = b"".join(frames)
        if self.odd():
            whole = rng.choice([whole.replace(b"\n", b"\r\n"), whole[:-1], whole[:-30]])
        cuts = sorted({0, len(whole), *(rng.randint(0, len(whole)) for _ in range(4))})
        return [whole[start:end] for start, end in itertools.pairwise(cuts)]


def _objects_in(value, but=()):
    if isinstance(value, dict):
        yield value
        value = [inner for key, inner in value.items() if key not in but]
    for inner in value if isinstance(value, list) else ():
        yield from _objects_in(inner, but)
