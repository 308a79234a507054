"""What a provider's own tools give, as our parts, and back as the provider needs it."""

import json
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby
from typing import Any

from msgspec.structs import replace
from pydantic import TypeAdapter
from pydantic_ai import messages as ai
from pydantic_core import to_jsonable_python

from retinue.core.content import Citation, ProviderToolUse, ReplyPart, Text, storable
from retinue.runtimes.model.opaque import Opaque

Native = ai.NativeToolCallPart | ai.NativeToolReturnPart


def use_from(part: Native, opaque: Opaque) -> ProviderToolUse:
    id, name = storable(part.tool_call_id), storable(part.tool_name)
    if isinstance(part, ai.NativeToolCallPart):
        return ProviderToolUse("call", id, name, storable(part.args_as_json_str()), opaque.dump())
    content = to_jsonable_python(part.content, fallback=str)
    failed = part.outcome != "success" or (isinstance(content, dict) and "error_code" in content)
    kept = replace(opaque, content=content).dump()
    return ProviderToolUse("error" if failed else "result", id, name, _shown(content), kept)


def native_from(use: ProviderToolUse, kept: Opaque, provider: str | None) -> Native:
    about: dict[str, Any] = {"provider_name": provider, "provider_details": kept.details}
    if use.step == "call":
        return ai.NativeToolCallPart(use.name, use.text, use.call_id, id=kept.id, **about)
    return ai.NativeToolReturnPart(use.name, kept.content, use.call_id, **about)


def text_from(part: ai.TextPart, opaque: Opaque) -> Text:
    if not part.citations:
        return Text(storable(part.content), opaque.dump())
    sources = (source for each in part.citations for source in each.sources)
    pages = (s for s in sources if isinstance(s, ai.WebCitationSource))
    cited = tuple(dict.fromkeys(Citation(storable(s.url), storable(s.title or "")) for s in pages))
    kept = replace(opaque, citations=_citations().dump_python(part.citations, mode="json"))
    return Text(storable(part.content), kept.dump(), cited)


def joined(parts: Sequence[ReplyPart]) -> Iterator[ReplyPart]:
    """Anthropic cuts a sentence into blocks wherever a citation begins or ends."""
    for _, group in groupby(parts, key=lambda part: isinstance(part, Text)):
        alike = list(group)
        texts = [part for part in alike if isinstance(part, Text)]
        if len(texts) < 2 or not any(text.citations for text in texts):
            yield from alike
            continue
        segments = Opaque(segments=[(len(text.text), text.opaque) for text in texts])
        cited = tuple(dict.fromkeys(each for text in texts for each in text.citations))
        yield Text("".join(text.text for text in texts), segments.dump(), cited)


def apart(parts: Sequence[object]) -> Iterator[object]:
    """As they were before they were `joined`."""
    for part in parts:
        if (
            isinstance(part, Text)
            and part.citations
            and (cuts := Opaque.load(part.opaque).segments)
        ):
            start = 0
            for length, opaque in cuts:
                yield Text(part.text[start : (start := start + length)], opaque)
        else:
            yield part


def citations_from(kept: Opaque) -> list[ai.Citation] | None:
    return _citations().validate_python(kept.citations) if kept.citations else None


@cache
def _citations() -> TypeAdapter[list[ai.Citation]]:
    return TypeAdapter(list[ai.Citation])


def _shown(content: Any) -> str:
    """Of a list of pages, the titles and addresses: their text is encrypted."""
    pages = content.get("sources") if isinstance(content, dict) else content
    if isinstance(pages, list) and all(isinstance(page, dict) and "url" in page for page in pages):
        lines = (f"{page.get('title') or ''} {page['url']}".strip() for page in pages)
        return storable("\n".join(lines)) or "(no results)"
    return storable(json.dumps(content, ensure_ascii=False))
