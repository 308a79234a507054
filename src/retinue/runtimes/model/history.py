"""A transcript as pydantic-ai's messages, in a form that every provider accepts.

What a message becomes depends only on the messages before it. So a request repeats the last one's
bytes, after a restart too, and the provider's prompt cache is hit.
"""

import hashlib
import re
from collections.abc import Iterable

from pydantic_ai import messages as ai
from pydantic_ai.models import Model

from retinue.core.content import (
    Document,
    Image,
    Message,
    Part,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
)
from retinue.core.step import TranscriptView
from retinue.runtimes.model.attachments import attachment
from retinue.runtimes.model.opaque import PORTABLE_CALL_ID, Opaque
from retinue.runtimes.model.preparation import Preparation

SOURCES = "retinue.messages"
"""The key, in a converted message's metadata, of the messages that it was made from."""

_SUMMARY = "This is a summary of the conversation so far, which it replaces:\n\n"
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")


class History:
    """The messages converted so far for one model. It lives in the transcript's memo."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._preparation = Preparation(model)
        self._converted: list[ai.ModelMessage] = []
        self._count = 0
        self._call_ids: set[str] = set()
        self._open_calls: dict[str, ai.ToolCallPart] = {}

    @staticmethod
    async def build(transcript: TranscriptView, model: Model) -> list[ai.ModelMessage]:
        return History.of(transcript, model)

    @staticmethod
    def of(transcript: TranscriptView, model: Model) -> list[ai.ModelMessage]:
        """The whole transcript, prepared. Only what is new since the last step is converted."""
        history = transcript.memo
        if not isinstance(history, History) or history._model is not model:
            history = transcript.memo = History(model)
        for message in transcript.messages[history._count :]:
            history._add(message)
            history._count += 1
        return history._preparation.of(history._converted.copy())

    def _add(self, message: Message) -> None:
        if message.role == "assistant":
            self._converted.append(self._response(message))
            return
        parts, sources = [self._request_part(message)], [message]
        # A reply's results must travel together, ahead of any file or prompt that follows them.
        if self._converted and isinstance(last := self._converted[-1], ai.ModelRequest):
            self._converted.pop()
            parts[:0] = last.parts
            sources[:0] = (last.metadata or {})[SOURCES]
        self._converted.append(ai.ModelRequest(parts, metadata={SOURCES: sources}))

    def _request_part(self, message: Message) -> ai.ModelRequestPart:
        match message:
            case Message(role="summary"):
                return ai.UserPromptPart(_SUMMARY + message.text)
            case Message(parts=[ToolResult() as result]):
                call = self._open_calls.pop(result.call_id)
                return ai.ToolReturnPart(
                    call.tool_name,
                    self._content(result.content) or "(no output)",
                    call.tool_call_id,
                    outcome="failed" if result.is_error else "success",
                )
            case _:
                return ai.UserPromptPart(self._content(message.parts) or "(empty message)")

    def _content(self, parts: Iterable[Part]) -> str | list[str | ai.BinaryContent]:
        """Blank text is left out, because Anthropic refuses it."""
        items = [
            part.text if isinstance(part, Text) else attachment(part, self._model.profile)
            for part in parts
            if isinstance(part, Image | Document) or (isinstance(part, Text) and part.text.strip())
        ]
        texts = [item for item in items if isinstance(item, str)]
        return "\n\n".join(texts) if len(texts) == len(items) else items

    def _response(self, message: Message) -> ai.ModelResponse:
        origin = Opaque.load(message.opaque)
        parts = [
            self._response_part(part, origin.provider)
            for part in message.parts
            if isinstance(part, Thinking | ToolCall)
            or (isinstance(part, Text) and part.text.strip())
        ]
        # Providers refuse thinking that leads to nothing, as a token limit can leave it.
        while parts and isinstance(parts[-1], ai.ThinkingPart):
            parts.pop()
        return ai.ModelResponse(
            parts,
            provider_name=origin.provider,
            canonical_system=origin.system,
            provider_url=origin.url,
            provider_details=origin.details,
            metadata={SOURCES: [message]},
        )

    def _response_part(
        self, part: Text | Thinking | ToolCall, provider: str | None
    ) -> ai.ModelResponsePart:
        kept = Opaque.load(part.opaque)
        provider = kept.provider or provider
        converted: ai.TextPart | ai.ThinkingPart | ai.ToolCallPart
        if isinstance(part, Text):
            converted = ai.TextPart(part.text)
        elif isinstance(part, Thinking):
            converted = ai.ThinkingPart(part.text, signature=kept.signature)
        else:
            name = _NOT_IN_A_NAME.sub("_", part.name)[:64] or "_"
            call_id = self._call_id(part.id, kept.call_id, provider)
            converted = ai.ToolCallPart(name, part.arguments_json, call_id)
            self._open_calls[part.id] = converted
        converted.id = kept.id
        converted.provider_name = provider
        converted.provider_details = kept.details
        return converted

    def _call_id(self, ours: str, theirs: str | None, provider: str | None) -> str:
        """The provider's own id, unless it is a repeat or this provider might refuse it."""
        if (
            theirs is None
            or theirs in self._call_ids
            or not (provider == self._model.system or PORTABLE_CALL_ID.fullmatch(theirs))
        ):
            theirs = "call_" + hashlib.sha256(ours.encode()).hexdigest()[:24]
        self._call_ids.add(theirs)
        return theirs
