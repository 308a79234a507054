"""One streamed request to a loaded model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, cast

from msgspec import structs
from pydantic_ai import messages as ai
from pydantic_ai.exceptions import ModelConnectionError, ModelContextWindowExceededError
from pydantic_ai.models import Model, ModelRequestParameters, infer_model
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings

from retinue.core.content import storable
from retinue.core.step import (
    NO_SEARCH,
    SEARCH_REMEDY,
    Fault,
    Host,
    Reply,
    ToolSpec,
    Traits,
    TranscriptView,
)
from retinue.runtimes.model import ollama
from retinue.runtimes.model.chunks import Chunks
from retinue.runtimes.model.direct.format import Show
from retinue.runtimes.model.direct.path import Answer, DirectPath, Templates
from retinue.runtimes.model.faults import classify, note_answer
from retinue.runtimes.model.heartbeat import listening
from retinue.runtimes.model.history import ProviderHistory
from retinue.runtimes.model.meter import Meter
from retinue.runtimes.model.preparation import Plainness
from retinue.runtimes.model.prices import Prices, has_price
from retinue.runtimes.model.replies import reply_from, with_thinking_apart
from retinue.runtimes.model.schemas import can_be_closed
from retinue.runtimes.model.servers import adapted, at_vendor, http_client_of, searches, served
from retinue.runtimes.model.tool_list import MOST_TOOLS, ToolList

MOST_PAUSES = 10


@dataclass(frozen=True)
class Offer:
    """What stays the same from one of an expert's requests to the next."""

    client: "Client"  # One that is loaded later may have another key, or another address.
    tools: ToolList
    settings: ModelSettings
    templates: Templates = field(default_factory=dict)


class Client:
    """A model, ready for requests. Building one imports its provider, so it blocks."""

    def __init__(self, model: str | Model) -> None:
        self._model = adapted(infer_model(model))
        self._owned = isinstance(model, str)
        self._served = served(self._model)
        self._sdks = [getattr(each.provider, "client", None) for each in self._served]
        self._sdk: Any = self._sdks[0]
        self._settings = self._defaults()
        self._prices = Prices()
        self._plainness = Plainness(self._model)
        http = http_client_of(self._sdk)
        self._direct = DirectPath.to(self._model, self._sdk, http) if self._owned else None
        self.traits = Traits(self._model.context_window, has_price(self._model))

    def _defaults(self) -> dict[str, Any]:
        """Prompt caching on, and the SDK's retries off, since the engine does the retrying."""
        defaults: dict[str, Any] = {"cache": True, "max_retries": 0}
        if self._owned and hasattr(self._sdk, "max_retries"):
            # The setting copies the SDK's client for each request, which ours can be spared.
            self._sdk.max_retries = defaults.pop("max_retries")
        elif self._owned and self._model.system == "bedrock":  # boto3 ignores the setting.
            self._sdk.meta.events.register_first("needs-retry.bedrock-runtime", lambda **_: False)
        settled = {*(self._model.settings or ()), *self._model.unsupported_settings}
        return {name: value for name, value in defaults.items() if name not in settled}

    def offer(self, specs: Sequence[ToolSpec], settings: Mapping[str, Any]) -> Offer:
        capped = any(m.provider and m.system not in ("anthropic", "bedrock") for m in self._served)
        native = any(spec.search for spec in specs) and all(map(searches, self._served))
        tools = ToolList(specs, MOST_TOOLS if capped else None, native)
        return Offer(self, tools, cast(ModelSettings, {**self._settings, **settings}))

    def can_enforce(self, schema: Mapping[str, Any], beside_tools: bool) -> bool:
        """Other servers than the vendors' hold every reply to a schema, so no tool is called."""
        return all(
            each.provider
            and each.profile.get("supports_json_schema_output")
            and (at_vendor(each) or not beside_tools)
            for each in self._served
        ) and can_be_closed(schema)

    async def request(
        self, transcript: TranscriptView, host: Host, offer: Offer, schema: Mapping[str, Any] | None
    ) -> Reply | Fault:
        """With a `schema`, the provider is asked to hold the answer to it."""
        model, meter = self._model, Meter(self._prices)
        if offer.tools.lacking == "fail":
            why = f"The expert has web_search, and {model.model_id} has no search of its own."
            return Fault("search_unavailable", f"{why} {SEARCH_REMEDY}")
        try:
            parameters = _parameters(host.instructions, offer.tools, schema)
            response, chunks = await self._answer(transcript, host, offer, parameters, meter)
            _check_whole(response, chunks)
            if chunks and chunks.fingerprint == ollama.FINGERPRINT:
                await self._check_ollama(response, transcript, host)
            parts = with_thinking_apart(response) if chunks else response.parts
            response.parts = [offer.tools.meant(part) for part in parts]
            return reply_from(response, meter.total())
        except Exception as error:
            key = getattr(self._sdk, "api_key", None)
            return classify(model.model_id, model.base_url, error, meter.read(), key)

    async def _answer(
        self,
        transcript: TranscriptView,
        host: Host,
        offer: Offer,
        parameters: ModelRequestParameters,
        meter: Meter,
    ) -> Answer:
        history, direct, settings = transcript.memo, self._direct, offer.settings
        if not isinstance(history, ProviderHistory) or history.model is not self._model:
            history = transcript.memo = ProviderHistory(self._model, self._plainness)
            history.encoded = direct.new_history() if direct else None
        await history.catch_up(transcript.messages)
        cached = self._served[0].resolve_cache_retention(settings) if host.note else None
        messages, untouched = history.prepared(host.note, cached)
        host.progress(meter.read())

        stream = partial(self._stream, settings, parameters, host, meter)
        if direct and history.encoded and untouched:
            asked = history.encoded, messages, settings, parameters, offer.templates
            if request := await direct.request(*asked):
                return await direct.send(request, host, meter, partial(stream, messages))
        response, chunks = await stream(messages, host.show)
        for _ in range(MOST_PAUSES if offer.tools.native else 0):
            if response.state == "suspended":  # Anthropic pauses a long run of searches.
                said = response.parts
                response, chunks = await stream([*messages, response], host.show)
                response.parts = [*said, *response.parts]
        return response, chunks

    async def _stream(
        self,
        settings: ModelSettings,
        parameters: ModelRequestParameters,
        host: Host,
        meter: Meter,
        messages: list[ai.ModelMessage],
        show: Show,
    ) -> Answer:
        with listening(self._sdks, host.progress):
            async with self._model.request_stream(messages, settings, parameters) as stream:
                note_answer(self._model.base_url)
                meter.watch(stream)
                chunks = Chunks.of(stream)
                try:
                    async for event in stream:
                        _show(event, show)
                        host.progress(meter.read())
                finally:  # Usage can arrive without an event, just before a stall.
                    host.progress(meter.read())
        return stream.get(), chunks

    async def _check_ollama(
        self, response: ai.ModelResponse, transcript: TranscriptView, host: Host
    ) -> None:
        for model, sdk in zip(self._served, self._sdks, strict=True):
            if model.base_url == response.provider_url and (
                window := await ollama.window_of(sdk, response.model_name or "")
            ):
                self.traits = structs.replace(self.traits, window=window)
                ollama.check_uncut(response, window, host.instructions, transcript.messages)
                return

    async def aclose(self) -> None:
        if self._direct:
            await self._direct.aclose()
        if self._owned:
            async with self._model:  # Leaving a model closes the connections that it opened.
                pass


