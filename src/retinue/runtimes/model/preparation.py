"""pydantic-ai's preparation of a history, without going over all of it for every request.

`Model.prepare_messages` rewrites what a provider would refuse or misread, such as text that looks
like a system tag. Most histories hold nothing of the kind, and finding that out again would be
most of a request's cost.
"""

from collections.abc import Sequence
from operator import is_

from pydantic_ai import messages as ai
from pydantic_ai.models import Model

from retinue.runtimes.model.opaque import PORTABLE_CALL_ID

# Whether a message needs rewriting depends on its neighbours, and the last one may have grown.
_OVERLAP = 4

_TAG_OPENERS = "<&\uff1c\ufe64\uff06\ufe60"  # as they stand, as entities, and in other widths
_TOKEN_OPENERS = "[]\\"  # of some open models' special tokens, and of escapes in arguments


def sample_history() -> list[ai.ModelMessage]:
    """One of each plain thing: prompts, texts, calls and results, good and bad."""
    calls = [ai.ToolCallPart("f", '{"a": 1}', id) for id in ("call_a-1", "call_b-22")]
    results: list[ai.ModelRequestPart] = [
        ai.ToolReturnPart("f", "Found.", "call_a-1"),
        ai.ToolReturnPart("f", "Not found.", "call_b-22", outcome="failed"),
    ]
    return [
        ai.ModelRequest([ai.UserPromptPart("Look.")]),
        ai.ModelResponse([ai.TextPart("Looking."), *calls]),
        ai.ModelRequest([*results, ai.UserPromptPart("Go on.")]),
        ai.ModelResponse([ai.TextPart("Done.")]),
        ai.ModelRequest([ai.UserPromptPart("Again.")]),
    ]


class Plainness:
    """Which messages one model is sure to leave as they are, so that it need not be asked."""

    def __init__(self, model: Model) -> None:
        self.standard = type(model).prepare_messages is Model.prepare_messages
        sample = sample_history()
        self._kept = self.standard and _same(model.prepare_messages(sample.copy()), sample)
        self._model, self._openers = model, _TAG_OPENERS
        if self._kept and model.profile.get("may_tokenize_special_tokens_in_content"):
            self._openers += _TOKEN_OPENERS

    def holds_for(self, messages: Sequence[ai.ModelMessage]) -> bool:
        if not self._kept:
            return False
        texts: list[str] = []
        for message in messages:
            prompted = False
            for part in message.parts:
                text: object = None
                match part:
                    case ai.TextPart() | ai.UserPromptPart():
                        text, prompted = part.content, True
                    case ai.ToolReturnPart() if not prompted:
                        text = part.content
                    case ai.ToolCallPart() if PORTABLE_CALL_ID.fullmatch(part.tool_call_id):
                        text = part.args
                    case ai.ThinkingPart() if self._goes_back_signed(part, message):
                        text = part.content
                if not isinstance(text, str):
                    return False
                texts.append(text)
        return not any(map("".join(texts).__contains__, self._openers))

    def _goes_back_signed(self, part: ai.ThinkingPart, message: ai.ModelMessage) -> bool:
        """Other thinking is dropped, or framed as text."""
        return (
            bool(part.signature)
            and part.provider_name == self._model.system
            and message.kind == "response"
            and self._model.accepts_stateless_artifacts(message, part)
        )


class Preparation:
    """For one history, which only grows."""

    def __init__(self, model: Model, plainness: Plainness) -> None:
        self._model, self._plainness = model, plainness
        self._untouched = 0  # how many messages are known to need no rewriting

    def of(self, messages: list[ai.ModelMessage]) -> list[ai.ModelMessage]:
        """The same list, if nothing needs rewriting. Otherwise every request prepares the whole."""
        if not self._plainness.standard:  # Its own way may depend on anything, such as the length.
            return self._model.prepare_messages(messages)
        start = self._untouched - _OVERLAP
        recent = [messages[0], *messages[start:]] if start > 0 else messages
        if self._plainness.holds_for(recent) or _same(prepared := self._prepare(recent), recent):
            self._untouched = len(messages)
            return messages
        self._untouched = 0
        return prepared if recent is messages else self._prepare(messages)

    def _prepare(self, messages: list[ai.ModelMessage]) -> list[ai.ModelMessage]:
        return self._model.prepare_messages(messages.copy())


def _same(these: list[ai.ModelMessage], those: list[ai.ModelMessage]) -> bool:
    return len(these) == len(those) and all(map(is_, these, those))
