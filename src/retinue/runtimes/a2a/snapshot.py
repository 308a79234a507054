"""What is needed to go on with a thread. It travels in `opaque`, on each of its replies."""

from collections.abc import Sequence

import msgspec
from msgspec import Struct

from retinue.core.content import Message


class RemoteState(Struct, frozen=True, omit_defaults=True):
    context_id: str = ""
    task_id: str = ""  # of a task that has not been seen to end
    sending: str = ""  # the id of a message that the agent may or may not have
    following: bool = False  # whether the task is at work, or else has asked a question
    instructions: str = ""  # a digest of the ones that it was last given

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()


def last_snapshot(messages: Sequence[Message]) -> RemoteState:
    opaque = next((m.opaque for m in reversed(messages) if m.role == "assistant"), None)
    return msgspec.json.decode(opaque, type=RemoteState) if opaque else RemoteState()
