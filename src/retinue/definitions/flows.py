"""Declaring a flow, and the operations that its function may await."""

import inspect
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from typing import Any, Generic, Literal, Protocol, TypeVar, get_type_hints, overload

from typing_extensions import TypeForm

from retinue.core.errors import DefinitionError
from retinue.core.facts import FLOW
from retinue.core.step import Fault, Host, Traits, TranscriptView
from retinue.definitions.expert import Expert
from retinue.definitions.hooks import Hook
from retinue.definitions.team import Definition, Launcher, Team
from retinue.definitions.tools import Deps, ToolContext

T = TypeVar("T")

Function = Callable[..., Coroutine[Any, Any, T]]


@dataclass(frozen=True, slots=True)
class Step:
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    options: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Delegation:
    expert: Definition
    task: object
    thread: str | None


@dataclass(frozen=True, slots=True)
class Question:
    question: object
    type: Any
    timeout: float | timedelta | None


@dataclass(frozen=True, slots=True)
class Sleep:
    length: float | timedelta | datetime


Request = Step | Delegation | Question | Sleep


class Scheduler(Protocol):
    """What runs a flow's function."""

    now: float

    def perform(self, key: str, request: Request) -> Awaitable[Any]: ...

    def join(
        self, parts: Sequence[Awaitable[Any]], until: Literal["all", "failure", "first"]
    ) -> Awaitable[Any]: ...


