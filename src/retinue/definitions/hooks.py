"""Declaring hooks: what they are shown, and the verdicts that they can give."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import (
    TYPE_CHECKING,
    Any,
    Generic,
    Self,
    TypeAlias,
    TypedDict,
    TypeVar,
    Unpack,
    get_args,
)

from retinue.core.acceptance import PromptContent, is_name
from retinue.core.content import Document, Image, Message, Text, text_of
from retinue.core.errors import DefinitionError
from retinue.core.status import HookPoint
from retinue.core.step import ToolSpec
from retinue.definitions.returns import as_content
from retinue.definitions.tools import Deps, ToolContext

if TYPE_CHECKING:
    from pydantic_ai.models import Model

T = TypeVar("T")

Verdict: TypeAlias = T | Awaitable[T | None] | None


@dataclass(frozen=True)
class Reject:
    """Let it go no further. The reason is stored and shown: do not quote what it stops."""

    reason: str = ""


@dataclass(frozen=True)
class Retry:
    """Discard the reply, tell the model the reason, and ask it again: twice in a row at most."""

    reason: str


@dataclass(frozen=True)
class Ask:
    """Have a person approve the call."""


class Parts(tuple[Text | Image | Document, ...]):
    """The content of a prompt or of a result: a tuple of `Text`, `Image` and `Document`."""

    @property
    def text(self) -> str:
        """Its text, without the attachments."""
        return text_of(self)

    def map_text(self, change: Callable[[str], str]) -> "Parts":
        """With each `Text` passed through a function. Attachments stay as they are."""
        return Parts(Text(change(p.text)) if isinstance(p, Text) else p for p in self)


class _RequestChanges(TypedDict, total=False):
    instructions: str
    tools: Sequence[ToolSpec]
    model: "str | Model"
    model_settings: Mapping[str, Any]
    note: str


@dataclass(frozen=True, kw_only=True)
class ModelRequest:
    """What `before_model` is shown. `model` is None for an expert with a runtime of its own."""

    instructions: str
    tools: Sequence[ToolSpec]
    model: "str | Model | None"
    model_settings: Mapping[str, Any]
    messages: Sequence[Message]
    note: str = ""

    def replace(self, **changes: Unpack[_RequestChanges]) -> Self:
        """With changes, for this request alone. A `note` is text to put after the messages."""
        return replace(self, **changes)


@dataclass(frozen=True, kw_only=True)
class Call:
    """What `before_tool` is shown. Valid `arguments` come as they would run, defaults included."""

    id: str
    name: str
    arguments: Mapping[str, Any]

    def replace(self, *, arguments: Mapping[str, Any]) -> Self:
        """With other arguments, which are validated as the model's are."""
        return replace(self, arguments=arguments)


@dataclass(frozen=True, kw_only=True)
class ModelReply:
    """What `after_model` is shown."""

    text: str
    thinking: str
    calls: Sequence[Call]

    def replace(self, *, text: str) -> Self:
        """With other text, and without its thinking, which could repeat what was replaced."""
        return replace(self, text=text, thinking="")


@dataclass(frozen=True, kw_only=True)
class CallResult:
    """What `after_tool` is shown. If the tool raised an `exception`, `content` describes that."""

    content: Parts
    is_error: bool
    exception: Exception | None = None

    @property
    def text(self) -> str:
        """The text of its content."""
        return self.content.text

    def replace(self, *, content: object, is_error: bool | None = None) -> Self:
        """With other content: anything that a tool may return."""
        failed = self.is_error if is_error is None else bool(is_error)
        return replace(self, content=Parts(as_content(content)), is_error=failed)


class Hook(Generic[Deps]):
    """Checks or changes what passes through an expert. Override any method, sync or async.

    Returning None changes nothing. A method that raises, or takes longer than `Limits.hook_time`,
    counts as a rejection. A verdict commits with what it governs, and is then never asked for
    again; one that a crash came before is.
    """

    streams: bool = False
    """Whether a reply's fragments may be shown before `after_model` has seen the whole."""

    name: str = ""
    """What events and sessions call it. By default, the name of its class."""

    def on_input(
        self, context: ToolContext[Deps], content: Parts
    ) -> Verdict[PromptContent | Reject]:
        """A user's prompt or steer, before it is stored."""
        return None

    def before_model(
        self, context: ToolContext[Deps], request: ModelRequest
    ) -> Verdict[ModelRequest | Reject]:
        """Each request, before it is sent."""
        return None

    def after_model(
        self, context: ToolContext[Deps], reply: ModelReply
    ) -> Verdict[ModelReply | Retry | Reject]:
        """Each reply, before it is stored or shown."""
        return None

    def before_tool(self, context: ToolContext[Deps], call: Call) -> Verdict[Call | Ask | Reject]:
        """Each call, of any kind of tool, before it runs or opens a ticket."""
        return None

    def after_tool(
        self, context: ToolContext[Deps], call: Call, result: CallResult
    ) -> Verdict[CallResult | Reject]:
        """What a call that ran has returned or raised, before that is stored."""
        return None


def name_of(hook: Hook) -> str:
    return hook.name or type(hook).__name__


def points_of(hook: Hook) -> list[HookPoint]:
    """Those that it overrides."""
    methods = {point: getattr(hook, point) for point in get_args(HookPoint)}
    return [p for p, m in methods.items() if getattr(m, "__func__", m) is not getattr(Hook, p)]


def check_hooks(owner: str, hooks: Sequence[Hook]) -> tuple[Hook, ...]:
    if not isinstance(hooks, list | tuple):
        raise DefinitionError(f"{owner}: hooks must be a list.")
    for place, hook in enumerate(hooks):
        where = f"{owner}: hooks[{place}]"
        if isinstance(hook, type) and issubclass(hook, Hook):
            raise DefinitionError(f"{where} is a class. Write {hook.__name__}().")
        if not isinstance(hook, Hook):
            raise DefinitionError(f"{where} must be an instance of a Hook, not {hook!r:.80}.")
        if not is_name(name_of(hook)):
            raise DefinitionError(f"{where} has {hook.name!r:.80} for a name. Give it a word.")
        if not points_of(hook):
            points = ", ".join(get_args(HookPoint))
            raise DefinitionError(f"{where}, {name_of(hook)}, overrides none of {points}.")
    return tuple(hooks)
