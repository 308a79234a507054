"""A flow's step as a tool: one function, with the arguments of one call."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import msgspec

from retinue.core.commands import Execute, OpenTicket, Plan
from retinue.core.content import Content, Text, ToolCall
from retinue.core.step import ToolSpec
from retinue.definitions.flows import Step, annotation_of
from retinue.definitions.tools import Approval, Tool, as_tool, name_of_function
from retinue.engine.flows import values
from retinue.engine.flows.values import Mistake
from retinue.tools.bound import RunContext, ToolError
from retinue.tools.function import is_context
from retinue.tools.user_code import call_user

T = TypeVar("T")

_ANYTHING = inspect.signature(lambda *args, **kwargs: None)


@dataclass(frozen=True)
class _Shape:
    signature: inspect.Signature  # less the context
    positional: tuple[str, ...] | None  # its parameters, if each takes one argument by position
    takes_context: bool
    returns: Any


class _Policy(NamedTuple):
    """A `Tool` less its function, which it must not keep alive."""

    approval: Approval
    approval_timeout: float | None
    idempotent: bool
    timeout: float | None


_Known = WeakKeyDictionary[Callable[..., Any], T]
_shapes: _Known[_Shape] = WeakKeyDictionary()
_policies: _Known[_Policy] = WeakKeyDictionary()


class StepTool:
    """Building one raises `ValueError`, `TypeError` or `NameError` for a mistake."""

    def __init__(self, key: str, step: Step) -> None:
        given, options = step.function, dict(step.options)
        self.key, self.retries = key, options.pop("retries", 0)
        policy: _Policy | Tool[..., Any]
        if options:
            policy = _policy_of(given, **options)
        else:
            policy = given if isinstance(given, Tool) else _once(_policies, _policy_of, given)
        self._policy, self.timeout = policy, policy.timeout
        if isinstance(given, Tool):
            self._function, self.name = given.function, given.name
        else:
            self._function, self.name = given, name_of_function(given)
        self.spec = ToolSpec(self.name, "", {})
        self._shape = shape = _once(_shapes, _shape_of, self._function)
        for name in step.options:
            if name in shape.signature.parameters:
                raise ValueError(f"{name}= is the step's own option. Pass yours with a partial.")
        if type(self.retries) is not int or self.retries < 0:
            raise ValueError(f"retries must be a whole number, not {self.retries!r:.80}.")
        if self.retries and not policy.idempotent:
            raise ValueError("retries= would repeat its effect. Declare it idempotent, if it is.")
        self._step, self._bound = step, _bind(shape, step)
        self.arguments_json = values.as_arguments(self._plain(self._bound))

    def read(self, text: str) -> Any:
        return values.load(text, self._shape.returns)

    def shown(self, call: ToolCall) -> dict[str, Any]:
        bound = self._bound_to(call)
        shown = self._plain(bound)
        for name, parameter in bound.signature.parameters.items():
            if name not in shown and parameter.default is not parameter.empty:
                with suppress(ValueError):
                    shown[name] = values.plain(parameter.default)
        return shown

    def unasked(self) -> Execute | None:
        """Its plan, if that is the same for any call."""
        return Execute(self._policy.idempotent) if self._policy.approval is False else None

    async def plan(self, call: ToolCall, context: RunContext) -> Plan:
        policy = self._policy
        asks = policy.approval
        if callable(asks):
            bound = self._bound_to(call)
            bound = bound.signature.bind(*bound.args, **bound.kwargs)  # a copy
            bound.apply_defaults()
            asks = await call_user(asks, context.public, dict(bound.arguments))
        if not asks:
            return Execute(policy.idempotent)
        return OpenTicket("approval", policy.idempotent, policy.approval_timeout, self.shown(call))

    async def run(self, call: ToolCall, context: RunContext) -> Content:
        bound = self._bound_to(call)
        if context.approved is not None and self.shown(call) != context.approved:
            raise values.changed(self.key, "would now run with other arguments than were approved")
        first = [context.public] if self._shape.takes_context else []
        given = self._step if bound is self._bound else bound
        # Copies, since a replay would not repeat a change that the function made to them.
        args, kwargs = map(deepcopy, given.args), deepcopy(given.kwargs) if given.kwargs else {}
        value = await call_user(self._function, *first, *args, **kwargs)
        try:
            text = values.dump(value)
            values.check_kept(value, text, self.read(text))
        except (ValueError, RecursionError) as error:
            raise Mistake(
                f"The step {self.key!r} ran, but its result is not JSON of its annotated type "
                f"({error}). Return data, such as a dict, a dataclass or a pydantic model."
            ) from None
        return (Text(text),)

    def _plain(self, bound: inspect.BoundArguments) -> dict[str, Any]:
        plain = {}
        for name, value in bound.arguments.items():
            try:
                plain[name] = values.plain(value)
            except ValueError as error:
                raise ValueError(
                    f"Its argument {name} is not JSON ({error}). Pass an id, or let the function "
                    "take a ToolContext and find it in `deps`."
                ) from None
        return plain

    def _bound_to(self, call: ToolCall) -> inspect.BoundArguments:
        """The flow's own objects, but for those that a hook, a person or the flow has changed."""
        now = self._plain(self._bound)
        if values.as_arguments(now) == call.arguments_json:
            return self._bound
        signature, wanted, own = self._shape.signature, call.arguments, self._bound.arguments
        bound = signature.bind_partial()
        if unknown := wanted.keys() - signature.parameters.keys():
            raise ToolError(f"{self.name} has no parameter {min(unknown)}.")
        for name, parameter in signature.parameters.items():
            if name in now and name in wanted and _same(now[name], wanted[name]):
                bound.arguments[name] = own[name]
            elif name in wanted:
                bound.arguments[name] = self._validated(parameter, wanted[name])
            elif parameter.default is parameter.empty and not _is_variadic(parameter):
                raise ToolError(f"{self.name} needs the argument {name}.")
        return bound

    def _validated(self, parameter: inspect.Parameter, value: object) -> Any:
        try:
            annotation = annotation_of(self._function, parameter.name, Any)
            if parameter.kind is parameter.VAR_POSITIONAL:
                annotation = tuple[annotation, ...]  # type: ignore[valid-type]
            elif parameter.kind is parameter.VAR_KEYWORD:
                annotation = dict[str, annotation]  # type: ignore[valid-type]
            return values.load(msgspec.json.encode(value).decode(), annotation)
        except (ValueError, NameError) as error:
            raise ToolError(f"Invalid arguments. {parameter.name}: {error}.") from None


