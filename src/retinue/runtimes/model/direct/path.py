"""Which requests take the direct path, and what becomes of them."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import reduce
from importlib import import_module
from types import FunctionType, MethodType
from typing import Any, Self

import httpx2
from opentelemetry import trace
from pydantic_ai import messages as ai
from pydantic_ai.models import Model, ModelRequestParameters, check_allow_model_requests
from pydantic_ai.settings import ModelSettings

from retinue.core.step import Host
from retinue.runtimes.model.chunks import Chunks
from retinue.runtimes.model.direct.encoded import EncodedHistory
from retinue.runtimes.model.direct.exchange import Exchange, Shown
from retinue.runtimes.model.direct.format import Format, Show, Unusual
from retinue.runtimes.model.direct.interception import answering, make_interceptable
from retinue.runtimes.model.direct.pools import Pools
from retinue.runtimes.model.direct.template import Template, template_for
from retinue.runtimes.model.faults import note_answer
from retinue.runtimes.model.meter import Meter

_FORMATS = {
    ("anthropic", "AnthropicModel"): "anthropic",
    ("openai", "OpenAIResponsesModel"): "responses",
    ("openai", "OpenAIChatModel"): "chat",
}

ORDINARY_SETTINGS = frozenset(
    {
        *("max_tokens", "temperature", "top_p", "top_k", "seed", "stop_sequences", "logit_bias"),
        *("presence_penalty", "frequency_penalty", "parallel_tool_calls", "thinking", "cache"),
        *("timeout", "extra_headers", "extra_body", "anthropic_thinking", "anthropic_effort"),
        *("openai_reasoning_effort", "openai_reasoning_summary", "openai_text_verbosity"),
    }
)
"""They change neither how a message is written nor how a reply is read."""

_UNUSUAL_TRAITS = (
    "ignore_streamed_leading_whitespace",
    "openai_chat_completion_tokens_omit_reasoning",
    "openai_chat_thinking_field",
    "tool_call_ids_are_response_scoped",
)
_LIBRARIES = ("anthropic", "openai", "pydantic_ai", "contextlib")
_NO_TRACING = trace.ProxyTracerProvider, trace.NoOpTracerProvider

TEMPLATES_KEPT = 16  # Each run may bring an output schema of its own.

Answer = tuple[ai.ModelResponse, Chunks | None]

Templates = dict[tuple[bool, str], Template | None]
"""For one set of tools and settings: by whether there are instructions, and by output schema."""


class DirectPath:
    """For a model that Retinue made, whose client is therefore nobody else's."""

    def __init__(self, model: Model, sdk: Any, http: httpx2.AsyncClient, format: Format) -> None:
        self._format, self._pools = format, Pools(http)
        self._model, self._address, self._cookies = model, model.base_url, http.cookies
        self._log = logging.getLogger(model.system)
        self._sdk_traces = getattr(sdk, "open_telemetry", {}).get("traces", {}).get("enabled")
        resource = reduce(getattr, format.resource.split("."), sdk)
        self._skipped = (model, "request_stream"), (resource, "create"), (sdk, "request")
        make_interceptable(http)

    @classmethod
    def to(cls, model: Model, sdk: Any, http: httpx2.AsyncClient | None) -> Self | None:
        # Through a gateway, `system` is the format's, and the prices may be another provider's.
        provider = model.provider.model_id_namespace if model.provider else ""
        name = _FORMATS.get((provider, type(model).__name__))
        opening_tag = model.profile.get("thinking_tags", "<")[0]
        unusual = any(map(model.profile.get, _UNUSUAL_TRAITS)) or not opening_tag.startswith("<")
        if name is None or http is None or unusual:
            return None
        return cls(model, sdk, http, import_module(f"{__package__}.{name}").FORMAT)

    def new_history(self) -> EncodedHistory:
        return EncodedHistory(self._format.writer(self._model))

    async def request(
        self,
        history: EncodedHistory,
        messages: Sequence[ai.ModelMessage],
        settings: ModelSettings,
        parameters: ModelRequestParameters,
        templates: Templates,
    ) -> httpx2.Request | None:
        """None if pydantic-ai is to send it."""
        if parameters.native_tools or settings.keys() - ORDINARY_SETTINGS or self._is_observed():
            return None
        check_allow_model_requests()
        instructions = "".join(part.content for part in parameters.instruction_parts or ())
        key = bool(instructions), repr(parameters.output_object)
        if key not in templates:
            made = await template_for(self._model, self._format, settings, parameters)
            if len(templates) == TEMPLATES_KEPT:
                del templates[next(iter(templates))]
            templates[key] = made
        if (template := templates[key]) is None:
            return None
        try:
            body = template.body(instructions, history.of(messages))
        except (Unusual, UnicodeEncodeError):
            return None
        return httpx2.Request(
            "POST",
            template.url,
            headers=template.headers,
            cookies=self._cookies or None,
            content=body,
            extensions=template.extensions,
        )

    async def send(
        self,
        request: httpx2.Request,
        host: Host,
        meter: Meter,
        otherwise: Callable[[Show], Awaitable[Answer]],
    ) -> Answer:
        """At anything unusual, pydantic-ai is asked `otherwise`, and given the same response."""
        shown = Shown(host.show)
        reader = self._format.reader(self._model, shown.first)
        meter.watch(reader)
        await self._pools.close_idle()
        with self._pools.client() as http:
            exchange = Exchange(http, request, lambda: host.progress(meter.news()))
            try:
                with suppress(Unusual):
                    return await exchange.read(reader), reader.chunks
                meter.reset()
                with answering(exchange.again):
                    return await otherwise(shown.again)
            finally:
                if exchange.answered:
                    note_answer(self._address)
                await exchange.aclose()

    async def aclose(self) -> None:
        await self._pools.aclose()

    def _is_observed(self) -> bool:
        """Whether somebody would miss the calls that the direct path skips."""
        return (
            self._log.isEnabledFor(logging.DEBUG)
            or (self._sdk_traces and _is_tracing())
            or any(_is_patched(getattr(owner, name)) for owner, name in self._skipped)
        )


def _is_tracing() -> bool:
    """Whether a new span would be recorded, or would at least be named in a request's headers."""
    return (
        not isinstance(trace.get_tracer_provider(), _NO_TRACING)
        or trace.get_current_span().get_span_context().is_valid
    )


def _is_patched(method: object) -> bool:
    """As instrumentation does it: with a wrapper of its own, whose name may be the original's."""
    function = getattr(method, "__func__", None) if type(method) is MethodType else None
    while type(function) is FunctionType:
        if function.__globals__["__name__"].partition(".")[0] not in _LIBRARIES:
            break
        if (function := getattr(function, "__wrapped__", None)) is None:
            return False
    return True
