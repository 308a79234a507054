"""What happens before a step, and what follows from its reply or its fault."""

from msgspec.structs import replace

from retinue.core import budget, joins, steering, tickets
from retinue.core import commands as c
from retinue.core import facts as f
from retinue.core.content import ToolCall
from retinue.core.decision import Decision
from retinue.core.delegation.authority import Role
from retinue.core.delegation.perform import perform
from retinue.core.facts import Failure
from retinue.core.state import Run, State
from retinue.core.status import Status
from retinue.core.step import OVERFLOW, Fault

FIRST_BACKOFF = 0.5
LONGEST_BACKOFF = 30.0
MOST_REJECTIONS = 2

_UNFINISHED = {
    "length": Failure(
        "reply_cut_off",
        "The model reached its token limit before it finished its answer. The part it wrote is in "
        "the history. Raise max_tokens in the expert's model_settings, or ask it to go on.",
    ),
    "refusal": Failure("refusal", "The model, or its provider's filter, refused to answer."),
}


def decide(d: Decision, run: Run, command: c.StepCommand) -> None:
    match command:
        case c.BeginStep():
            _begin(d, run, command)
        case c.RecordSummary():
            _summary(d, run, command.summary)
        case c.RecordReply():
            _reply(d, run, command)
        case c.RecordFault():
            _fault(d, run, command)


def _begin(d: Decision, run: Run, command: c.BeginStep) -> None:
    if over := _over_budget(d.state, run, command.unpriced):
        d.end(d.turn_of(run).root, Status.FAILED, over)
    elif run.replies >= d.limits.model_calls_per_run:
        why = f"The run made {run.replies} model calls (Limits.model_calls_per_run) and no answer."
        d.end(run, Status.FAILED, Failure("model_call_limit", why))
    else:
        if command.trace and not run.trace:
            d.emit(run, f.RunTraced(command.trace))
        steering.deliver(d, run, answered=False)


def _over_budget(state: State, run: Run, unpriced: str | None) -> Failure | None:
    if state.budget is None:
        return None
    if unpriced and state.budget.usd is not None:
        refusal = budget.unpriced(run.expert_id, unpriced)
        return Failure(refusal.code, str(refusal))
    if used := budget.reached(state.budget, state.usage.total_tokens, state.spent):
        why = f"The session has used {used}. Raise the budget, and send a prompt to go on."
        return Failure("budget_reached", why)
    return None


def _summary(d: Decision, run: Run, summary: f.SummaryDrafted | f.Summarised) -> None:
    """What the run still has to hear of is listed by us, so that no model can leave it out."""
    if isinstance(summary, f.Summarised) and (outstanding := joins.outstanding(d, run)):
        summary = replace(summary, text=f"{summary.text}\n\n{outstanding}")
    d.emit(run, summary)


def _reply(d: Decision, run: Run, command: c.RecordReply) -> None:
    reply = command.reply
    if command.defined:
        d.emit(run, command.defined)
    replied = f.ModelReplied(reply.parts, reply.usage, reply.model, reply.opaque, command.output)
    d.emit(run, replied)
    calls = replied.calls
    if reply.stop == "refusal" or (reply.stop == "length" and not calls):
        d.end(run, Status.FAILED, _UNFINISHED[reply.stop])
    elif not calls:
        _conclude(d, d.latest(run), command.objection)
    else:
        for index, (call, plan) in enumerate(zip(calls, command.plans, strict=True)):
            if index >= (most := d.limits.tool_calls_per_reply):
                plan = c.Reject(f"Not run: a reply may make {most} calls. Make this one next.")
            elif reply.stop == "length" and call is calls[-1]:
                plan = c.Reject("Not run: the token limit cut this call off. Make it shorter.")
            open_call(d, run, call, plan, command.role)


def open_call(d: Decision, run: Run, call: ToolCall, plan: c.Plan, role: Role) -> None:
    match plan:
        case c.Execute():
            d.emit(run, f.CallStarted(call.id, plan.idempotent))
        case c.Ask():
            tickets.open_ticket(d, run, call, plan)
        case c.Reject():
            d.finish_call(run, call, plan.message, "error")
        case _:
            perform(d, d.latest(run), role, call, plan)


def _conclude(d: Decision, run: Run, objection: str | None) -> None:
    """The run has answered. That is its end, unless there is something that it has yet to read."""
    if steering.deliver(d, run, answered=True) or joins.hold_at_barrier(d, run):
        return
    if objection is None:
        d.end(run, Status.SUCCEEDED)
    elif run.rejections < MOST_REJECTIONS:
        again = "Answer again, with only the corrected JSON."
        d.emit(run, f.AnswerRejected(f"Your answer was not accepted. {objection}\n{again}"))
    else:
        why = f"None of {run.rejections + 1} answers had the structure asked for. {objection}"
        d.end(run, Status.FAILED, Failure("invalid_output", why))


def _indeterminate(fault: Fault) -> Fault:
    why = f"{fault.message}\nWhat it had begun may or may not have taken effect."
    return Fault("step_indeterminate", why, replace(fault.usage, partial=True))


def _fault(d: Decision, run: Run, command: c.RecordFault) -> None:
    fault = _indeterminate(command.fault) if run.in_step else command.fault
    error = Failure(fault.code, fault.message)
    if fault.retryable and fault.code == OVERFLOW:  # The next request is smaller, so this ends.
        d.emit(run, f.ModelFailed(error, fault.usage, d.now))
        return
    if fault.retryable and run.faults + 1 < d.limits.model_attempts:
        backoff = min(FIRST_BACKOFF * 2 ** min(run.faults, 16), LONGEST_BACKOFF)
        delay = max(backoff * (1 - command.jitter / 4), fault.retry_after or 0)
        d.emit(run, f.ModelFailed(error, fault.usage, d.now + delay))
        return
    d.emit(run, f.ModelFailed(error, fault.usage))
    if fault.retryable:
        why = f"Gave up after {run.faults + 1} attempts. The last one: {fault.message}"
        error = Failure("retries_exhausted", why)
    d.end(run, Status.FAILED, error)
