"""`before_tool` and `after_tool`: a call before it is planned, and its result before it is kept."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec.structs import replace

from retinue.core.acceptance import accept_arguments, accept_part
from retinue.core.commands import Decline, Execute, OpenTicket, Plan, Ruled, Rulings
from retinue.core.content import CallOutcome, Content, Text, ToolCall, storable, with_arguments
from retinue.core.errors import InvalidInput
from retinue.core.limits import Limits
from retinue.core.rules.hooks import POINT_OF_ANSWER, failure, veto
from retinue.definitions.hooks import Call, CallResult, Parts
from retinue.definitions.tools import ToolContext
from retinue.engine.hooks.chain import HookChain, Unusable, expect
from retinue.tools.bound import RunContext, ToolError
from retinue.tools.toolbox import Toolbox


class Returned(NamedTuple):
    """What a call gave."""

    content: Content
    outcome: CallOutcome = "ok"
    exception: Exception | None = None


async def plan_call(
    hooks: HookChain, toolbox: Toolbox, call: ToolCall, context: RunContext, limits: Limits
) -> Plan:
    if "before_tool" not in hooks.at or call.name not in toolbox:
        return await plan_passed(hooks, toolbox, call, context)
    call, rulings = await before_tool(hooks, toolbox, call, context.public, limits)
    if stopped := veto(rulings):
        if stopped.verdict == "failed" and (invalid := _problem_with(toolbox, call)):
            return Ruled(Decline(invalid), rulings)  # That is the likely cause, and can be mended.
        why = f"The call was denied, and did not run. {failure(stopped).message}"
        return Ruled(Decline(why, "denied"), rulings)
    plan = await toolbox.plan(call, context)
    if any(ruling.verdict == "asked" for ruling in rulings):
        plan = _once_approved(plan, _arguments(toolbox, call))
    return _ruled(hooks, plan, rulings)


async def plan_passed(
    hooks: HookChain, toolbox: Toolbox, call: ToolCall, context: RunContext
) -> Plan:
    """For a call that `before_tool` has no more to say about."""
    return _ruled(hooks, await toolbox.plan(call, context), ())


async def before_tool(
    hooks: HookChain, toolbox: Toolbox, call: ToolCall, context: ToolContext, limits: Limits
) -> tuple[ToolCall, Rulings]:
    passed, rulings = await hooks.ask("before_tool", context, _Call(toolbox, limits), call)
    if passed != call and not veto(rulings):  # The last change says what runs.
        last = max(n for n, ruling in enumerate(rulings) if ruling.verdict == "replaced")
        changed = replace(rulings[last], arguments_json=passed.arguments_json)
        rulings = (*rulings[:last], changed, *rulings[last + 1 :])
    return passed, rulings


async def after_tool(
    hooks: HookChain, toolbox: Toolbox, call: ToolCall, context: ToolContext, result: Returned
) -> tuple[Returned, Rulings]:
    result, rulings = await hooks.ask("after_tool", context, _Result(toolbox, call), result)
    if stopped := veto(rulings):
        why = f"The call ran, but its result is withheld. {failure(stopped).message}"
        result = Returned((Text(why),), "denied")
    return result, rulings


def _ruled(hooks: HookChain, plan: Plan, rulings: Rulings) -> Plan:
    hooked = "after_tool" in hooks.at
    if hooks.at and isinstance(plan, OpenTicket):
        plan = replace(plan, hooks=hooks.names(POINT_OF_ANSWER[plan.kind]))
    return Ruled(plan, rulings, hooked) if rulings or hooked else plan


def _once_approved(plan: Plan, arguments: dict[str, Any]) -> Plan:
    match plan:
        case Decline() | OpenTicket(kind="approval"):
            return plan
        case Execute():
            return OpenTicket("approval", plan.idempotent, arguments=arguments)
    return OpenTicket("approval", True, arguments=arguments)  # It will only be planned again.


def _arguments(toolbox: Toolbox, call: ToolCall) -> dict[str, Any]:
    """Ones that cannot run are shown as they were written, so that a hook may mend them."""
    try:
        return toolbox.shown(call)
    except Exception:  # A user's validators run here.
        return call.arguments


def _problem_with(toolbox: Toolbox, call: ToolCall) -> str | None:
    with suppress(Exception):  # A user's validators run here.
        try:
            toolbox.shown(call)
        except ToolError as error:
            return storable(str(error))
    return None


def _as_shown(toolbox: Toolbox, call: ToolCall) -> Call:
    return Call(id=call.id, name=call.name, arguments=_arguments(toolbox, call))


@dataclass
class _Call:
    toolbox: Toolbox
    limits: Limits

    def show(self, value: ToolCall) -> tuple[object, ...]:
        return (_as_shown(self.toolbox, value),)

    def take(self, value: ToolCall, returned: Any) -> ToolCall:
        new = expect(Call, returned)
        if (new.id, new.name) != (value.id, value.name):
            raise Unusable("It may only change a call's arguments.")
        try:
            arguments = accept_arguments(new.arguments, self.limits)
        except InvalidInput:
            raise Unusable("The arguments that it gave are not a JSON object.") from None
        same = arguments == _arguments(self.toolbox, value)
        return value if same else with_arguments(value, arguments)


@dataclass
class _Result:
    toolbox: Toolbox
    call: ToolCall

    def show(self, value: Returned) -> tuple[object, ...]:
        content, failed = Parts(value.content), value.outcome != "ok"
        result = CallResult(content=content, is_error=failed, exception=value.exception)
        return _as_shown(self.toolbox, self.call), result

    def take(self, value: Returned, returned: Any) -> Returned:
        new = expect(CallResult, returned)
        outcome: CallOutcome = "error" if new.is_error else "ok"
        if new.is_error == (value.outcome != "ok"):
            outcome = value.outcome
        return Returned(tuple(map(accept_part, new.content)), outcome, value.exception)
