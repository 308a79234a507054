"""Ollama drops the start of a history that outgrows its window, and says nothing.

The window is a setting of the server, not of the model, and its OpenAI API does not give it.
"""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic_ai.exceptions import ModelContextWindowExceededError
from pydantic_ai.messages import ModelResponse

from retinue.core.content import Message, Text, ToolResult, text_of

_log = logging.getLogger("retinue")

FINGERPRINT = "fp_ollama"


async def window_of(sdk: Any, model: str) -> int | None:
    """Of a model that has just answered, and so is among those loaded."""
    try:
        url = str(sdk.base_url.join("../api/ps"))
        loaded = await sdk.get(url, cast_to=object, options={"timeout": 5, "max_retries": 0})
        names = (model.lower(), f"{model.lower()}:latest")
        return next(
            int(m["context_length"]) for m in loaded["models"] if m["name"].lower() in names
        )
    except Exception as error:  # An old version, or a proxy in front. The reply is good anyway.
        _log.debug("Ollama did not give the window of %s", model, exc_info=error)
        return None


def check_uncut(
    response: ModelResponse, window: int, instructions: str, messages: Sequence[Message]
) -> None:
    """Raises only if it is sure, as a word is a token at least."""
    words = sum(len(text.split()) for text in (instructions, *_texts(messages)))
    if max(words, response.usage.input_tokens) >= window:
        raise ModelContextWindowExceededError(
            response.model_name or "",
            f"Ollama cut it to {window} tokens. OLLAMA_CONTEXT_LENGTH sets a larger window.",
        )


def _texts(messages: Sequence[Message]) -> Iterator[str]:
    for message in messages:
        for part in message.parts:
            if isinstance(part, Text):
                yield part.text
            elif isinstance(part, ToolResult):
                yield text_of(part.content)
