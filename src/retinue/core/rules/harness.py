"""Steps that act before they answer, as a harness's do.

While its step is open, a run waits, wakes and takes slots as any other does, but the step stays
due and its driver stays with it. Such a step is never taken twice.
"""

from retinue.core import commands as c
from retinue.core import facts as f
from retinue.core.decision import Decision
from retinue.core.rules import calls, hooks, tickets
from retinue.core.state import Made, Run, runs_here
from retinue.core.status import Status
from retinue.core.usage import Usage

CUT_SHORT = (
    "Your last answer was cut short by a restart. What you had begun may or may not have taken "
    "effect. Find out which, and go on with the task."
)


def decide(d: Decision, run: Run, command: c.OpenStepCommand) -> None:
    match command:
        case c.RecordOpening() if not run.in_step:
            d.emit(run, f.StepOpened())
        case c.RecordCall() if veto := hooks.veto(command.rulings):  # It cannot be asked again.
            hooks.record(d, run, command.rulings)
            d.end(run, Status.FAILED, hooks.failure(veto))
        case c.RecordCall(call=call) if call.id != run.last_call:
            hooks.record(d, run, command.rulings)
            parts = (*command.said, call)
            d.emit(run, f.ModelReplied(parts, Usage(), command.model, command.opaque, interim=True))
            if command.plan is not None:
                calls.open_call(d, run, call, command.plan, command.role)
        case c.AskApproval(call=call) if isinstance(run.calls.get(call.id), Made):
            tickets.open_ticket(d, run, call, c.OpenTicket("approval"))
        case c.EndCall() if (held := run.calls.get(command.call_id)) and not runs_here(held):
            hooks.record(d, run, command.rulings)
            if command.content is None:
                d.abandon_call(run, held, "Its caller stopped waiting for it.")
            else:
                d.close_call(run, held, command.content, command.outcome)


def recover(d: Decision, run: Run) -> None:
    """Nobody is left to read the results of its calls."""
    for held in run.calls.values():
        d.abandon_call(run, held, "The step was cut short first.")
    d.emit(run, f.RunRecovered())
    d.emit(run, f.NoteAdded(CUT_SHORT))
