"""Usage, which both of OpenAI's formats report alike."""

from typing import Any

from pydantic_ai.usage import RequestUsage

from retinue.runtimes.model.direct.format import Reader, expect


def count(reader: Reader, usage: dict[str, Any], api: str, given: str, written: str) -> None:
    """`given` and `written` are the format's names for input and output tokens."""
    usage = _without_nulls(usage)
    details = usage.get(f"{given}_details", {}), usage.get(f"{written}_details", {})
    expect(all(isinstance(each, dict) for each in details))
    numbers = usage.get(given), usage.get(written), *details[0].values(), *details[1].values()
    expect(all(type(number) is int for number in numbers))
    reader.usage = RequestUsage.extract(
        {"model": reader.model_name, "usage": usage},
        provider=reader.provider_name,
        provider_url=reader.provider_url or "",
        provider_fallback=reader.provider_name,
        api_flavor=api,
    )
    if "cache_write_tokens" in details[0]:
        reader.usage.cache_write_tokens = details[0]["cache_write_tokens"]


def _without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    return {
        name: _without_nulls(value) if isinstance(value, dict) else value
        for name, value in fields.items()
        if value is not None
    }
