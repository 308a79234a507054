"""The four kinds of operation: each as the call that is stored, and its result as a value."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from math import inf
from typing import Any, Literal

import msgspec

from retinue.core.acceptance import accept_prompt, is_name
from retinue.core.content import Content, Text, ToolResult, text_of
from retinue.core.errors import RunFailed, StepFailed, StepIndeterminate
from retinue.core.facts import Failure
from retinue.core.limits import Limits
from retinue.definitions import flows as d
from retinue.definitions.expert import Expert
from retinue.definitions.returns import as_content
from retinue.definitions.team import Team
from retinue.engine.experts.loaded import LoadedExpert, LoadedTeam
from retinue.engine.flows import values
from retinue.engine.flows.steps import StepTool
from retinue.engine.flows.values import Mistake, as_arguments


@dataclass(slots=True)
class Described:
    """An operation as the log has it, with what it takes to begin it and to read its result."""

    key: str
    kind: Literal["step", "run", "ask", "sleep"]
    target: str
    arguments_json: str
    read: Callable[[str], Any]
    tool: StepTool | None = None
    task: Content = ()
    thread: str | None = None
    seconds: float | None = None  # of a sleep, or a question's timeout
    until: float | None = None

    def value_of(self, result: ToolResult) -> Any:
        """Raises what the flow may catch, or a `Mistake`."""
        key, text = self.key, result.text
        if result.outcome == "ok":
            try:
                return self.read(text)
            except ValueError as error:
                how = f"has a result that does not fit its type ({error})"
                raise values.changed(key, how) from None
        if self.kind == "run":
            failure = msgspec.json.decode(text, type=Failure)
            why = f"The run {key!r} failed. {failure.message}"
            if failure.code == "budget_reached":
                why += " For a flow, retry the turn instead: a prompt would start it afresh."
            raise RunFailed(why, code=failure.code, key=key)
        if self.kind == "ask" and result.outcome == "denied":
            return None
        if result.outcome == "indeterminate":
            raise StepIndeterminate(f"The step {key!r} was cut short. {text}", key=key)
        code = "step_denied" if result.outcome == "denied" else None
        raise StepFailed(f"The {self.kind} {key!r} failed. {text}", code=code, key=key)


def describe(
    key: str, request: d.Request, flow: LoadedExpert, team: LoadedTeam, limits: Limits
) -> Described:
    """Raises `Mistake`."""
    if not is_name(key):
        raise Mistake(f"A key is 1 to 200 printable characters, not {key!r:.80}.")
    try:
        match request:
            case d.Step():
                tool = StepTool(key, request)
                return Described(key, "step", tool.name, tool.arguments_json, tool.read, tool)
            case d.Delegation():
                return _run(key, request, flow, team, limits)
            case d.Question():
                return _ask(key, request)
            case d.Sleep():
                return _sleep(key, request)
    except (ValueError, TypeError, NameError, RecursionError, OverflowError) as error:
        raise Mistake(f"The operation {key!r} cannot be done. {error}") from None


def _run(
    key: str, request: d.Delegation, flow: LoadedExpert, team: LoadedTeam, limits: Limits
) -> Described:
    expert, thread = request.expert, request.thread
    if not isinstance(expert, Expert | Team):
        raise ValueError(f"Give flow.run an expert, and not {expert!r:.80}.")
    if expert.id not in flow.role.spawn:
        raise ValueError(f"Add {expert.id} to @flow(experts=[...]).")
    if thread is not None and not is_name(thread):
        raise ValueError(f"A thread's name is 1 to 200 printable characters, not {thread!r:.80}.")
    task = accept_prompt(as_content(request.task), limits, "task")
    arguments: dict[str, Any] = {"task": text_of(task), **({"thread": thread} if thread else {})}
    if files := [sha256(part.data).hexdigest() for part in task if not isinstance(part, Text)]:
        arguments["attachments"] = files
    read = _reader_of(team.members[expert.id])
    return Described(key, "run", expert.id, as_arguments(arguments), read, task=task, thread=thread)


def _reader_of(expert: LoadedExpert) -> Callable[[str], Any]:
    if isinstance(runtime := expert.runtime, d.FlowRuntime) and not expert.structure:
        return str if runtime.answer_type is str else lambda text: values.load(text, Any)
    if expert.expert.output_type not in (None, str):
        return lambda text: values.load(text, expert.expert.output_type)
    return expert.structure.parse if expert.structure else str


def _ask(key: str, request: d.Question) -> Described:
    try:
        schema = values.adapter_of(request.type).json_schema()
    except Exception as error:
        raise ValueError(f"Give it a type that pydantic can validate ({error}).") from None
    arguments = {"question": values.plain(request.question), "schema": schema}
    timeout = None if request.timeout is None else _seconds(request.timeout)

    def read(text: str) -> Any:
        return text if request.type is str else values.load(text, request.type)

    return Described(key, "ask", key, as_arguments(arguments), read, seconds=timeout)


def _sleep(key: str, request: d.Sleep) -> Described:
    if not isinstance(length := request.length, datetime):
        seconds = _seconds(length)
        arguments = as_arguments({"seconds": seconds})
        return Described(key, "sleep", "sleep", arguments, _none, seconds=seconds)
    if length.utcoffset() is None:
        raise ValueError("Give its time a zone, as flow.now() has.")
    arguments = as_arguments({"until": length.astimezone(UTC).isoformat()})
    return Described(key, "sleep", "sleep", arguments, _none, until=length.timestamp())


def _seconds(length: float | timedelta) -> float:
    seconds = length.total_seconds() if isinstance(length, timedelta) else length
    if type(seconds) not in (int, float) or not abs(seconds) < inf:
        raise ValueError(f"Give it seconds or a timedelta, and not {length!r:.80}.")
    return max(float(seconds), 0)


def _none(text: str) -> None:
    return None
