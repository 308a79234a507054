"""What becomes of one call: by its plan when it is made, and by its outcome when it has run."""

from retinue.core import commands as c
from retinue.core import facts as f
from retinue.core.content import ToolCall
from retinue.core.decision import Decision
from retinue.core.delegation.authority import Role
from retinue.core.delegation.perform import perform
from retinue.core.rules import hooks, tickets
from retinue.core.state import OpenCall, Run, Started


def open_call(
    d: Decision, run: Run, call: ToolCall, plan: c.Plan, role: Role, *, hooked: bool = False
) -> None:
    match plan:
        case c.Execute():
            d.emit(run, f.CallStarted(call.id, plan.idempotent))
        case c.OpenTicket():
            tickets.open_ticket(d, run, call, plan)
        case c.Decline():
            d.finish_call(run, call, plan.message, plan.outcome)
        case c.Ruled():
            hooks.record(d, run, plan.rulings)
            open_call(d, run, call, plan.plan, role, hooked=plan.hooked)
        case _:
            perform(d, d.latest(run), role, call, plan, hooked=hooked)


def decide(d: Decision, run: Run, held: OpenCall, command: c.RecordResult | c.Proceed) -> None:
    if not isinstance(held, Started):  # It has proceeded already.
        return
    match command:
        case c.Proceed() if held.result is None:
            open_call(d, run, held.call, command.plan, command.role)
        case c.RecordResult(rulings=()) if held.result and held.result.content == command.content:
            d.emit(run, f.CallFinished(held.result))
        case c.RecordResult():
            hooks.record(d, run, command.rulings)
            d.finish_call(run, held.call, command.content, command.outcome, command.read_at)
