"""What happens before a step, and what follows from its reply."""

from msgspec.structs import replace

from retinue.core import commands as c
from retinue.core import facts as f
from retinue.core import steering
from retinue.core.content import ToolCall
from retinue.core.decision import Decision
from retinue.core.facts import Failure
from retinue.core.limits import Limits
from retinue.core.rules import hooks, joins, metering, outcomes, retries
from retinue.core.rules.calls import open_call
from retinue.core.state import Run, State
from retinue.core.status import Status
from retinue.core.step import REFUSAL, Reply

MOST_REJECTIONS = 2
MOST_SURPLUS_CALLS = 128

UNFINISHED = {
    "length": Failure(
        "reply_cut_off",
        "The model reached its token limit before it finished its answer. The part it wrote is in "
        "the history. Raise max_tokens in the expert's model_settings, or ask it to go on.",
    ),
    "refusal": Failure(REFUSAL, "The model, or its provider's filter, refused to answer."),
}


def decide(d: Decision, run: Run, command: c.StepCommand) -> None:
    match command:
        case c.BeginStep():
            _begin(d, run, command)
        case c.Park():
            d.emit(run, f.RunParked(command.waiting_for, command.until))
        case c.RecordSummary():
            _summary(d, run, command)
        case c.RecordReply():
            _reply(d, run, command)
        case c.RecordFault():
            retries.decide(d, run, command)


def begins_unchanged(state: State, command: c.BeginStep, limits: Limits) -> bool:
    """Whether the command would lead to no fact, as it does in most steps."""
    if (run := state.at_step(command.run_id, command.step)) is None:
        return False
    within = run.replies < limits.model_calls_per_run
    untraced = command.trace and not run.trace
    return within and not (
        run.steers or run.late or untraced or metering.over_budget(state, run, command.unpriced)
    )


def _begin(d: Decision, run: Run, command: c.BeginStep) -> None:
    if over := metering.over_budget(d.state, run, command.unpriced):
        metering.stop(d, run, over)
    elif run.replies >= d.limits.model_calls_per_run:
        why = f"The run made {run.replies} model calls (Limits.model_calls_per_run) and no answer."
        d.end(run, Status.FAILED, Failure("model_call_limit", why))
    else:
        if command.trace and not run.trace:
            d.emit(run, f.RunTraced(command.trace))
        d.deliver_results(run)
        steering.deliver(d, run, answered=False)


def _summary(d: Decision, run: Run, command: c.RecordSummary) -> None:
    """What the run still has to hear of is listed by us, so that no model can leave it out."""
    hooks.record(d, run, command.attempt.rulings)
    summary = replace(command.summary, request=d.storable(command.attempt.request))
    if command.withheld:
        d.emit(run, command.withheld)
    if isinstance(summary, f.Summarised) and (outstanding := joins.outstanding(d, run)):
        summary = replace(summary, text=f"{summary.text}\n\n{outstanding}")
    d.emit(run, summary)


def without_runaway_calls(reply: Reply, limits: Limits) -> Reply:
    """Calls past the limit get error results, but a model that loops is not answered for ever."""
    if len(reply.parts) <= MOST_SURPLUS_CALLS:
        return reply
    places = [place for place, part in enumerate(reply.parts) if isinstance(part, ToolCall)]
    most = limits.tool_calls_per_reply + MOST_SURPLUS_CALLS
    return reply if len(places) <= most else replace(reply, parts=reply.parts[: places[most]])


def _reply(d: Decision, run: Run, command: c.RecordReply) -> None:
    reply, rulings = command.reply, command.attempt.rulings
    if command.defined:
        d.emit(run, command.defined)
    if command.withheld and reply.stop != "refusal":
        d.emit(run, command.withheld)
    hooks.record(d, run, rulings)
    speaker, request = command.role.speaker, d.storable(command.attempt.request)
    if veto := hooks.veto(rulings):
        d.emit(run, f.ReplyRejected(reply.usage, reply.model, reply.opaque, speaker, request))
        hooks.after_veto(d, run, veto)
        return
    replied = f.ModelReplied(
        reply.parts, reply.usage, reply.model, reply.opaque, command.output, False, speaker, request
    )
    d.emit(run, replied)
    if command.withheld and reply.stop == "refusal":  # What it said before it broke off goes too.
        d.emit(run, replace(command.withheld, messages=(*command.withheld.messages, d.state.head)))
    calls = replied.calls
    if reply.stop == "refusal" or (reply.stop == "length" and not calls):
        d.end(run, Status.FAILED, UNFINISHED[reply.stop])
    elif not calls:
        _conclude(d, d.latest(run), command, acted=run.in_step)
    else:
        for index, call in enumerate(calls):
            plan: c.Plan
            if index >= (most := d.limits.tool_calls_per_reply):
                plan = c.Decline(f"Not run: a reply may make {most} calls. Make this one next.")
            elif reply.stop == "length" and call is calls[-1]:
                plan = c.Decline("Not run: the token limit cut this call off. Make it shorter.")
            else:
                plan = command.plans[index]
            open_call(d, run, call, plan, command.role)


def _conclude(d: Decision, run: Run, command: c.RecordReply, *, acted: bool) -> None:
    """The run has answered. That is its end, unless there is something that it has yet to read.

    A step that has `acted` has done its talking on the way, and may end in silence.
    """
    has_read = d.deliver_results(run) | steering.deliver(d, run, answered=True)
    if has_read or run.detached or joins.hold_at_barrier(d, run):
        return
    objection = command.objection
    if objection is None and (acted or run.answer.strip()):
        if command.grader:
            outcomes.evaluate(d, run, command.role, command.grader)
        else:
            d.end(run, Status.SUCCEEDED)
    elif objection is None and not run.rejections:
        d.emit(run, f.AnswerRejected("Your answer was empty. Give it now, or go on with the task."))
    elif objection is None:
        d.end(run, Status.FAILED, Failure("empty_reply", "The model twice gave an empty answer."))
    elif run.rejections < MOST_REJECTIONS:
        again = "Answer again, with only the corrected JSON."
        d.emit(run, f.AnswerRejected(f"Your answer was not accepted. {objection}\n{again}"))
    else:
        why = f"None of {run.rejections + 1} answers had the structure asked for. {objection}"
        d.end(run, Status.FAILED, Failure("invalid_output", why))
