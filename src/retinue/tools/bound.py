"""What every kind of tool has in common."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol, TypeGuard

from msgspec import Struct, structs

from retinue.core.commands import Plan
from retinue.core.content import CallOutcome, Content, ToolCall
from retinue.core.context.transcript import Transcript
from retinue.core.facts import Brief, Observation, Thread
from retinue.core.step import ToolSpec
from retinue.definitions.tools import ToolContext
from retinue.store.store import Store

if TYPE_CHECKING:
    from pydantic import ValidationError


class ToolError(Exception):
    """Its message, as it stands, becomes the call's error result."""

    def __init__(self, message: str, outcome: CallOutcome = "error") -> None:
        super().__init__(message)
        self.outcome = outcome


class RunContext(Struct, frozen=True):
    """What a step or a call may know of its run, and reach of its session."""

    public: ToolContext  # the part that users' code is given
    tenant: str
    revision: int  # of the manifest
    brief: Brief
    transcript: Transcript
    store: Store
    new_thread: Callable[[str], Thread]
    record: Callable[[Observation], Awaitable[None]]
    driven: Callable[[], bool]  # whether this process holds the session just now
    restored: Callable[[], AbstractAsyncContextManager[None]] = nullcontext  # its folder is current
    approved: dict[str, Any] | None = None  # what the ticket of the call being run showed

    @property
    def session_id(self) -> str:
        return self.public.session_id

    @property
    def call_id(self) -> str:
        """Empty in a step."""
        return self.public.call_id

    def of_call(self, call_id: str) -> "RunContext":
        return structs.replace(self, public=replace(self.public, call_id=call_id))


class BoundTool(Protocol):
    """A tool on offer to a model."""

    @property
    def spec(self) -> ToolSpec: ...

    async def plan(self, call: ToolCall, context: RunContext) -> Plan:
        """Say what is to become of a call, with no effect: the reply is not yet committed."""

    def shown(self, call: ToolCall) -> dict[str, Any]:
        """The arguments as they would run, for a hook or a ticket. May raise `ToolError`."""


class Runnable(BoundTool, Protocol):
    """A tool whose calls the engine runs."""

    @property
    def timeout(self) -> float | None: ...

    async def run(self, call: ToolCall, context: RunContext) -> Content: ...


def is_runnable(tool: BoundTool) -> TypeGuard[Runnable]:
    return hasattr(tool, "run")  # A runtime-checkable protocol takes a hundred times as long.


@dataclass(frozen=True)
class ToolGroup:
    """Tools, and what the model should be told along with them."""

    tools: Sequence[BoundTool] = ()
    instructions: str = ""


class Toolset(Protocol):
    """Tools that depend on the session, or on the moment."""

    async def tools_for(self, context: RunContext) -> ToolGroup:
        """Asked before every step and every call, so it should be quick when nothing changed."""


def explain_invalid(error: "ValidationError") -> str:
    """What is wrong with some arguments, for the model that wrote them."""
    return f"Invalid arguments. {problems_in(error, 'arguments')}. Correct them and call again."


def problems_in(error: "ValidationError", whole: str) -> str:
    def line(problem: Any) -> str:
        return f"{'.'.join(map(str, problem['loc'])) or whole}: {problem['msg']}"

    return "; ".join(map(line, error.errors(include_input=False)[:10]))