def _same(one: object, other: object) -> bool:
    return type(one) is type(other) and one == other


def _is_variadic(parameter: inspect.Parameter) -> bool:
    return parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)


def _bind(shape: _Shape, step: Step) -> inspect.BoundArguments:
    """`Signature.bind` is slow, and most calls simply give each parameter in turn."""
    if shape.positional is None or step.kwargs or len(step.args) != len(shape.positional):
        return shape.signature.bind(*step.args, **step.kwargs)
    arguments: Any = dict(zip(shape.positional, step.args, strict=True))
    return inspect.BoundArguments(shape.signature, arguments)


def _once(known: _Known[T], find: Callable[[Any], T], function: Callable[..., Any]) -> T:
    try:
        return known[function]
    except (KeyError, TypeError):  # Not every callable can be referred to weakly.
        pass
    found = find(function)
    with suppress(TypeError):
        known[function] = found
    return found


def _policy_of(function: Callable[..., Any], /, **options: Any) -> _Policy:
    tool = as_tool(function, name="step", **options)
    return _Policy(tool.approval, tool.approval_timeout, tool.idempotent, tool.timeout)


def _shape_of(function: Callable[..., Any]) -> _Shape:
    try:
        signature = inspect.signature(function)
    except ValueError:  # Some that are written in C have none.
        signature = _ANYTHING
    parameters = list(signature.parameters.values())
    names = getattr(inspect.unwrap(getattr(function, "func", function)), "__globals__", {})
    takes_context = bool(parameters) and is_context(parameters[0].annotation, names)
    parameters = parameters[takes_context:]
    simple = all(each.kind <= each.POSITIONAL_OR_KEYWORD for each in parameters)
    return _Shape(
        signature.replace(parameters=parameters),
        tuple(each.name for each in parameters) if simple else None,
        takes_context,
        annotation_of(function, "return", Any),
    )
