"""Each server's words for a refusal lead to the code that says what may mend it."""

import json

import pytest

from tests.support.conversation import Conversation
from tests.support.provider import MODELS, Events, Status

SAID = {
    "context_overflow": [
        (400, "request (5000 tokens) exceeds the available context size (4096 tokens)"),
        (500, "Context size has been exceeded."),
        (400, "input (9 tokens) is larger than the max context size (8 tokens). skipping"),
        (400, "The input (9 tokens) is longer than the model's context length (8 tokens)."),
        (400, "litellm.ContextWindowExceededError: AnthropicError"),
        (400, "The decoder prompt (length 9) is longer than the maximum model length of 8."),
        (400, "'max_tokens' is too large: 2000. This model's maximum context length is 4096"),
        (400, "max_tokens must be at least 1, got -186."),
        (500, "the input length exceeds the context length"),
        (400, "tokens to keep from the initial prompt is greater than the context length"),
        (400, "the model is loaded with context length of only 4096 tokens"),
        (422, "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096."),
        (422, "Input validation error: `inputs` must have less than 4096 tokens. Given: 5000"),
        (400, "The input token count (9) exceeds the maximum number of tokens allowed (8)."),
        (400, "Input is too long for requested model."),
        (400, "input length and `max_tokens` exceed context limit: 199000 + 8192 > 200000"),
        (400, "This model's maximum prompt length is 131072 but the request contains 140000"),
        (400, "Your request exceeded model token limit: 262144"),
        (429, "Request too large for gpt-4o in organization o on tokens per min (TPM): Limit 9"),
    ],
    "model_rejected": [
        (500, "image input is not supported - hint: you may need to provide the mmproj"),
        (500, "Failed to load image or audio file"),
        (500, "Failed to parse tool call arguments as JSON: parse error"),
        (500, "this model is missing data required for image input"),
        (404, "No endpoints found that support image input"),
        (400, "messages.0.content.1.image.source.base64: image exceeds 5 MB maximum"),
        (400, "Unknown parameter: 'input[3].status'."),
        (413, "Request exceeds the maximum allowed number of bytes."),
    ],
    "refusal": [
        (400, "Invalid prompt: your prompt was flagged as potentially violating our usage policy."),
        (400, "The prompt triggered Azure OpenAI's content management policy."),
        (400, "Output blocked by content filtering policy"),
        (403, 'some/model requires moderation on OpenAI. Your input was flagged for "violence".'),
        (400, "Input data may contain inappropriate content."),
        (400, "Content Exists Risk"),
    ],
    "model_misconfigured": [
        (400, "Invalid model name passed in model=nothing."),
        (400, "a/b is not a valid model ID"),
        (400, "Unsupported value: 'temperature' does not support 0.2 with this model."),
        (400, "max_tokens: 99999 > 64000, which is the maximum allowed number of output tokens"),
        (400, "Invalid schema for function 'f': array schema missing items."),
        (400, "tools.3.custom.input_schema: JSON schema is invalid."),
        (400, "registry.ollama.ai/library/gemma:2b does not support tools"),
        (400, '"auto" tool choice requires --enable-auto-tool-choice to be set'),
        (500, "tools param requires --jinja flag"),
        (501, "Unsupported method ('POST')"),
    ],
    "model_rate_limited": [(429, "Too many tokens, please wait. You exceed your token limit.")],
    "model_unavailable": [
        (500, "context deadline exceeded"),
        (500, "The moderation service failed."),
        (503, "Loading model"),
        (502, "model backend not found"),
    ],
    "model_unauthorized": [(403, "This key may not use the model, or the model does not exist.")],
}


async def test_each_wording_has_its_code(provider, runtime):
    wrong = {}
    for code, errors in SAID.items():
        for status, message in errors:
            provider.script(Status(status, message))
            if (fault := await Conversation("Hi").step(runtime)).code != code:
                wrong[message] = fault.code
    assert wrong == {}


FULL = "prompt is too long: 9 tokens > 8 maximum"
BEHIND = json.dumps({"type": "error", "error": {"type": "invalid_request_error", "message": FULL}})
WRAPPED = {"error": {"code": 400, "message": "Provider error", "metadata": {"raw": BEHIND}}}


@pytest.mark.parametrize("provider_model", [MODELS["chat"]])
async def test_the_reason_is_found_however_it_is_wrapped(provider, runtime):
    for answer in [
        Status(400, body=WRAPPED),
        Status(400, body={"object": "error", "message": FULL}),
        Status(400, body={"error": FULL}),
        Status(400, body={"error": BEHIND}),
        Status(400, body={"detail": FULL}),
        Status(400, body=[{"error": {"message": FULL}}]),
        Events([WRAPPED]),
        Events([{"error": {"message": FULL}}]),
    ]:
        provider.script(answer)
        fault = await Conversation("Hi").step(runtime)
        assert (fault.code, fault.message.endswith(f": {FULL}")) == ("context_overflow", True)


@pytest.mark.parametrize("provider_model", [MODELS["chat"]])
async def test_a_quoted_conversation_is_not_taken_for_the_reason(provider, runtime):
    error = {"message": "Your input was flagged.", "metadata": {"flagged_input": FULL}}
    provider.script(Status(403, body={"error": error}))
    assert (await Conversation("Hi").step(runtime)).code == "refusal"
