"""What is needed to go on with a thread. It travels in `opaque`, on each of its replies."""

from collections.abc import Sequence
from decimal import Decimal

import msgspec
from msgspec import Struct

from retinue.core.content import Message


class HarnessState(Struct, frozen=True):
    session_id: str  # the harness's
    instructions: str = ""  # a digest of the ones that it was last given
    cost: Decimal = Decimal(0)  # its running total, as far as that has been counted

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()


def last_snapshot(messages: Sequence[Message]) -> HarnessState | None:
    opaque = next((m.opaque for m in reversed(messages) if m.role == "assistant"), None)
    return msgspec.json.decode(opaque, type=HarnessState) if opaque else None