def _parameters(
    instructions: str, tool_list: ToolList, schema: Mapping[str, Any] | None
) -> ModelRequestParameters:
    if tool_list.lacking:
        instructions = f"{instructions}\n\n{NO_SEARCH}".lstrip()
    parameters = ModelRequestParameters(
        instruction_parts=[ai.InstructionPart(instructions)] if instructions.strip() else [],
        function_tools=tool_list.tools.copy(),
        native_tools=tool_list.native.copy(),
    )
    if schema is None:
        return parameters
    return replace(
        parameters,
        output_mode="native",
        output_object=OutputObjectDefinition(dict(schema), name="answer"),
        prompted_output_template=False,  # The instructions have the schema already.
    )


def _show(event: ai.ModelResponseStreamEvent, show: Show) -> None:
    match event:
        case (
            ai.PartDeltaEvent(delta=ai.TextPartDelta(content_delta=text))
            | ai.PartStartEvent(part=ai.TextPart(content=text))
        ) if text:
            show("message", storable(text))
        case (
            ai.PartDeltaEvent(delta=ai.ThinkingPartDelta(content_delta=thought))
            | ai.PartStartEvent(part=ai.ThinkingPart(content=thought))
        ) if thought:
            show("thought", storable(thought))


def _check_whole(response: ai.ModelResponse, chunks: Chunks | None) -> None:
    name, reason = response.model_name or "", response.finish_reason
    unfinished = chunks is not None and not chunks.finished and reason != "content_filter"
    if unfinished or response.state != "complete" or reason == "error":
        raise ModelConnectionError(name, "the reply broke off before its end")
    if (response.provider_details or {}).get("finish_reason") == "model_context_window_exceeded":
        raise ModelContextWindowExceededError(name, "the window filled up during the reply")
