"""What the SDK's chat transport sends. It has no package for Python, so these follow its source."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue, StrictBool
from pydantic.alias_generators import to_camel

from retinue.server.wire import Id, Wire


class _ClientsOwn(BaseModel):
    """The client's messages also hold what only it needs, which is passed over."""

    model_config = ConfigDict(alias_generator=to_camel)


class UIApproval(_ClientsOwn):
    approved: StrictBool | None = None
    reason: str | None = None


class UIPart(_ClientsOwn):
    """The fields that are read, of every type of part."""

    type: str
    state: str | None = None
    text: str | None = None
    url: str | None = None
    media_type: str | None = None
    filename: str | None = None
    tool_call_id: str | None = None
    provider_executed: bool | None = None
    output: Any = None
    error_text: str | None = None
    approval: UIApproval | None = None


class UIMessage(_ClientsOwn):
    id: Id
    role: Literal["system", "user", "assistant"]
    parts: list[UIPart]
    metadata: Any = None


class ChatRequest(Wire):
    """Tools, hooks and instructions read `context` as `context.turn`."""

    id: Id
    messages: Annotated[list[UIMessage], Field(min_length=1)]
    trigger: Literal["submit-message", "regenerate-message"] = "submit-message"
    message_id: Id | None = Field(None, alias="messageId")
    context: dict[str, JsonValue] | None = None

    @property
    def subject(self) -> UIMessage:
        """The user's message that is to be answered, or the assistant's that is to go on."""
        named = (message for message in self.messages if message.id == self.message_id)
        return next(named, self.messages[-1])


class MessageToStop(Wire):
    """The id of the assistant's message. Without it, every turn of the chat is stopped."""

    message_id: Id | None = Field(None, alias="messageId")
