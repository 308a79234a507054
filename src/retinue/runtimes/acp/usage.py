"""What a harness says that a prompt used.

The protocol's token counts are a draft, which its SDK adds and drops from one minor version to the
next while harnesses go on sending them. So they are read from the wire, and not from its classes.
"""

from contextlib import suppress
from decimal import Decimal
from typing import Annotated

import msgspec
from acp.connection import StreamDirection, StreamEvent
from msgspec import Meta, Struct

from retinue.core.usage import Usage

_Count = Annotated[int, Meta(ge=0)]


class _Tokens(Struct, frozen=True, rename="camel"):
    total_tokens: _Count
    input_tokens: _Count | None = None
    output_tokens: _Count | None = None
    thought_tokens: _Count | None = None
    cached_read_tokens: _Count | None = None
    cached_write_tokens: _Count | None = None


class Meter:
    """Sees each message of a connection that carries one prompt."""

    def __init__(self) -> None:
        self._tokens: _Tokens | None = None

    def see(self, event: StreamEvent) -> None:
        """Counts that are malformed are as good as none: they must not cost the answer."""
        match event.direction, event.message:
            case StreamDirection.INCOMING, {"result": {"stopReason": _, "usage": counts}}:
                with suppress(msgspec.ValidationError):
                    self._tokens = msgspec.convert(counts, _Tokens, strict=False)

    def usage(self, counted: Decimal, total: Decimal | None) -> Usage:
        """Always partial: the protocol has no count of requests, and harnesses differ in which
        tokens they report. A total cost below what was counted began afresh with the process."""
        cost = total if total is None or total < counted else total - counted
        if (tokens := self._tokens) is None:
            return Usage(requests=1, cost=cost, partial=True)
        read, written = tokens.cached_read_tokens or 0, tokens.cached_write_tokens or 0
        inputs, outputs = _split(tokens, read + written, tokens.thought_tokens or 0)
        return Usage(inputs, outputs, read, written, 1, cost, partial=True)


def _split(tokens: _Tokens, cached: int, thought: int) -> tuple[int, int]:
    """All input and all output. Only the total is required: what it has beyond output is input.

    Harnesses that predate the protocol's rule leave cached tokens out of input, or thoughts out
    of output. The total shows which. If it fits no reading, they are taken to be apart."""
    total, inputs, outputs = tokens.total_tokens, tokens.input_tokens, tokens.output_tokens
    if inputs is None:
        outputs = thought if outputs is None else outputs
        return max(total - outputs, 0), outputs
    if outputs is None:
        return inputs, max(total - inputs, 0)
    readings = (cached, thought), (cached, 0), (0, thought), (0, 0)
    more = next((each for each in readings if sum(each) == total - inputs - outputs), readings[0])
    return inputs + more[0], outputs + more[1]
