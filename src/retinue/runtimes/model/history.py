"""A transcript as pydantic-ai's messages, in a form that every provider accepts.

What a message becomes depends only on the messages before it. So a request repeats the last one's
bytes, after a restart too, and the provider's prompt cache is hit. The one exception is when old
files must make room for new ones. Blank text is left out, because Anthropic refuses it.
"""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic_ai import messages as ai
from pydantic_ai.models import Model
from pydantic_ai.usage import RequestUsage

from retinue.collector import collector_paused
from retinue.core.content import (
    Document,
    Image,
    Message,
    Part,
    ProviderToolUse,
    ReplyPart,
    Text,
    Thinking,
    ToolCall,
    result_in,
)
from retinue.runtimes.model.attachments import LEFT_OUT, Allowance, Item, attachment
from retinue.runtimes.model.direct.encoded import EncodedHistory
from retinue.runtimes.model.opaque import PORTABLE_CALL_ID, Opaque
from retinue.runtimes.model.preparation import Plainness, Preparation
from retinue.runtimes.model.provider_tools import apart, citations_from, native_from
from retinue.threads import to_tool_thread

SOURCES = "retinue.messages"
"""The key, in a converted message's metadata, of the messages that it was made from."""

_SUMMARY = "This is a summary of the conversation so far, which it replaces:\n\n"
_NOT_TEXT = ToolCall, Thinking, ProviderToolUse
_NO_USAGE = RequestUsage()
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")


class ProviderHistory:
    """The messages converted so far for one model. It lives in the transcript's memo."""

    def __init__(self, model: Model, plainness: Plainness) -> None:
        self.model = model
        self.encoded: EncodedHistory | None = None  # for the direct path
        self._plainness = plainness
        self._preparation = Preparation(model, plainness)
        self._converted: list[ai.ModelMessage] = []
        self._count = 0
        self._made = datetime.now(UTC)  # No provider is sent a message's time, or its usage.
        self._allowance = Allowance()
        self._call_ids: set[str] = set()
        self._open_calls: dict[str, ai.ToolCallPart] = {}

    async def catch_up(self, messages: Sequence[Message]) -> None:
        """Convert what is new since the last step."""
        while self._count < len(messages):
            with collector_paused():
                self._add_until_a_file(messages)
            if self._count < len(messages):
                message = messages[self._count]
                items = await to_tool_thread(self._items, message)
                self._add(message, _content(items))
                if gone := self._allowance.admit(items):
                    self._leave_out({id(file) for file in gone})

    def prepared(self, note: str, cached: timedelta | None) -> tuple[list[ai.ModelMessage], bool]:
        """A request's messages, and whether they are as they were converted.

        `note` ends this request alone. What precedes it is cached for as long as `cached` says.
        """
        messages = self._converted.copy()
        if note.strip():
            _add_note(messages, note, cached)
        prepared = self._preparation.of(messages)
        return prepared, prepared is messages

    def _add_until_a_file(self, messages: Sequence[Message]) -> None:
        while self._count < len(messages):
            if (message := messages[self._count]).role == "assistant":
                self._converted.append(self._response(message))
                self._allowance.answered()
                self._count += 1
                continue
            texts = []
            for part in _pieces(message):
                if not isinstance(part, Text):
                    return
                if part.text.strip():
                    texts.append(part.text)
            self._add(message, "\n\n".join(texts))

    def _items(self, message: Message) -> list[Item]:
        items: list[Item] = []
        for part in _pieces(message):
            if isinstance(part, (Image, Document)):
                items += attachment(part, self.model.profile)
            elif isinstance(part, Text) and part.text.strip():
                items.append(part.text)
        return items

    def _add(self, message: Message, content: str | list[Item]) -> None:
        parts, sources = [self._request_part(message, content)], [message]
        # A reply's results must travel together, ahead of any file or prompt that follows them.
        if self._converted and (last := self._converted[-1]).kind == "request":
            self._converted.pop()
            parts[:0] = last.parts
            sources[:0] = (last.metadata or {})[SOURCES]
        self._converted.append(ai.ModelRequest(parts, metadata={SOURCES: sources}))
        self._count += 1

    def _request_part(self, message: Message, content: str | list[Item]) -> ai.ModelRequestPart:
        if message.role == "summary":
            return ai.UserPromptPart(_SUMMARY + message.text)
        if (result := result_in(message)) is None:
            return ai.UserPromptPart(content or "(empty message)", timestamp=self._made)
        call = self._open_calls.pop(result.call_id)
        return ai.ToolReturnPart(
            call.tool_name,
            content or "(no output)",
            call.tool_call_id,
            outcome="failed" if result.is_error else "success",
            timestamp=self._made,
        )

    def _leave_out(self, files: set[int]) -> None:
        def without(part: Any) -> Any:
            if isinstance(part.content, str):
                return part
            items = [LEFT_OUT if id(item) in files else item for item in part.content]
            return replace(part, content=_content(items))

        self._converted = [
            replace(message, parts=[without(part) for part in message.parts])
            if isinstance(message, ai.ModelRequest)
            else message
            for message in self._converted
        ]
        self._preparation = Preparation(self.model, self._plainness)

    def _response(self, message: Message) -> ai.ModelResponse:
        origin = Opaque.load(message.opaque)
        parts: list[ai.ModelResponsePart] = []
        for part in apart(message.parts):
            if (isinstance(part, Text) and part.text.strip()) or isinstance(part, _NOT_TEXT):
                parts.append(self._response_part(part, origin.provider))
        # Providers refuse thinking that leads to nothing, as a token limit can leave it.
        while parts and isinstance(parts[-1], ai.ThinkingPart):
            parts.pop()
        return ai.ModelResponse(
            parts,
            provider_name=origin.provider,
            canonical_system=origin.system,
            provider_url=origin.url,
            provider_details=origin.details,
            timestamp=self._made,
            usage=_NO_USAGE,
            metadata={SOURCES: [message]},
        )

    def _response_part(self, part: ReplyPart, provider: str | None) -> ai.ModelResponsePart:
        kept = Opaque.load(part.opaque)
        provider = kept.provider or provider
        converted: ai.TextPart | ai.ThinkingPart | ai.ToolCallPart
        if isinstance(part, Text):
            converted = ai.TextPart(part.text, citations=citations_from(kept))
        elif isinstance(part, ToolCall):
            name = _NOT_IN_A_NAME.sub("_", part.name)[:64] or "_"
            call_id = self._call_id(part.id, kept.call_id, provider)
            converted = ai.ToolCallPart(name, part.arguments_json, call_id)
            self._open_calls[part.id] = converted
        elif isinstance(part, Thinking):
            converted = ai.ThinkingPart(part.text, signature=kept.signature)
        else:
            return native_from(part, kept, provider)
        converted.id = kept.id
        converted.provider_name = provider
        converted.provider_details = kept.details
        return converted

    def _call_id(self, ours: str, theirs: str | None, provider: str | None) -> str:
        """The provider's own id, unless it is a repeat or this provider might refuse it."""
        if (
            theirs is None
            or theirs in self._call_ids
            or not (provider == self.model.system or PORTABLE_CALL_ID.fullmatch(theirs))
        ):
            theirs = "call_" + hashlib.sha256(ours.encode()).hexdigest()[:24]
        self._call_ids.add(theirs)
        return theirs


