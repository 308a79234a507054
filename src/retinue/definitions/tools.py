"""Declaring tools."""

import inspect
import re
from collections.abc import Awaitable, Callable, Mapping
from copy import copy
from dataclasses import dataclass, field
from functools import partial, update_wrapper
from types import MethodType
from typing import Any, Generic, ParamSpec, overload

from typing_extensions import TypeVar

from retinue.core.content import storable
from retinue.core.errors import DefinitionError

Deps = TypeVar("Deps", default=Any)
P = ParamSpec("P")
R = TypeVar("R")


@dataclass(frozen=True, kw_only=True)
class ToolContext(Generic[Deps]):
    """Where a tool is being called. Annotate a tool's first parameter with it to receive it.

    `call_id` is the same on every attempt, so it serves as an idempotency key. It is empty when
    the context is passed to an expert's `instructions`, or to a hook that is not about a call.
    `turn` is what was given to `prompt(context=...)`, in every run of that turn.
    """

    session_id: str
    thread_id: str
    run_id: str
    call_id: str
    metadata: Mapping[str, Any]
    deps: Deps
    turn: Mapping[str, Any] = field(default_factory=dict)
    turn_id: str = ""
    request_id: str = ""
    expert_id: str = ""
    _report: Callable[[str], None] | None = field(default=None, repr=False)

    def progress(self, text: str) -> None:
        """Tell whoever is watching how the call is going. Safe on any thread; never stored."""
        if self._report is not None:
            self._report(storable(str(text)))


Approval = bool | Callable[[ToolContext, dict[str, Any]], bool | Awaitable[bool]]

_POLICY = ("name", "description", "approval", "approval_timeout", "idempotent", "timeout")


class Tool(Generic[P, R]):
    """A function with its policy, as made by `@tool`. Calling it calls the function."""

    def __init__(
        self,
        function: Callable[P, R],
        *,
        name: str | None = None,
        description: str | None = None,
        approval: Approval = False,
        approval_timeout: float | None = None,
        idempotent: bool = False,
        timeout: float | None = None,
    ) -> None:
        if not callable(function) or inspect.isclass(function):
            raise DefinitionError(f"{function!r:.80} is not a tool. Pass a typed function.")
        if isinstance(function, Tool):
            function = function.function
        update_wrapper(self, function, updated=())
        self.function: Callable[P, R] = function
        self.name = check_tool_name(name or name_of_function(function))
        self.description = description
        self.approval = approval
        self.approval_timeout = approval_timeout
        self.idempotent = idempotent
        self.timeout = timeout
        if not isinstance(approval, bool) and not callable(approval):
            raise DefinitionError(f"Tool {self.name}: approval must be a bool or a function.")
        if not isinstance(idempotent, bool):
            raise DefinitionError(f"Tool {self.name}: idempotent must be True or False.")
        if description is not None:
            check_description(f"Tool {self.name}", description)
        for option, seconds in ("approval_timeout", approval_timeout), ("timeout", timeout):
            if seconds is not None and not (isinstance(seconds, int | float) and seconds > 0):
                raise DefinitionError(f"Tool {self.name}: {option} must be positive seconds.")

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> "Tool[..., R]":
        """On a method, the same policy around the bound method."""
        if instance is None or not inspect.isfunction(self.function):
            return self
        bound: Tool[..., R] = copy(self)
        bound.function = MethodType(self.function, instance)
        return bound

    def __repr__(self) -> str:
        return f"<tool {self.name}>"


@overload
def tool(function: Callable[P, R], /) -> Tool[P, R]: ...
@overload
def tool(
    *,
    name: str | None = None,
    description: str | None = None,
    approval: Approval = False,
    approval_timeout: float | None = None,
    idempotent: bool = False,
    timeout: float | None = None,
) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Callable[..., Any] | None = None, /, **policy: Any) -> Any:
    """Give a function a policy. A plain function in `tools=` has the defaults.

    A tool that is decorated, or given a policy again, keeps all that is not given anew.

    Args:
        name: What the model calls it; by default, the function's name.
        description: What the model reads; by default, the docstring.
        approval: Whether a person must approve each call, or a function of the `ToolContext` and
            the validated arguments that says so.
        approval_timeout: Seconds after which an unanswered approval is denied.
        idempotent: Whether a call that a crash cut short may be run again.
        timeout: Seconds after which a running call is given up.
    """
    if function is None:
        return lambda function: as_tool(function, **policy)
    return as_tool(function, **policy)


def as_tool(function: Callable[..., Any], /, **policy: Any) -> Tool[..., Any]:
    made = Tool(function, **_policy_of(function) | policy)
    if policy.get("approval_timeout") and "approval" not in policy and not made.approval:
        raise DefinitionError(
            f"Tool {made.name} has an approval_timeout, but would run unasked. Set approval too."
        )
    return made


def name_of_function(function: object) -> str:
    if isinstance(function, partial) and not hasattr(function, "__name__"):
        return name_of_function(function.func)
    return getattr(function, "__name__", repr(function))


def _policy_of(function: object) -> dict[str, Any]:
    """Looks through decorators and partials, so that none of them drops an approval."""
    if isinstance(function, Tool):
        return {key: getattr(function, key) for key in _POLICY}
    if isinstance(function, partial):
        return _policy_of(function.func)
    return _policy_of(function.__wrapped__) if hasattr(function, "__wrapped__") else {}


@dataclass(frozen=True)
class ExternalTool:
    """A tool with no body: a call opens a ticket for its result. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: Mapping[str, Any]

    def __post_init__(self) -> None:
        check_description(f"Tool {check_tool_name(self.name)}", self.description)
        if not isinstance(self.parameters, Mapping) or self.parameters.get("type") != "object":
            raise DefinitionError(
                f'Tool {self.name}: parameters must be a JSON Schema with "type": "object".'
            )


def check_tool_name(name: str) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise DefinitionError(
            f"{name!r} cannot name a tool: providers take 1 to 64 letters, digits, _ and -. "
            "Give it another with tool(name=...)."
        )
    return name


def check_description(owner: str, description: str) -> None:
    if not isinstance(description, str):
        raise DefinitionError(f"{owner}: description must be text, not {description!r:.80}.")
