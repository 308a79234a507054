"""Declaring an expert."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Generic

from typing_extensions import TypeForm, TypeVar

from retinue.core.acceptance import accept_name
from retinue.core.budget import Price
from retinue.core.context.summaries import SMALLEST_WINDOW
from retinue.core.errors import DefinitionError
from retinue.core.facts import FLOW
from retinue.core.step import Runtime
from retinue.definitions.hooks import Hook, check_hooks
from retinue.definitions.inputs import Input, Skill
from retinue.definitions.mcp import MCPServer
from retinue.definitions.tools import ExternalTool, Tool, ToolContext, as_tool, check_description
from retinue.definitions.workspace_tools import WORKSPACE_TOOLS, WorkspaceTool, workspace_tools

if TYPE_CHECKING:
    from pydantic_ai.models import Model

Output = TypeVar("Output", default=str, covariant=True)
_Launcher = TypeVar("_Launcher", default=Any)

_NO_TYPE: Any = None  # With `| None` beside it, mypy does not read `A | B` as a `TypeForm`.


@dataclass(frozen=True)
class DelegationTool(Generic[_Launcher]):
    """One of the six tools, as handed out by a launcher, which holds experts in its turn."""

    name: str
    launcher: _Launcher


DeclaredTool = Tool[..., Any] | ExternalTool | DelegationTool | MCPServer | WorkspaceTool


@dataclass(frozen=True, eq=False)
class Expert(Generic[Output]):
    """A definition: instructions, a model and tools. It holds no conversation.

    Args:
        id: Sessions are bound to this, so keep it when the rest changes.
        model: `provider:name`, or any pydantic-ai model. Without one, the app's serves.
        description: What other experts read when they choose whom to delegate to.
        instructions: Text, or a function of the `ToolContext`, called before each model call.
        tools: Functions, `@tool`s, `ExternalTool`s, `MCPServer`s, a launcher's tools and
            `workspace_tools()`.
        inputs: The files, repositories and memory stores that its new sessions begin with.
        skills: The skills that it is told of. A new session pins a version of each.
        model_settings: pydantic-ai's model settings, such as `max_tokens`.
        output_type: A type that pydantic can validate, which the final answer must be JSON for.
        output_schema: The same as a JSON Schema, in place of `output_type`.
        context_window: How many tokens the model takes, if not what its provider lists.
        price: What the model costs, if not what its provider lists.
        runtime: What produces its messages, if not a model.
        hooks: What checks or changes its prompts, requests, replies, calls and results, in order.
        fallback: The models to try, in order, while `model` is down, rate-limited or out of credit.
        advisor: Whom it may ask for advice, with the tool `advisor`. That reads its conversation.
        grader: Who grades its answers to a prompt with an `Outcome`. By default, its own model,
            with those of its workspace tools that are not `write` or `edit`.
    """

    id: str
    _: KW_ONLY
    model: "str | Model | None" = None
    description: str = ""
    instructions: str | Callable[[ToolContext], str | Awaitable[str]] = ""
    tools: Sequence[Callable[..., Any] | DeclaredTool] = ()
    inputs: Sequence[Input] = ()
    skills: Sequence[Skill] = ()
    model_settings: Mapping[str, Any] | None = None
    output_type: TypeForm[Output] = _NO_TYPE
    output_schema: Mapping[str, Any] | None = None
    context_window: int | None = None
    price: Price | None = None
    runtime: Runtime | None = None
    hooks: Sequence[Hook] = ()
    fallback: "Sequence[str | Model]" = ()
    advisor: "Expert[Any] | None" = None
    grader: "Expert[Any] | None" = None

    def __post_init__(self) -> None:
        accept_name(self.id, "expert id")
        if not isinstance(self.instructions, str) and not callable(self.instructions):
            raise DefinitionError(f"Expert {self.id}: instructions must be text or a function.")
        check_description(f"Expert {self.id}", self.description)
        check_model(f"Expert {self.id}", self.model)
        object.__setattr__(self, "fallback", _check_fallback(self))
        _check_advisor_and_grader(self)
        object.__setattr__(self, "hooks", check_hooks(f"Expert {self.id}", self.hooks))
        if not isinstance(self.model_settings, Mapping | None):
            raise DefinitionError(f"Expert {self.id}: model_settings must be a mapping.")
        if self.runtime is not None and not hasattr(self.runtime, "step"):
            raise DefinitionError(f"Expert {self.id}: {self.runtime!r:.80} is not a runtime.")
        if not isinstance(self.tools, list | tuple):
            raise DefinitionError(f"Expert {self.id}: tools must be a list.")
        if self.tools and getattr(self.runtime, "remote", False):
            raise DefinitionError(f"Expert {self.id}: a remote agent cannot call our tools.")
        if self.output_type is not None and self.output_schema is not None:
            raise DefinitionError(f"Expert {self.id}: give output_type or output_schema, not both.")
        window = self.context_window
        if window is not None and (type(window) is not int or window < SMALLEST_WINDOW):
            raise DefinitionError(
                f"Expert {self.id}: context_window must be {SMALLEST_WINDOW} tokens or more."
            )
        if self.price is not None and not isinstance(self.price, Price):
            raise DefinitionError(f"Expert {self.id}: price must be a Price.")
        for name, kind, what in (
            ("inputs", Input, "File, Repository and Memory"),
            ("skills", Skill, "Skill"),
        ):
            given = getattr(self, name)
            if not isinstance(given, list | tuple) or not all(isinstance(i, kind) for i in given):
                raise DefinitionError(f"Expert {self.id}: {name} must be a list of {what}.")
            object.__setattr__(self, name, tuple(given))
        for item in self.tools:
            if advice := _advice_on(item):
                raise DefinitionError(f"Expert {self.id}: {advice}")
        object.__setattr__(self, "tools", tuple(self.tools))
        servers = [item.name for item in declared_tools(self) if isinstance(item, MCPServer)]
        if len(set(servers)) < len(servers):
            raise DefinitionError(f"Expert {self.id} has two MCP servers of one name. Rename one.")


def declared_tools(expert: Expert[Any]) -> list[DeclaredTool]:
    return [
        item
        if isinstance(item, Tool | ExternalTool | DelegationTool | MCPServer | WorkspaceTool)
        else as_tool(item)
        for item in expert.tools
    ]


def check_model(owner: str, model: object, what: str = "model") -> None:
    is_instance = hasattr(model, "request_stream") and not isinstance(model, type)
    if not (is_instance or isinstance(model, str | None)):
        raise DefinitionError(
            f'{owner}: {what} must be "provider:name" or an instance of a pydantic-ai model, not '
            f"{model!r:.80}."
        )


def _check_fallback(expert: Expert[Any]) -> "tuple[str | Model, ...]":
    owner, models = f"Expert {expert.id}", expert.fallback
    if not isinstance(models, list | tuple):
        raise DefinitionError(f"{owner}: fallback must be a list of models.")
    if models and expert.runtime is not None:
        raise DefinitionError(f"{owner} has a runtime of its own, so it cannot have a fallback.")
    for place, model in enumerate(models):
        if not model:
            raise DefinitionError(f"{owner}: fallback[{place}] is {model!r}. Name a model.")
        check_model(owner, model, f"fallback[{place}]")
        if model in (expert.model, *models[:place]):
            raise DefinitionError(f"{owner}: fallback[{place}] repeats an earlier model.")
    return tuple(models)


def _check_advisor_and_grader(expert: Expert[Any]) -> None:
    for name, given in ("advisor", expert.advisor), ("grader", expert.grader):
        if given is None:
            continue
        if not isinstance(given, Expert) or getattr(given.runtime, "kind", None) == FLOW:
            raise DefinitionError(
                f'Expert {expert.id}: {name} must be such as Expert("{name}", model=...), not '
                f"{given!r:.80}."
            )
    if expert.advisor and getattr(expert.runtime, "stateful", False):
        why = "keeps its own conversation, which an advisor cannot read"
        raise DefinitionError(f"Expert {expert.id} has a runtime that {why}.")
    if expert.grader and (expert.grader.output_type or expert.grader.output_schema):
        why = "a grader answers with its verdict, so it takes no output_type or output_schema"
        raise DefinitionError(f"Expert {expert.id}: {why}.")


def _advice_on(item: object) -> str | None:
    """For what people put among `tools` that is one step from being a tool."""
    match item:
        case str() if item in WORKSPACE_TOOLS:
            return f"a name is not a tool. Write *workspace_tools({item!r})."
        case list() | tuple():
            return "tools holds a list. Unpack it with *, as in tools=[*launcher.tools]."
        case Expert():
            return f"an expert is not a tool. To delegate, write *Launcher([{item.id}]).tools."
        case _ if type(item).__name__ == "Launcher":  # Its module imports this one.
            return "a launcher is not a tool. Write *launcher.tools."
        case _ if item is workspace_tools:
            return "workspace_tools is not a tool. Write *workspace_tools()."
    return None
