"""The names that `retinue` exports."""

from retinue.app.app import App
from retinue.app.session import Session
from retinue.app.turn import Turn
from retinue.app.workspace import CommandResult, SessionWorkspace
from retinue.catalog.credentials import Credential
from retinue.catalog.entries import MemoryEntry
from retinue.catalog.files import StoredFile
from retinue.catalog.memories import MemoryStore
from retinue.catalog.skills import SkillVersion, StoredSkill
from retinue.core.budget import Budget, Price
from retinue.core.content import (
    Citation,
    Document,
    Image,
    Message,
    ProviderToolUse,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
)
from retinue.core.errors import (
    AppClosed,
    BindingMismatch,
    DefinitionError,
    InvalidInput,
    LimitExceeded,
    NotFound,
    Refused,
    Rejected,
    RequestConflict,
    RetinueError,
    RunFailed,
    SessionClosed,
    SessionExists,
    SessionNotFound,
    StepFailed,
    StepIndeterminate,
    StorageError,
    TicketError,
    TurnFailed,
    TurnInterrupted,
    TurnNotFound,
)
from retinue.core.facts import Ticket
from retinue.core.limits import Limits
from retinue.core.manifest import Manifest
from retinue.core.outcome import Outcome
from retinue.core.output import OutputItem
from retinue.core.run_tree import RunNode
from retinue.core.scope import Scope
from retinue.core.status import SessionStatus, Status
from retinue.core.usage import Usage
from retinue.definitions.environments import Container, Local, Sandbox, Secret
from retinue.definitions.expert import Expert
from retinue.definitions.flows import Flow, flow
from retinue.definitions.hooks import Ask, Hook, Reject, Retry
from retinue.definitions.inputs import File, Memory, Repository, Skill
from retinue.definitions.listeners import Listener, Webhook
from retinue.definitions.mcp import MCPServer
from retinue.definitions.model_limit import ModelLimit
from retinue.definitions.team import Launcher, Team
from retinue.definitions.tools import ExternalTool, ToolContext, tool
from retinue.definitions.workspace_tools import workspace_tools
from retinue.events import Event
from retinue.runtimes.a2a import A2A
from retinue.runtimes.acp import ACP
from retinue.service.history import ThreadHistory
from retinue.service.listeners import ListenerInfo, Undelivered
from retinue.service.listing import Page, SessionInfo
from retinue.service.schedules import Schedule, ScheduleRun
from retinue.views.requests import SentRequest
from retinue.workspace.outputs import OutputFile

__all__ = [
    "A2A",
    "ACP",
    "App",
    "AppClosed",
    "Ask",
    "BindingMismatch",
    "Budget",
    "Citation",
    "CommandResult",
    "Container",
    "Credential",
    "DefinitionError",
    "Document",
    "Event",
    "Expert",
    "ExternalTool",
    "File",
    "Flow",
    "Hook",
    "Image",
    "InvalidInput",
    "Launcher",
    "LimitExceeded",
    "Limits",
    "Listener",
    "ListenerInfo",
    "Local",
    "MCPServer",
    "Manifest",
    "Memory",
    "MemoryEntry",
    "MemoryStore",
    "Message",
    "ModelLimit",
    "NotFound",
    "Outcome",
    "OutputFile",
    "OutputItem",
    "Page",
    "Price",
    "ProviderToolUse",
    "Refused",
    "Reject",
    "Rejected",
    "Repository",
    "RequestConflict",
    "RetinueError",
    "Retry",
    "RunFailed",
    "RunNode",
    "Sandbox",
    "Schedule",
    "ScheduleRun",
    "Scope",
    "Secret",
    "SentRequest",
    "Session",
    "SessionClosed",
    "SessionExists",
    "SessionInfo",
    "SessionNotFound",
    "SessionStatus",
    "SessionWorkspace",
    "Skill",
    "SkillVersion",
    "Status",
    "StepFailed",
    "StepIndeterminate",
    "StorageError",
    "StoredFile",
    "StoredSkill",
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
    "Undelivered",
    "Usage",
    "Webhook",
    "flow",
    "tool",
    "workspace_tools",
]
