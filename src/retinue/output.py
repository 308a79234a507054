"""What `subscribe_output` gives. `item.channel` narrows an `OutputItem` to one of these."""

from retinue.core.output import (
    MessageItem,
    OutputItem,
    ProgressItem,
    ResetItem,
    RunItem,
    ThoughtItem,
    TicketItem,
    ToolItem,
)

__all__ = [
    "MessageItem",
    "OutputItem",
    "ProgressItem",
    "ResetItem",
    "RunItem",
    "ThoughtItem",
    "TicketItem",
    "ToolItem",
]
