"""A Python function as a tool."""

import inspect
from collections.abc import Collection
from functools import partial
from typing import Any, get_origin, get_type_hints

from pydantic import ValidationError

from retinue.core.commands import Ask, Execute, Plan
from retinue.core.content import Content, ToolCall
from retinue.core.errors import DefinitionError
from retinue.core.step import ToolSpec
from retinue.definitions.tools import Tool, ToolContext
from retinue.tools.offer import Site, ToolError, explain_invalid
from retinue.tools.returns import as_content
from retinue.tools.user_code import call_user, describe


class FunctionTool:
    def __init__(self, declared: Tool[..., Any]) -> None:
        import pydantic_ai  # It takes a second or more, so not until there is a tool to describe.

        self._declared = declared
        self.timeout = declared.timeout
        try:
            self._takes_context, facade = _facade(declared)
            schema = pydantic_ai.Tool(facade, takes_ctx=False).function_schema
        except Exception as error:
            raise DefinitionError(
                f"Tool {declared.name} has a signature that cannot be described to a model "
                f"({describe(error)}). Give each parameter a type that pydantic can validate."
            ) from error
        self._validator = schema.validator
        self._positional = schema.positional_fields
        description = declared.description or schema.description or ""
        self.spec = ToolSpec(declared.name, description, schema.json_schema)

    async def plan(self, call: ToolCall, site: Site) -> Plan:
        declared, arguments = self._declared, self._validate(call)
        needs_approval = declared.approval
        if callable(declared.approval):
            needs_approval = await call_user(declared.approval, site.context, arguments)
        if needs_approval:
            return Ask("approval", declared.idempotent, declared.approval_timeout)
        return Execute(declared.idempotent)

    async def run(self, call: ToolCall, site: Site) -> Content:
        arguments = self._validate(call)
        for name in _fixed_names(self._declared.function):
            arguments.pop(name, None)  # `**kwargs` would let it through.
        first = [site.context] if self._takes_context else []
        first += [arguments.pop(name) for name in self._positional]
        return as_content(await call_user(self._declared.function, *first, **arguments))

    def _validate(self, call: ToolCall) -> dict[str, Any]:
        try:
            return dict(self._validator.validate_json(call.arguments_json.strip() or "{}"))
        except ValidationError as error:
            raise ToolError(explain_invalid(error)) from None


def _fixed_names(function: object) -> Collection[str]:
    """What a `partial` has set by keyword is its author's choice, and not the model's."""
    return function.keywords if isinstance(function, partial) else ()


def _facade(declared: Tool[..., Any]) -> tuple[bool, Any]:
    """Whether the tool takes the context, and a function that looks like it, less that."""
    function = declared.function
    fixed = _fixed_names(function)
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name not in fixed]
    if any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters):
        raise TypeError("*args has no name for a model to use")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError("it yields; return the result, and report progress through ToolContext")

    def facade() -> None: ...

    source = inspect.unwrap(getattr(function, "func", function))
    facade.__annotations__ = {p.name: p.annotation for p in parameters if p.annotation != p.empty}
    hints = get_type_hints(facade, vars(inspect.getmodule(source) or inspect), include_extras=True)
    first = hints.get(parameters[0].name) if parameters else None
    takes_context = (get_origin(first) or first) is ToolContext
    shown = [p.replace(annotation=hints.get(p.name, p.empty)) for p in parameters[takes_context:]]
    if late := [p.name for p in shown if (get_origin(p.annotation) or p.annotation) is ToolContext]:
        raise TypeError(f"a ToolContext must be the first parameter; move {late[0]} there")
    facade.__name__ = declared.name
    facade.__doc__ = inspect.getdoc(source)
    facade.__annotations__ = {p.name: p.annotation for p in shown if p.name in hints}
    facade.__dict__["__signature__"] = inspect.Signature(shown)
    return takes_context, facade
