"""What every kind of tool has in common."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from pydantic import ValidationError

from retinue.core.commands import Plan
from retinue.core.content import Content, ToolCall
from retinue.core.facts import Thread
from retinue.core.step import ToolSpec
from retinue.core.transcript import Transcript
from retinue.definitions.tools import ToolContext
from retinue.store.store import Store


class ToolError(Exception):
    """Its message, as it stands, becomes the call's error result."""


@dataclass(frozen=True)
class Site:
    """Where a call is made."""

    context: ToolContext
    transcript: Transcript
    store: Store
    new_thread: Callable[[str], Thread]


class Offer(Protocol):
    """A tool on offer to a model."""

    @property
    def spec(self) -> ToolSpec: ...

    async def plan(self, call: ToolCall, site: Site) -> Plan:
        """Say what is to become of a call, with no effect: the reply is not yet committed."""


@runtime_checkable
class Runnable(Offer, Protocol):
    """An offer whose calls the engine runs."""

    @property
    def timeout(self) -> float | None: ...

    async def run(self, call: ToolCall, site: Site) -> Content: ...


def explain_invalid(error: ValidationError) -> str:
    """What is wrong with some arguments, for the model that wrote them."""

    def line(problem: Any) -> str:
        return f"{'.'.join(map(str, problem['loc'])) or 'arguments'}: {problem['msg']}"

    problems = "; ".join(map(line, error.errors(include_input=False)[:10]))
    return f"Invalid arguments. {problems}. Correct them and call again."
