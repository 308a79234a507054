"""`before_model` and `after_model`: a request before it is sent, and a reply before it is kept."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from dataclasses import replace as with_fields
from typing import Any

from msgspec.structs import replace

from retinue.core.commands import Rulings
from retinue.core.content import ReplyPart, Text, Thinking, ToolCall, storable, text_of
from retinue.core.errors import DefinitionError
from retinue.core.rules.hooks import veto
from retinue.core.step import ToolSpec
from retinue.definitions.expert import check_model
from retinue.definitions.hooks import Call, ModelReply, ModelRequest
from retinue.definitions.tools import ToolContext
from retinue.engine.hooks.chain import HookChain, Unusable, expect

ReplyParts = tuple[ReplyPart, ...]


async def before_model(
    hooks: HookChain, context: ToolContext, request: ModelRequest
) -> tuple[ModelRequest, Rulings]:
    names = frozenset(spec.name for spec in request.tools)
    return await hooks.ask("before_model", context, _Request(names), request)


async def after_model(
    hooks: HookChain, context: ToolContext, parts: ReplyParts
) -> tuple[ReplyParts, Rulings]:
    """Nothing is left of a reply that was stopped."""
    parts, rulings = await hooks.ask("after_model", context, _Reply(), parts)
    return () if veto(rulings) else parts, rulings


@dataclass(frozen=True)
class _Request:
    tool_names: frozenset[str]

    def show(self, value: ModelRequest) -> tuple[object, ...]:
        settings = _copied(value.model_settings)
        return (with_fields(value, tools=deepcopy(list(value.tools)), model_settings=settings),)

    def take(self, value: ModelRequest, returned: Any) -> ModelRequest:
        new = expect(ModelRequest, returned)
        if new.messages is not value.messages:
            raise Unusable("It changed the messages, which are for reading. Add a note instead.")
        if not isinstance(new.instructions, str) or not isinstance(new.note, str):
            raise Unusable("The instructions and the note must be text.")
        if not isinstance(new.model_settings, Mapping):
            raise Unusable("The model_settings must be a mapping.")
        if value.model is None and (new.model or new.model_settings != value.model_settings):
            raise Unusable("The expert has a runtime of its own, and so no model to choose or set.")
        try:
            check_model("The request", new.model)
        except DefinitionError as error:
            raise Unusable(str(error)) from None
        return with_fields(
            new,
            instructions=storable(new.instructions),
            note=storable(new.note),
            model=new.model or value.model,
            tools=self._tools(new.tools),
        )

    def _tools(self, tools: Sequence[ToolSpec]) -> list[ToolSpec]:
        listed = list(tools)
        if not all(isinstance(t, ToolSpec) and t.name in self.tool_names for t in listed):
            raise Unusable("It may only offer tools from request.tools. Give the expert the rest.")
        return list({spec.name: spec for spec in listed}.values())


class _Reply:
    def show(self, value: ReplyParts) -> tuple[object, ...]:
        return (_as_shown(value),)

    def take(self, value: ReplyParts, returned: Any) -> ReplyParts:
        new, old = expect(ModelReply, returned), _as_shown(value)
        if not isinstance(new.text, str):
            raise Unusable("The text of a reply must be text.")
        if list(new.calls) != old.calls:
            raise Unusable("It changed the reply's calls. Do that in before_tool.")
        if (new.text, new.thinking) == (old.text, old.thinking):
            return value
        # What a provider has attached to the calls may refer to the thinking, which goes too.
        calls = (replace(part, opaque=None) for part in value if isinstance(part, ToolCall))
        return (*([Text(storable(new.text))] if new.text else []), *calls)


def _copied(settings: Any) -> Any:
    """A setting may be an object that cannot be copied, such as a client."""
    if isinstance(settings, Mapping):
        return {name: _copied(value) for name, value in settings.items()}
    return [_copied(value) for value in settings] if isinstance(settings, list) else settings


def _as_shown(parts: ReplyParts) -> ModelReply:
    calls = (part for part in parts if isinstance(part, ToolCall))
    return ModelReply(
        text=text_of(parts),
        thinking="\n\n".join(part.text for part in parts if isinstance(part, Thinking)),
        calls=[Call(id=call.id, name=call.name, arguments=call.arguments) for call in calls],
    )
