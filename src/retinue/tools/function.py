"""A Python function as a tool."""

import inspect
from collections.abc import Collection
from functools import partial
from types import SimpleNamespace
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from pydantic import ValidationError

from retinue.catalog.redaction import mask_passwords
from retinue.collector import collector_paused
from retinue.core.commands import Execute, OpenTicket, Plan
from retinue.core.content import Content, ToolCall
from retinue.core.errors import DefinitionError, InvalidInput
from retinue.core.step import ToolSpec
from retinue.definitions.returns import as_content
from retinue.definitions.tools import Tool, ToolContext
from retinue.tools.approval import as_approved
from retinue.tools.arguments import with_arguments
from retinue.tools.bound import RunContext, ToolError, explain_invalid
from retinue.tools.shown import shown
from retinue.tools.user_code import call_user, describe


class FunctionTool:
    def __init__(self, declared: Tool[..., Any]) -> None:
        with collector_paused():
            import pydantic_ai  # It takes a second, so not until there is a tool to describe.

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
        self._schema = schema
        description = declared.description or schema.description or ""
        self.spec = ToolSpec(declared.name, description, schema.json_schema)

    async def plan(self, call: ToolCall, context: RunContext) -> Plan:
        declared, arguments = self._declared, self._validate(call)
        if not declared.approval:
            return Execute(declared.idempotent)
        showing = self._show(arguments, call)  # Before the rule, which could change them.
        if declared.approval is True or await call_user(
            declared.approval, context.public, arguments
        ):
            return OpenTicket("approval", declared.idempotent, declared.approval_timeout, showing)
        return Execute(declared.idempotent)

    def shown(self, call: ToolCall) -> dict[str, Any]:
        return self._show(self._validate(call), call)

    async def run(self, call: ToolCall, context: RunContext) -> Content:
        # A lone model that is strict would refuse the JSON form of its own defaults.
        validate = partial(self._validate, strict=None if context.approved is None else False)
        arguments = as_approved(self._unwrapped(call), context, validate, self._show)
        first = [context.public] if self._takes_context else []
        first += [arguments.pop(name) for name in self._schema.positional_fields]
        value = await call_user(self._declared.function, *first, **arguments)
        try:
            return as_content(value)
        except InvalidInput as error:
            raise ToolError(f"The tool ran, but its result was lost. {error}") from error

    def _validate(self, call: ToolCall, strict: bool | None = None) -> dict[str, Any]:
        written = call.arguments_json.strip() or "{}"
        try:
            arguments = self._schema.validator.validate_json(written, strict=strict)
        except ValidationError as error:
            raise ToolError(mask_passwords(explain_invalid(error))) from None
        fixed = _fixed_names(self._declared.function)  # `**kwargs` would let them through.
        return {name: value for name, value in arguments.items() if name not in fixed}

    def _show(self, arguments: dict[str, Any], call: ToolCall) -> dict[str, Any]:
        """In the shape of the schema, where the fields of a lone model stand for it."""
        written = self._unwrapped(call).arguments
        if lone := self._schema.single_arg_name:
            return dict(shown(arguments[lone], written))
        aliases = {name: alias for alias, name in self._schema.parameter_names.items()}
        return dict(shown({aliases.get(k, k): v for k, v in arguments.items()}, written))

    def _unwrapped(self, call: ToolCall) -> ToolCall:
        """The validator also takes a lone model under its parameter's name."""
        lone = self._schema.single_arg_name
        if lone and lone not in self.spec.parameters.get("properties", ()):
            written = call.arguments
            if list(written) == [lone] and isinstance(written[lone], dict):
                return with_arguments(call, written[lone])
        return call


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
    names = getattr(source, "__globals__", None) or vars(inspect.getmodule(source) or inspect)
    takes_context = bool(parameters) and is_context(parameters[0].annotation, names)
    parameters = parameters[takes_context:]
    if late := [p.name for p in parameters if is_context(p.annotation, names)]:
        raise TypeError(f"a ToolContext must be the first parameter; move {late[0]} there")
    facade.__annotations__ = {p.name: p.annotation for p in parameters if p.annotation != p.empty}
    hints = get_type_hints(facade, names, include_extras=True)
    typed = [p.replace(annotation=hints.get(p.name, p.empty)) for p in parameters]
    facade.__name__ = declared.name
    facade.__doc__ = inspect.getdoc(source)
    facade.__annotations__ = {p.name: p.annotation for p in typed if p.name in hints}
    facade.__dict__["__signature__"] = inspect.Signature(typed)
    return takes_context, facade


def is_context(annotation: object, names: dict[str, Any]) -> bool:
    """The model never sees it, so what it names may be imported only for a type checker."""
    if isinstance(annotation, str):
        head = annotation.strip("'\" ").partition("[")[0]
        try:
            annotation = get_type_hints(SimpleNamespace(__annotations__={"": head}), names)[""]
        except (NameError, AttributeError, SyntaxError, TypeError):
            return head.rpartition(".")[2] == ToolContext.__name__
    if get_origin(annotation) is Annotated:
        annotation = get_args(annotation)[0]
    return (get_origin(annotation) or annotation) is ToolContext
