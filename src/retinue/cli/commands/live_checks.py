"""`retinue check --live`: what a model can do, found by asking it. Four requests at most."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from io import BytesIO
from typing import Any, cast

from msgspec.structs import replace

from retinue.cli.setup.loading import Loaded
from retinue.cli.setup.readiness import Finding, members_of
from retinue.cli.ui.text import one_line
from retinue.core.content import Image, Message, Text, ToolCall, ToolResult, text_of
from retinue.core.step import REJECTED, Fault, Host, Reply, ToolSpec
from retinue.core.usage import Usage
from retinue.definitions.team_spec import Member
from retinue.runtimes.model import ModelRuntime

PATIENCE = 120  # seconds for one request, in which a local server may have to load the model

_WEATHER = ToolSpec(
    "get_weather",
    "Get the current weather in a city.",
    {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
)
_COLOURS = ("yellow", "green")  # Not the two that a model which sees nothing would guess.


async def probe_models(loaded: Loaded) -> list[Finding]:
    """Each model once for each of its settings. Only a lack that the team would feel is a fault."""
    users: dict[tuple[str | int, str], list[Member]] = {}
    for member in members_of(loaded):
        if member.expert.runtime is None and (model := member.expert.model or loaded.model):
            settings = repr(dict(member.expert.model_settings or {}))
            key = model if isinstance(model, str) else id(model), settings
            users.setdefault(key, []).append(member)
    findings = []
    for group in users.values():
        expert = group[0].expert
        needs_tools = any(s.expert.tools or s.expert.skills or s.role.spawn for s in group)
        needs_usage = loaded.session_options.get("budget") is not None
        runtime = ModelRuntime(expert.model or loaded.model or "", expert.model_settings)
        async with aclosing(runtime):
            if await runtime.check() is None:  # Otherwise it has been reported.
                async for finding in _probe(runtime, needs_tools, needs_usage):
                    findings.append(Finding(finding.ok, f"{runtime.name} {finding.text}"))
    return findings


@dataclass
class _Exchange:
    """A conversation outside any session: both its transcript and its host."""

    runtime: ModelRuntime
    tools: Sequence[ToolSpec] = ()
    instructions: str = "Be brief."
    note: str = ""
    output_schema: Mapping[str, Any] | None = None
    messages: list[Message] = field(default_factory=list)
    memo: object = None
    fragments: int = 0

    def show(self, channel: str, text: str) -> None:
        self.fragments += 1

    def progress(self, usage: Usage | None = None) -> None:
        pass

    async def ask(self, *messages: Message) -> Reply | Fault:
        self.messages += messages
        try:
            async with asyncio.timeout(PATIENCE):
                # A model's step never asks its host for a workplace, or to open it.
                return await self.runtime.step(self, cast(Host, self))
        except TimeoutError:
            return Fault("model_stalled", f"There was no whole reply in {PATIENCE} s.")


async def _probe(
    runtime: ModelRuntime, needs_tools: bool, needs_usage: bool
) -> AsyncIterator[Finding]:
    exchange = _Exchange(runtime)
    reply = await exchange.ask(Message("user", (Text("Count from 1 to 20."),)))
    if isinstance(reply, Fault):
        yield Finding(False, f"does not answer. {reply.message}")
        return
    yield Finding(True, "answers.")
    if exchange.fragments > 1:
        yield Finding(True, "streams.")
    else:
        yield Finding(None, "does not stream: its reply came in one piece.")
    if reply.usage.input_tokens and reply.usage.output_tokens:
        yield Finding(True, "reports usage.")
    else:
        yield Finding(
            False if needs_usage else None, "does not report usage, so no budget can hold."
        )
    if problem := await _why_no_tools(runtime):
        yield Finding(False if needs_tools else None, problem)
    else:
        yield Finding(True, "calls tools, and reads their results.")
    problem = await _why_no_images(runtime)
    yield Finding(None, problem) if problem else Finding(True, "takes images.")


async def _why_no_tools(runtime: ModelRuntime) -> str | None:
    exchange = _Exchange(runtime, [_WEATHER])
    reply = await exchange.ask(Message("user", (Text("What is the weather in Paris?"),)))
    if isinstance(reply, Fault):
        return _failed("tools", reply)
    parts = tuple(
        replace(part, id=f"probe.{n}") if isinstance(part, ToolCall) else part
        for n, part in enumerate(reply.parts)
    )
    if not (calls := [part for part in parts if isinstance(part, ToolCall)]):
        return f"did not call the tool that it was offered. {_said(reply)}"
    if calls[0].name != _WEATHER.name or "city" not in calls[0].arguments:
        return f"called a tool wrongly: {one_line(calls[0].name + calls[0].arguments_json, 200)}"
    weather = (Text("It is 17 degrees in Paris."),)
    results = [Message("tool", (ToolResult(call.id, call.name, weather),)) for call in calls]
    reply = await exchange.ask(Message("assistant", parts, reply.opaque), *results)
    if isinstance(reply, Fault):
        return _failed("a tool's result", reply)
    if "17" not in text_of(reply.parts):
        return f"called a tool, but did not use its result. {_said(reply)}"
    return None


async def _why_no_images(runtime: ModelRuntime) -> str | None:
    """Some servers drop an image without a word, so the model must say what it shows."""
    question = Text("Name the two colours in this image, in English.")
    reply = await _Exchange(runtime).ask(Message("user", (_two_colours(), question)))
    if isinstance(reply, Fault):
        return _failed("images", reply)
    if not all(colour in text_of(reply.parts).lower() for colour in _COLOURS):
        return f"did not see that an image was {' and '.join(_COLOURS)}. {_said(reply)}"
    return None


def _two_colours() -> Image:
    from PIL import Image as Pillow

    image = Pillow.new("RGB", (256, 256), _COLOURS[0])
    image.paste(_COLOURS[1], (128, 0, 256, 256))
    image.save(out := BytesIO(), "PNG")
    return Image(out.getvalue(), "image/png")


def _failed(what: str, fault: Fault) -> str:
    """A rate limit or an outage says nothing about what a model can do."""
    verdict = "does not take" if fault.code == REJECTED else "could not be tried with"
    return f"{verdict} {what}. {fault.message}"


def _said(reply: Reply) -> str:
    text = text_of(reply.parts).strip()
    return f"It said: {one_line(text, 200)}" if text else "It said nothing."