class Flow(Generic[Deps]):
    """What a flow's function is given. It may await these methods, coroutines that are made of
    them, and nothing else.

    Each operation has a key, unique in the run. To recover, the function runs again from its start,
    and an operation that has finished gives its stored result at once. So the function must do the
    same again, given the same results: put whatever else it needs in a step.
    """

    def __init__(self, scheduler: Scheduler, context: ToolContext[Deps]) -> None:
        self._scheduler = scheduler
        self.context = context
        """The ids of its session and turn, the session's metadata, and the app's `deps`."""

    @overload
    async def step(
        self, key: str, function: Callable[..., Awaitable[T]], /, *args: Any, **kwargs: Any
    ) -> T: ...
    @overload
    async def step(
        self, key: str, function: Callable[..., T], /, *args: Any, **kwargs: Any
    ) -> T: ...
    async def step(
        self, key: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Any:
        """Call a function or a `@tool`, at most once unless it is idempotent.

        Its arguments and its result must have a JSON form, and the result comes back as the
        function's annotated type. Raises `StepFailed`, or `StepIndeterminate`.

        The keywords `idempotent`, `approval`, `approval_timeout` and `timeout` are as in `tool`.
        With `retries`, a function that raises is called again that many times, after growing
        pauses; it must be idempotent.
        """
        options = {name: kwargs.pop(name) for name in STEP_OPTIONS if name in kwargs}
        return await self._scheduler.perform(key, Step(function, args, kwargs, options))

    async def run(
        self, key: str, expert: Expert[T] | Team[T], task: object, *, thread: str | None = None
    ) -> T:
        """Give one of the flow's experts a task, and return its answer. Raises `RunFailed`.

        The task is a prompt, or anything else as JSON. Runs that name the same `thread` take turns
        on it, and remember each other, in later turns of the session too.
        """
        answer: T = await self._scheduler.perform(key, Delegation(expert, task, thread))
        return answer

    @overload
    async def ask(self, key: str, question: object) -> str: ...
    @overload
    async def ask(self, key: str, question: object, type: TypeForm[T]) -> T: ...
    @overload
    async def ask(
        self, key: str, question: object, type: TypeForm[T], *, timeout: float | timedelta | None
    ) -> T | None: ...
    @overload
    async def ask(
        self, key: str, question: object, *, timeout: float | timedelta | None
    ) -> str | None: ...
    async def ask(
        self,
        key: str,
        question: object,
        type: Any = str,
        *,
        timeout: float | timedelta | None = None,
    ) -> Any:
        """Open a ticket, and return what `submit_result` gives it, or None after `timeout`."""
        return await self._scheduler.perform(key, Question(question, type, timeout))

    async def sleep(self, key: str, length: float | timedelta | datetime) -> None:
        """Wait for so long, or until a time that has a zone, and hold nothing meanwhile."""
        await self._scheduler.perform(key, Sleep(length))

    @overload
    async def gather(
        self, *parts: Awaitable[T], return_exceptions: Literal[False] = False
    ) -> list[T]: ...
    @overload
    async def gather(
        self, *parts: Awaitable[T], return_exceptions: bool
    ) -> list[T | Exception]: ...
    async def gather(self, *parts: Awaitable[Any], return_exceptions: bool = False) -> list[Any]:
        """Do these at once, and return their results in the same order.

        A failure stops the others and is raised, unless `return_exceptions` puts it in the list.
        """
        until: Literal["all", "failure"] = "all" if return_exceptions else "failure"
        results: list[Any] = await self._scheduler.join(parts, until)
        return results

    async def first(self, *parts: Awaitable[T]) -> T:
        """The result, or the failure, of whichever ends first. The others are stopped.

        They get `CancelledError`, and may still await operations to clean up.
        """
        result: T = await self._scheduler.join(parts, "first")
        return result

    def now(self) -> datetime:
        """When the latest result came, or else when the run began. The same on every replay."""
        return datetime.fromtimestamp(self._scheduler.now, UTC)


STEP_OPTIONS = ("idempotent", "approval", "approval_timeout", "timeout", "retries")


@dataclass(frozen=True)
class FlowRuntime:
    """What a flow has in place of a model. `prompt_type` is empty if it takes no prompt."""

    function: Function[Any]
    prompt_type: Any
    answer_type: Any
    most_steps: int | None

    kind = name = FLOW
    steerable = False
    stateful = True

    async def traits(self) -> Traits:
        return Traits()

    async def step(self, transcript: TranscriptView, host: Host) -> Fault:
        return Fault("runtime_failed", "The thread began under another runtime than a flow's.")

    async def aclose(self) -> None:
        """It holds nothing."""


@overload
def flow(function: Function[T], /) -> Expert[T]: ...
@overload
def flow(
    *,
    id: str | None = None,
    description: str | None = None,
    experts: Sequence[Definition] = (),
    max_concurrency: int | None = None,
    max_depth: int = 3,
    hooks: Sequence[Hook] = (),
) -> Callable[[Function[T]], Expert[T]]: ...
def flow(function: Function[Any] | None = None, /, **options: Any) -> Any:
    """Make an expert of an async function, which takes a `Flow` and then the prompt.

    The prompt comes as text, as `Parts` with its attachments, or validated from JSON, by its
    annotation. What the function returns is the run's answer.

    Args:
        id: Sessions are bound to this. By default, the function's name.
        description: What other experts read about it. By default, the docstring.
        experts: The experts, teams and flows that it may `run`.
        max_concurrency: How many runs, and how many steps, may work at once. By default 4 runs,
            and `Limits.tool_calls_per_reply` steps.
        max_depth: How many levels of runs there may be below it.
        hooks: For its prompts and its steps.
    """
    if function is None:
        return lambda function: _expert_of(function, **options)
    return _expert_of(function, **options)


def _expert_of(
    function: Function[Any],
    *,
    id: str | None = None,
    description: str | None = None,
    experts: Sequence[Definition] = (),
    max_concurrency: int | None = None,
    max_depth: int = 3,
    hooks: Sequence[Hook] = (),
) -> Expert[Any]:
    if not inspect.iscoroutinefunction(function):
        raise DefinitionError(f"{function!r:.80} cannot be a flow. Write it with `async def`.")
    id = id or getattr(function, "__name__", "")
    if max_concurrency is not None and (type(max_concurrency) is not int or max_concurrency < 1):
        raise DefinitionError(f"Flow {id}: max_concurrency must be at least 1.")
    prompt_type, answer_type = _types_of(id, function)
    tools = Launcher(experts, max_concurrency or 4, max_depth).tools if experts else []
    return Expert(
        id,
        description=inspect.getdoc(function) or "" if description is None else description,
        tools=tools,
        output_type=None if answer_type in (Any, type(None)) else answer_type,
        runtime=FlowRuntime(function, prompt_type, answer_type, max_concurrency),
        hooks=hooks,
    )


def _types_of(id: str, function: Function[Any]) -> tuple[Any, Any]:
    signature = inspect.signature(function)
    names = list(signature.parameters)[:2]
    try:
        signature.bind(*names or ["flow"])
        prompt = annotation_of(function, names[1], str) if names[1:] else signature.empty
        return prompt, annotation_of(function, "return", Any)
    except TypeError:
        raise DefinitionError(f"Flow {id} must take a Flow, and at most the prompt.") from None
    except NameError as error:
        raise DefinitionError(f"Flow {id}: an annotation cannot be read: {error}.") from None


def annotation_of(function: Callable[..., Any], name: str, default: Any) -> Any:
    """Just this one is evaluated, since others may name what only a type checker imports."""
    source = inspect.unwrap(getattr(function, "func", function))
    if inspect.isclass(source) and name == "return":
        return source
    if not inspect.isroutine(source):
        source = source.__init__ if inspect.isclass(source) else type(source).__call__
    if name not in (written := getattr(source, "__annotations__", {})):
        return default
    holder = SimpleNamespace(__annotations__={name: written[name]})
    return get_type_hints(holder, getattr(source, "__globals__", {}), include_extras=True)[name]
