"""The names that `retinue` exports."""

from retinue.app.app import App
from retinue.app.history import ThreadHistory
from retinue.app.listing import Page, SessionInfo
from retinue.app.session import Session, SessionStatus
from retinue.app.turn import Turn
from retinue.core.budget import Budget, Price
from retinue.core.content import Document, Image, Message, Text, Thinking, ToolCall, ToolResult
from retinue.core.errors import (
    AppClosed,
    BindingMismatch,
    DefinitionError,
    InvalidInput,
    LimitExceeded,
    NotFound,
    Refused,
    RequestConflict,
    RetinueError,
    SessionClosed,
    SessionExists,
    SessionNotFound,
    StorageError,
    TicketError,
    TurnFailed,
    TurnInterrupted,
    TurnNotFound,
)
from retinue.core.facts import Ticket
from retinue.core.limits import Limits
from retinue.core.output import OutputItem
from retinue.core.run_tree import RunNode
from retinue.core.scope import Scope
from retinue.core.status import Status
from retinue.core.usage import Usage
from retinue.definitions.expert import Expert
from retinue.definitions.mcp import MCPServer
from retinue.definitions.team import Launcher, Team
from retinue.definitions.tools import ExternalTool, ToolContext, tool

__all__ = [
    "App",
    "AppClosed",
    "BindingMismatch",
    "Budget",
    "DefinitionError",
    "Document",
    "Expert",
    "ExternalTool",
    "Image",
    "InvalidInput",
    "Launcher",
    "LimitExceeded",
    "Limits",
    "MCPServer",
    "Message",
    "NotFound",
    "OutputItem",
    "Page",
    "Price",
    "Refused",
    "RequestConflict",
    "RetinueError",
    "RunNode",
    "Scope",
    "Session",
    "SessionClosed",
    "SessionExists",
    "SessionInfo",
    "SessionNotFound",
    "SessionStatus",
    "Status",
    "StorageError",
    "Team",
    "Text",
    "Thinking",
    "ThreadHistory",
    "Ticket",
    "TicketError",
    "ToolCall",
    "ToolContext",
    "ToolResult",
    "Turn",
    "TurnFailed",
    "TurnInterrupted",
    "TurnNotFound",
    "Usage",
    "tool",
]
