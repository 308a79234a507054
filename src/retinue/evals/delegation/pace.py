"""A member that is slow beside any model, and yet keeps none waiting.

Only a run that is under way can be steered or interrupted. With a fixed delay, a score would
depend on the model's speed. So the slow member works until the coordinator waits for it.
"""

import asyncio
import json
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field

from retinue.core.content import ToolResult
from retinue.definitions.hooks import Call, Hook, ModelReply, ModelRequest
from retinue.definitions.tools import ToolContext, tool

_LONGEST = 540  # Seconds. A restart forgets who was waiting, and a wait times out at 600.


@dataclass
class _Turn:
    slow_runs: list[str] = field(default_factory=list)
    awaited: asyncio.Event = field(default_factory=asyncio.Event)

    def is_held_up_by(self, call: Call) -> bool:
        ids = call.arguments.get("invocationIds")
        if call.name != "wait_experts" or not isinstance(ids, list):
            return False
        slow = [id in self.slow_runs for id in ids]
        return any(slow) and (all(slow) or call.arguments.get("returnWhen") != "any")


class Pace(Hook):
    """The coordinator's hook, which changes nothing. `tool` is for the member named `slow`."""

    def __init__(self, slow: str) -> None:
        self._slow = slow
        self._turns = defaultdict[str, _Turn](_Turn)
        self.tool = tool(name="work", idempotent=True)(self._work)

    async def _work(self, context: ToolContext) -> str:
        """Do the work."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._turns[context.turn_id].awaited.wait(), _LONGEST)
        return "Done."

    async def before_model(self, context: ToolContext, request: ModelRequest) -> None:
        started = [
            json.loads(part.text)
            for message in request.messages
            for part in message.parts
            if isinstance(part, ToolResult) and not part.is_error
            if part.name in ("spawn_expert", "continue_expert")
        ]
        slow_runs = [run["invocationId"] for run in started if run["expertId"] == self._slow]
        self._turns[context.turn_id].slow_runs = slow_runs

    async def after_model(self, context: ToolContext, reply: ModelReply) -> None:
        turn = self._turns[context.turn_id]
        if not reply.calls or any(map(turn.is_held_up_by, reply.calls)):
            turn.awaited.set()
