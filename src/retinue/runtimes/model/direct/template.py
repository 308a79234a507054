"""A request but for its messages and instructions, as pydantic-ai and the SDK would send it.

They are asked to send a sample conversation, which goes nowhere. So what each model needs, such as
its cap on tokens or where its cache is marked, is known to them alone.
"""

import re
import secrets
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import httpx2
import msgspec
from pydantic_ai import messages as ai
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings

from retinue.runtimes.model.direct.encoded import EncodedHistory
from retinue.runtimes.model.direct.format import Format
from retinue.runtimes.model.direct.interception import answering
from retinue.runtimes.model.preparation import sample_history

_MARK = secrets.token_hex(16)
_SPACE = "\u2003"  # At each end of the instructions, it shows whether that end gets stripped.
_INSTRUCTIONS = f"{_SPACE}instructions-{_MARK}{_SPACE}"
_HOLE = re.compile(f"{_SPACE}?instructions-{_MARK}{_SPACE}?")
_MESSAGES = f"messages-{_MARK}"


@dataclass(frozen=True)
class Template:
    url: httpx2.URL
    headers: httpx2.Headers
    extensions: dict[str, Any]
    before: bytes  # the messages
    after: bytes
    hole: str  # what is left in them of the sample's instructions

    def body(self, instructions: str, messages: tuple[bytearray, bytes]) -> bytes:
        before, after = self.before, self.after
        if self.hole:
            instructions = instructions if self.hole[0] == _SPACE else instructions.lstrip()
            instructions = instructions if self.hole[-1] == _SPACE else instructions.rstrip()
            hole, filling = self.hole.encode(), msgspec.json.encode(instructions)[1:-1]
            before, after = before.replace(hole, filling), after.replace(hole, filling)
        return b"".join((before, *messages, after))


async def template_for(
    model: Model, format: Format, settings: ModelSettings, parameters: ModelRequestParameters
) -> Template | None:
    """None if pydantic-ai refuses such a request, or writes the sample otherwise than we do."""
    if parameters.instruction_parts:
        parameters = replace(parameters, instruction_parts=[ai.InstructionPart(_INSTRUCTIONS)])
    if (request := await _request(model, settings, parameters)) is None:
        return None
    sample = EncodedHistory(format.writer(model)).of(sample_history())
    ours, body = (
        msgspec.json.decode(b"".join((b"[", *sample, b"]"))),
        msgspec.json.decode(request.content),
    )
    items = body.get(format.key)
    if not isinstance(items, list) or items[-len(ours) :] != ours:
        return None
    items[-len(ours) :] = [_MESSAGES]
    written = msgspec.json.encode(body)
    before, after = written.split(msgspec.json.encode(_MESSAGES))
    headers = request.headers.copy()
    for each_time in ("content-length", "cookie"):
        headers.pop(each_time, None)
    hole = found[0] if (found := _HOLE.search(written.decode())) else ""
    return Template(request.url, headers, dict(request.extensions), before, after, hole)


async def _request(
    model: Model, settings: ModelSettings, parameters: ModelRequestParameters
) -> httpx2.Request | None:
    requests: list[httpx2.Request] = []

    async def keep(request: httpx2.Request) -> httpx2.Response:
        requests.append(request)
        return httpx2.Response(418, request=request)  # No SDK tries that again.

    with answering(keep), suppress(Exception):
        async with model.request_stream(sample_history(), settings, parameters):
            pass
    return requests[0] if requests else None
