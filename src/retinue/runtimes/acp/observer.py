"""Our side of the conversation: what a harness says and does becomes facts, in its order."""

import asyncio
import re
from collections.abc import Callable
from decimal import Decimal
from itertools import groupby
from math import isfinite
from typing import Any, Literal

import anyio
from acp import schema as s

from retinue.core.content import Text, Thinking, ToolCall, ToolResult, storable
from retinue.core.step import Host, OpenStep
from retinue.runtimes.acp.calls import ObservedCall, Report, name_of, text_in
from retinue.runtimes.acp.process import GRACE
from retinue.runtimes.acp.tool_server import SERVER_NAME

Channel = Literal["message", "thought"]


class Observer:
    """The SDK starts a task for each message, in order, and the lock keeps them in that order."""

    def __init__(self, host: Host, redact: Callable[[str], str]) -> None:
        self.cost: Decimal | None = None
        self._host = host
        self._redact = redact
        self._step: OpenStep | None = None
        self._opaque = ""
        self._draft: list[tuple[Channel, str]] = []
        self._calls: dict[str, ObservedCall] = {}
        self._order = asyncio.Lock()
        self._questions: set[anyio.CancelScope] = set()
        # How harnesses report a call to one of our tools, which is recorded when it reaches us.
        names = "|".join(re.escape(tool.name) for tool in host.tools)
        self._ours = re.compile(f"(mcp_+)?{SERVER_NAME}_+({names})")

    def listen(self, step: OpenStep, opaque: str) -> None:
        """Whatever came before this, such as the history that a load replays, was ignored."""
        self._step, self._opaque = step, opaque

    def withdraw(self) -> None:
        """The protocol requires that a cancelled prompt's open requests be answered as such."""
        self._step = None
        for question in self._questions:
            question.cancel()

    def take_draft(self) -> list[Text | Thinking]:
        draft, self._draft = self._draft, []
        return [
            (Text if channel == "message" else Thinking)(storable("".join(t for _, t in chunks)))
            for channel, chunks in groupby(draft, lambda chunk: chunk[0])
        ]

    async def session_update(self, session_id: str, update: object, **_: Any) -> None:
        self._host.progress()
        if (step := self._step) is None:
            return
        async with self._order:
            match update:
                case s.AgentMessageChunk():
                    self._write("message", text_in(update.content))
                case s.AgentThoughtChunk():
                    self._write("thought", text_in(update.content))
                case s.ToolCallStart() | s.ToolCallProgress():
                    await self._observe(step, update)
                case s.UsageUpdate(cost=s.Cost(currency="USD", amount=sum)) if isfinite(sum):
                    self.cost = Decimal(str(round(max(sum, 0), 12)))

    async def request_permission(
        self, session_id: str, tool_call: Report, options: list[s.PermissionOption], **_: Any
    ) -> s.RequestPermissionResponse:
        """A standing permission is never given: it would cover calls that nobody was shown."""
        wanted = None
        if self._step is not None:
            with anyio.CancelScope() as question:
                self._questions.add(question)
                wanted = "allow_once" if await self._ask(self._step, tool_call) else "reject_once"
            self._questions.remove(question)
        chosen = [option for option in options if option.kind == wanted]
        if not chosen:
            return s.RequestPermissionResponse(outcome=s.DeniedOutcome(outcome="cancelled"))
        outcome = s.AllowedOutcome(outcome="selected", option_id=chosen[0].option_id)
        return s.RequestPermissionResponse(outcome=outcome)

    async def call_ours(self, call: ToolCall) -> ToolResult:
        if (step := self._step) is None:
            return ToolResult("", call.name, (Text("No prompt is under way."),), "error")
        async with self._order:
            call_id = await self._say(step, call)
        try:
            return await step.result(call_id)
        except asyncio.CancelledError:  # The harness gave up, and must not count as told.
            with anyio.move_on_after(GRACE, shield=True):
                await step.abandon(call_id)
            raise

    def _write(self, channel: Channel, text: str) -> None:
        if text:
            self._draft.append((channel, text))
            self._host.show(channel, text)

    async def _say(self, step: OpenStep, call: ToolCall) -> str:
        return await step.call(self.take_draft(), call, self._opaque)

    def _track(self, report: Report) -> ObservedCall:
        call = self._calls.setdefault(report.tool_call_id, ObservedCall(name_of(report)))
        call.update(report)
        return call

    async def _observe(self, step: OpenStep, report: Report) -> None:
        call = self._track(report)
        if report.status in (None, "pending"):
            return  # Its arguments may be incomplete.
        if call.id is None and not self._ours.fullmatch(call.name):
            call.id = await self._say(step, call.as_call())
        if call.id is not None and report.status != "in_progress":
            output = self._redact(call.output())
            await step.finish(call.id, output, "ok" if report.status == "completed" else "error")

    async def _ask(self, step: OpenStep, request: Report) -> bool:
        """A call has one ticket at most, so a further request about it is a call of its own."""
        async with self._order:
            call = self._track(request)
            if again := call.asked:
                call = ObservedCall(call.name)
                call.update(request)
            call.asked = True
            call.id = call.id or await self._say(step, call.as_call())
            await step.ask(call.as_call())
        allowed = await step.allowed(call.id)
        if allowed and again:
            await step.finish(call.id, "Allowed.", "ok")
        return allowed
