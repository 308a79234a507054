"""What may be assumed of a model's server. Many speak OpenAI's formats, and few are OpenAI."""

import sys
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from copy import copy
from typing import Any, cast
from urllib.parse import urlsplit

import httpx2
from pydantic_ai.models import Model, StreamedResponse
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.native_tools import WebSearchTool
from pydantic_ai.profiles import ModelProfile

from retinue.runtimes.model.chunks import Chunks

_VENDORS = (".api.openai.com", ".openai.azure.com", ".api.anthropic.com")

_COMPATIBLE = {
    # Chat templates such as Qwen's take one system message, in first place.
    "supports_inline_system_prompts": False,
    "openai_chat_supports_multiple_system_messages": False,
    # A server that reports usage more than once gives the total so far.
    "openai_chat_streaming_repeats_usage_totals": True,
}


def at_vendor(model: Model) -> bool:
    """Whether OpenAI or Anthropic serves it."""
    return f".{urlsplit(model.base_url or '').hostname}".endswith(_VENDORS)


def http_client_of(sdk: object) -> httpx2.AsyncClient | None:
    http = getattr(sdk, "_client", None)  # No SDK has a public name for it.
    return http if isinstance(http, httpx2.AsyncClient) else None


def speaks_openai(model: Model) -> bool:
    """Found without importing that SDK for a model that has no use for it."""
    formats = sys.modules.get("pydantic_ai.models.openai")
    classes = (getattr(formats, name, ()) for name in ("OpenAIChatModel", "OpenAIResponsesModel"))
    return isinstance(model, tuple(classes))


def adapted(model: Model) -> Model:
    """The model, or a copy that asks no more of its server than any compatible one gives."""
    if not any(speaks_openai(each) for each in served(model)):
        return model
    if isinstance(model, FallbackModel):
        model = copy(model)
        model.models = [_MendedEarly(adapted(each)) for each in model.models]
    elif isinstance(model, WrapperModel):
        model = copy(model)
        model.wrapped = adapted(model.wrapped)
    elif not at_vendor(model):
        model = copy(model)
        model.profile = cast(ModelProfile, {**model.profile, **_COMPATIBLE})
    return model


class _MendedEarly(WrapperModel):
    """A `FallbackModel` begins to read a stream before it hands that over."""

    @asynccontextmanager
    async def request_stream(self, *args: Any, **kwargs: Any) -> AsyncGenerator[StreamedResponse]:
        async with self.wrapped.request_stream(*args, **kwargs) as stream:
            Chunks.of(stream)
            yield stream


def served(model: Model) -> list[Model]:
    """The models that make this one's requests: itself, or those that it wraps or falls back to."""
    if isinstance(model, FallbackModel):
        return [inner for each in model.models for inner in served(each)]
    return served(model.wrapped) if isinstance(model, WrapperModel) else [model]


def searches(model: Model) -> bool:
    """A server that only speaks OpenAI's or Anthropic's format has none of their tools."""
    borrowed = model.system in ("openai", "anthropic") and not at_vendor(model)
    offered = WebSearchTool in model.profile.get("supported_native_tools", ())
    return bool(model.provider) and offered and not borrowed
