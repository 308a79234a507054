"""What every kind of tool has in common."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol, TypeGuard

from msgspec import Struct, structs

from retinue.core.binding import Binding
from retinue.core.commands import Plan
from retinue.core.content import Content, Outcome, ToolCall
from retinue.core.facts import Brief, Observation, Thread
from retinue.core.step import ToolSpec
from retinue.core.transcript import Transcript
from retinue.definitions.tools import ToolContext
from retinue.store.store import Store

if TYPE_CHECKING:
    from pydantic import ValidationError


class ToolError(Exception):
    """Its message, as it stands, becomes the call's error result."""

    def __init__(self, message: str, outcome: Outcome = "error") -> None:
        super().__init__(message)
        self.outcome = outcome


class Site(Struct, frozen=True):
    """Where a call is made."""

    context: ToolContext
    tenant: str
    binding: Binding
    revision: int  # of the manifest
    brief: Brief
    transcript: Transcript
    store: Store
    new_thread: Callable[[str], Thread]
    record: Callable[[Observation], Awaitable[None]]
    driven: Callable[[], bool]  # whether this process holds the session just now
    approved: dict[str, Any] | None = None  # what the ticket of the call being run showed

    def of_call(self, call_id: str) -> "Site":
        return structs.replace(self, context=replace(self.context, call_id=call_id))


class Offer(Protocol):
    """A tool on offer to a model."""

    @property
    def spec(self) -> ToolSpec: ...

    async def plan(self, call: ToolCall, site: Site) -> Plan:
        """Say what is to become of a call, with no effect: the reply is not yet committed."""


class Runnable(Offer, Protocol):
    """An offer whose calls the engine runs."""

    @property
    def timeout(self) -> float | None: ...

    async def run(self, call: ToolCall, site: Site) -> Content: ...


def is_runnable(offer: Offer) -> TypeGuard[Runnable]:
    return hasattr(offer, "run")  # A runtime-checkable protocol takes a hundred times as long.


@dataclass(frozen=True)
class Equipment:
    """Tools, and what the model should be told along with them."""

    offers: Sequence[Offer] = ()
    instructions: str = ""


class Toolset(Protocol):
    """Tools that depend on the session, or on the moment."""

    async def equip(self, site: Site) -> Equipment:
        """Asked before every step and every call, so it should be quick when nothing changed."""


def explain_invalid(error: "ValidationError") -> str:
    """What is wrong with some arguments, for the model that wrote them."""
    return f"Invalid arguments. {problems_in(error, 'arguments')}. Correct them and call again."


def problems_in(error: "ValidationError", whole: str) -> str:
    def line(problem: Any) -> str:
        return f"{'.'.join(map(str, problem['loc'])) or whole}: {problem['msg']}"

    return "; ".join(map(line, error.errors(include_input=False)[:10]))
