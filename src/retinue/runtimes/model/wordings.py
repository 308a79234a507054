"""What servers say when they refuse a request. Each has its own words, and its own status.

Each pattern is searched for in an error's message, code, type and parameter, in lower case.
"""

import re


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns))


FULL_WINDOW = _any_of(
    # llama.cpp, Ollama, LM Studio, SGLang, OpenAI, Anthropic, Kimi, Copilot
    r"(exceed|(longer|larger|greater|more) than|too (long|large) for|overflows)"
    r".{0,50}(context[ _](length|size|window|limit)|token limit|max_model_len|model length)",
    r"context[ _]?(length|size|window).{0,20}(exceed|overflow|is full|of only)",  # LiteLLM
    r"maximum (context|prompt) length",  # vLLM, Mistral, xAI
    r"(prompt|input)( is)? too long|prompt exceeds max",  # Anthropic, Bedrock, Z.ai
    r"(input|prompt) (token count|length|tokens).{0,50}exceed",  # Gemini, Copilot
    r"`inputs`.{0,40}must (be <=|have less than)",  # Text Generation Inference
    r"range of input length|too many (input|prompt|total text) (tokens|bytes)",  # Alibaba, Bedrock
    r"too many tokens: |reduce the length of the messages",  # Cohere, Groq
    r"max_tokens must be at least 1, got -",  # vLLM, which gives the reply what is left
)

OVER_ALLOWANCE = _any_of(r"request too large for.{0,200}tokens per min")
"""One request is more than a minute's allowance, so waiting will not help: OpenAI, Groq."""

POLICY = _any_of(
    r"content[ _]?(management )?(filter|polic)|responsibleaipolicy",  # Azure, OpenAI, LiteLLM
    r"invalid_prompt|usage polic|safety (system|check)|(bio|cyber)_policy",  # OpenAI, xAI
    r"moderation|was flagged|guardrail (block|interven)|violated guardrail",  # OpenRouter, LiteLLM
    r"prohibited_content|blocked.{0,30}safety",  # Gemini
    r"data_?inspection_?failed|(inappropriate|sensitive) content",  # Alibaba, Z.ai
    r"content exists risk|considered high risk",  # DeepSeek, Kimi
)

UNUSABLE_CONTENT = _any_of(
    r"(image|audio|file|pdf) input|mmproj|multi-?modal",  # llama.cpp, Ollama, OpenRouter, vLLM
    r"(load|decode|process|identify|invalid|unsupported|support)( the)? image|image: unknown",
    r"failed to parse (messages|tool call arguments)|unsupported content",
    r"roles must alternate|jinja exception|system message must be",  # A chat template raised it.
)
"""These blame the content even under a status that does not, such as 404 or 500."""

IN_THE_MESSAGES = _any_of(r"\b(messages|input|contents)(\.|\[|', )\d")

UNUSABLE_SETUP = _any_of(
    r"(unknown|invalid|no such|unsupported)[ _]model|not a valid model|model identifier is invalid",
    r"model\b.{0,80}(not found|not exist|decommissioned)|model_not_found|no models loaded",
    r"(unsupported|unknown|unrecognized)[ _](parameter|request argument)|unsupportedparams",
    r"\b(temperature|top_[pk]|(presence|frequency)_penalty|logit_bias|reasoning[._]effort)\b",
    r"\b(max_(completion_|output_)?tokens|budget_tokens|service_tier|stream_options)\b",
    r"\b(tool[_ ]choice|parallel_tool_calls|response_format|output_config)\b",
    r"invalid[ _](json[ _])?schema|invalid_function_parameters|schema conversion failed",
    r"\btools(\.|\[)\d|'tools'|function_declarations|toolconfig\.|failed to parse tools",
    r"not support (tool|function|thinking)|support tool use|requires --|generate parser",
)
"""The model's name, a setting or a tool's schema, which no change of content can mend."""
