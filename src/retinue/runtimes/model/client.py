"""One streamed request to a loaded model."""

from collections.abc import Mapping
from typing import Any, cast

from pydantic_ai import messages as ai
from pydantic_ai.exceptions import ModelConnectionError
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse, infer_model
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from retinue.core.content import storable
from retinue.core.step import Fault, Host, Reply, Traits, TranscriptView
from retinue.runtimes.model.faults import classify, note_answer
from retinue.runtimes.model.history import History
from retinue.runtimes.model.meter import Meter, has_price
from retinue.runtimes.model.replies import reply_from


class Client:
    """A model, ready for requests. Building one imports its provider, so it blocks."""

    def __init__(self, model: str | Model, settings: Mapping[str, Any]) -> None:
        self._model = infer_model(model)
        self._owned = isinstance(model, str)
        self._sdk: Any = getattr(self._model.provider, "client", None)
        self._settings = cast(ModelSettings, {**self._defaults(), **settings})
        self._unpriced: set[str] = set()
        self.traits = Traits(self._model.context_window, has_price(self._model))

    def _defaults(self) -> dict[str, Any]:
        """Prompt caching on, and the SDK's retries off, since the engine does the retrying."""
        defaults: dict[str, Any] = {"cache": True, "max_retries": 0}
        if self._owned and hasattr(self._sdk, "max_retries"):
            # The setting copies the SDK's client for each request, which ours can be spared.
            self._sdk.max_retries = defaults.pop("max_retries")
        settled = {*(self._model.settings or ()), *self._model.unsupported_settings}
        return {name: value for name, value in defaults.items() if name not in settled}

    async def request(self, transcript: TranscriptView, host: Host) -> Reply | Fault:
        meter = Meter(self._unpriced)
        try:
            messages = await History.build(transcript, self._model)
            host.progress(meter.read())
            async with self._model.request_stream(
                messages, self._settings, _parameters(host)
            ) as stream:
                note_answer(self._model.base_url)
                meter.watch(stream)
                try:
                    async for event in stream:
                        _show(event, host)
                        host.progress(meter.read())
                finally:  # Usage can arrive without an event, just before a stall.
                    host.progress(meter.read())
            response = stream.get()
            if _ended_early(stream, response):
                raise ModelConnectionError(stream.model_name, "the reply broke off before its end")
            return reply_from(response, meter.total())
        except Exception as error:
            key = getattr(self._sdk, "api_key", None)
            return classify(self._model.model_id, self._model.base_url, error, meter.read(), key)

    async def aclose(self) -> None:
        if self._owned:
            async with self._model:  # Leaving a model closes the connections that it opened.
                pass


def _parameters(host: Host) -> ModelRequestParameters:
    instructions = host.instructions
    return ModelRequestParameters(
        instruction_parts=[ai.InstructionPart(instructions)] if instructions.strip() else [],
        function_tools=[
            ToolDefinition(
                name=tool.name,
                description=tool.description,
                parameters_json_schema=dict(tool.parameters),
            )
            for tool in host.tools
        ],
    )


def _show(event: ai.ModelResponseStreamEvent, host: Host) -> None:
    match event:
        case (
            ai.PartDeltaEvent(delta=ai.TextPartDelta(content_delta=text))
            | ai.PartStartEvent(part=ai.TextPart(content=text))
        ) if text:
            host.show("message", storable(text))
        case (
            ai.PartDeltaEvent(delta=ai.ThinkingPartDelta(content_delta=thought))
            | ai.PartStartEvent(part=ai.ThinkingPart(content=thought))
        ) if thought:
            host.show("thought", storable(thought))


def _ended_early(stream: StreamedResponse, response: ai.ModelResponse) -> bool:
    if response.state != "complete" or response.finish_reason == "error":
        return True
    # For Chat Completions, pydantic-ai makes up a finish reason where the stream had none.
    made_up = not getattr(stream, "_has_finish_reason", True)
    return made_up and response.finish_reason != "content_filter"