def _pieces(message: Message) -> Sequence[Part]:
    return result.content if (result := result_in(message)) else message.parts


def _add_note(messages: list[ai.ModelMessage], note: str, cached: timedelta | None) -> None:
    """It joins a prompt that it follows, as some chat templates want roles to alternate."""
    parts: list[ai.ModelRequestPart] = []
    sources: list[Message] = []
    content: list[ai.UserContent] = []
    if messages and isinstance(last := messages[-1], ai.ModelRequest):
        parts, sources = list(last.parts), (last.metadata or {})[SOURCES]
        messages.pop()
    if parts and isinstance(prompt := parts[-1], ai.UserPromptPart):
        content = [prompt.content] if isinstance(prompt.content, str) else list(prompt.content)
        parts.pop()
    if cached:  # The next request will not have the note, so it can only reuse what is before it.
        content.append(ai.CachePoint(ttl="1h" if cached >= timedelta(hours=1) else "5m"))
    texts = [item for item in content if isinstance(item, str)]
    whole = "\n\n".join([*texts, note]) if texts == content else [*content, note]
    metadata = {SOURCES: [*sources, Message("user", (Text(note),))]}
    messages.append(ai.ModelRequest([*parts, ai.UserPromptPart(whole)], metadata=metadata))


def _content(items: list[Item]) -> str | list[Item]:
    texts = [item for item in items if isinstance(item, str)]
    return "\n\n".join(texts) if len(texts) == len(items) else items
