"""`apply(state, fact)`: how each fact changes control state."""

from collections.abc import Mapping
from typing import TypeVar

from msgspec.structs import replace

from retinue.core import facts as f
from retinue.core.content import Message, text_of, with_arguments
from retinue.core.context.tokens import BYTES_PER_TOKEN, tokens_in, tokens_in_text
from retinue.core.facts import Fact
from retinue.core.state import (
    Approved,
    Delegated,
    FlowState,
    Join,
    Made,
    OutcomeState,
    Run,
    Sleeping,
    Started,
    State,
    Ticketed,
    TurnState,
    task_summary,
)
from retinue.core.status import MOVES, Status
from retinue.core.usage import Usage

K = TypeVar("K")
V = TypeVar("V")

KEPT_CHILDREN = 100
KNOWN_TEXTS = 32  # Instructions may differ in every request, and each commit writes the state.


_OfACall = (
    f.CallStarted | f.CallIsolated | f.ResultHeld | f.HookRuled | f.TicketOpened | f.TicketClosed
)
_OfAnOutcome = f.OutcomeDefined | f.EvaluationBegan | f.Evaluated
_BeyondItsRun = f.RunStarted | f.RunMoved | f.RunEnded | f.HandedOff | _OfAnOutcome
# The commonest facts, which are spared the cases below: each that fails costs as much as a call.
_OF_A_RUN_ONLY = frozenset({f.CallStarted, f.CallFinished, f.FlowAdvanced})


def apply(state: State, fact: Fact) -> State:
    assert fact.cursor == state.head + 1, f"fact {fact.cursor} does not follow {state.head}"
    state = replace(state, head=fact.cursor, turns=apply_to_turns(state.turns, fact))
    match fact:
        case _ if type(fact) in _OF_A_RUN_ONLY:
            pass
        case _ if isinstance(fact, f.Spending):
            return _spend(state, fact)
        case _ if fact.run_id and not isinstance(fact, _BeyondItsRun):
            pass
        case f.RunStarted() | f.RunMoved() | f.RunEnded():
            return _time(state, fact.at)
        case f.OutcomeDefined() | f.EvaluationBegan() | f.Evaluated():
            if (turn := state.turns.get(fact.turn_id)) and turn.outcome:
                latest = {turn.outcome.defined.cursor: fact.cursor}
                return replace(state, outcomes=state.outcomes | latest)
        case f.HandedOff(to=speaker) | f.Rewound(speaker=speaker):
            return replace(state, handed_to=speaker)
        case f.HooksRequired():
            return replace(state, input_hooks=fact.hooks)
        case f.BudgetSet():
            return replace(state, budget=fact.budget)
        case f.AsyncToolsEnabled():
            return replace(state, async_tools=True)
        case f.SessionUpdated():
            return replace(state, title=fact.title, metadata=fact.metadata)
        case f.ManifestRevised():
            return replace(state, revision=fact.revision)
        case f.WorkspaceSaved():
            return replace(state, snapshot=fact.snapshot)
        case f.InstructionsAdded():
            return replace(state, added_instructions=(*state.added_instructions, fact.text))
        case f.ThreadArchived():
            return replace(state, archived_threads=(*state.archived_threads, fact.thread_id))
        case f.SessionEnded():
            return replace(state, closed=True)
    return state


def _time(state: State, now: float) -> State:
    active = any(run.status is Status.RUNNING for run in state.active())
    if active == (state.active_since is not None):
        return state
    since = now if active else None
    return replace(state, active_seconds=state.active_for(now), active_since=since)


def _spend(state: State, fact: f.Spending) -> State:
    usage, spent = state.usage + fact.usage, state.spent + (fact.usage.cost or 0)
    context = state.context_tokens
    if fact.thread_id == state.root.id:
        context = _context_after(fact, context)
    if fact.request and fact.request.texts:
        texts = (*state.stored_texts, *fact.request.texts)[-KNOWN_TEXTS:]
        state = replace(state, stored_texts=texts)
    if isinstance(fact, f.ModelFailed) and fact.model and fact.paused_until:
        paused = {model: until for model, until in state.paused_models.items() if until > fact.at}
        state = replace(state, paused_models=paused | {fact.model: fact.paused_until})
    return replace(state, usage=usage, spent=spent, context_tokens=context)


def apply_to_turns(turns: dict[str, TurnState], fact: Fact) -> dict[str, TurnState]:
    """A fact of an unknown turn is skipped, so a replay can begin at the oldest unfinished one."""
    turn = apply_to_turn(turns.get(fact.turn_id), fact)
    if turn is None:
        return turns
    return _without(turns, turn.id) if turn.root.status.ended else {**turns, turn.id: turn}


def apply_to_turn(turn: TurnState | None, fact: Fact) -> TurnState | None:
    if turn is None:
        if not isinstance(fact, f.RunQueued) or fact.request_id is None:
            return None
        turn = TurnState(
            fact.turn_id, fact.request_id, fact.trace, fact.context, metered=fact.metered
        )
    match fact:
        case _ if type(fact) in _OF_A_RUN_ONLY and not turn.runs[fact.run_id].children:
            pass
        case f.ThreadOpened(thread=thread):
            return replace(turn, threads={**turn.threads, thread.id: thread})
        case f.RunQueued():
            return _queue(turn, fact)
        case f.TurnBriefed():
            return replace(turn, brief=fact.brief)
        case f.OutcomeDefined():
            return replace(turn, outcome=OutcomeState(fact))
        case f.Evaluated() if turn.outcome:
            turn = replace(turn, outcome=replace(turn.outcome, last=fact))
            if not turn.root.grader_id:  # It may never have begun.
                return turn
        case f.HookRuled(arguments_json=None):
            return turn
        case f.FlowAdvanced() if len(turn.runs[fact.run_id].children) > KEPT_CHILDREN:
            turn = _pruned(turn, turn.runs[fact.run_id])
        case f.RunEnded(by=str(by)) if by == turn.runs[fact.run_id].parent_id:
            if (parent := turn.runs[by]).flow is None:
                turn = _put(turn, replace(parent, told=parent.told | {fact.run_id}))
    return _put(turn, _apply_to_run(turn.runs[fact.run_id], fact))


def _queue(turn: TurnState, fact: f.RunQueued) -> TurnState:
    run = Run(
        fact.run_id,
        fact.turn_id,
        fact.thread_id,
        fact.expert_id,
        fact.cursor,
        fact.parent_id,
        fact.slots,
        fact.levels,
        added_tokens=tokens_in(Message("user", fact.content)),
        flow=FlowState() if fact.flow else None,
    )
    if run.parent_id is not None:
        parent = turn.runs[run.parent_id]
        turn = _put(turn, replace(parent, children=(*parent.children, run.id), lapsed=False))
        task = task_summary(text_of(fact.content))
        turn = replace(turn, tasks={**turn.tasks, run.thread_id: task})
    return replace(turn, runs={**turn.runs, run.id: run}, queued={**turn.queued, run.id: run})


def _pruned(turn: TurnState, flow: Run) -> TurnState:
    """Without the children whose answers a flow has had. Every fact copies `runs`, so with them a
    long flow would take quadratic time."""
    waited = {held.run_id for held in flow.calls.values() if isinstance(held, Delegated)}
    if len(gone := [id for id in flow.children if id not in waited]) <= KEPT_CHILDREN:
        return turn
    runs, usage = dict(turn.runs), turn.pruned or Usage()
    for id in gone:
        usage += (run := runs.pop(id)).usage
        gone += run.children
    runs[flow.id] = replace(flow, children=tuple(id for id in flow.children if id in waited))
    used = {run.thread_id for run in runs.values()}
    threads = {id: thread for id, thread in turn.threads.items() if id in used}
    tasks = {id: task for id, task in turn.tasks.items() if id in used}
    return replace(turn, runs=runs, threads=threads, tasks=tasks, pruned=usage)


def _put(turn: TurnState, run: Run) -> TurnState:
    """Replace a run that is or was active. One that moves goes to the back of `active`."""
    before = turn.runs[run.id].status
    queued, active = turn.queued, turn.active
    if run.status is not before:
        assert run.status in MOVES.get(before, ()), f"{run.id} moved from {before} to {run.status}"
        if before is Status.QUEUED:
            queued = _without(queued, run.id)
        else:
            active = _without(active, run.id)
    if not run.status.ended:
        active = {**active, run.id: run}
    return replace(turn, runs={**turn.runs, run.id: run}, queued=queued, active=active)


def _apply_to_run(run: Run, fact: Fact) -> Run:
    match fact:  # The commonest come first.
        case f.ModelReplied(interim=False):
            return _apply_to_steps(run, fact)
        case f.CallFinished():
            return _finish_call(run, fact)
        case f.CallStarted():
            return _apply_to_calls(run, fact)
        case f.FlowAdvanced():
            return _advance(run, fact)
        case f.RunStarted():
            expert_id = fact.speaker or run.expert_id
            return replace(run, status=Status.RUNNING, revision=fact.revision, expert_id=expert_id)
        case f.RunMoved():
            paused = run.paused and fact.status is Status.AWAITING
            return replace(run, status=fact.status, woken=fact.cursor, parked=None, paused=paused)
        case f.RunParked():
            return replace(run, parked=fact, step=run.step + 1)
        case f.RunPaused():
            return replace(run, paused=True, step=run.step + 1)
        case f.RunRecovered():
            return _recover(run)
        case f.RequestCut():
            return replace(run, usage=run.usage + fact.usage)
        case f.StepOpened():
            return replace(run, in_step=True)
        case f.ModelReplied(interim=True, calls=[call]):
            return replace(run, calls={**run.calls, call.id: Made(call)}, last_call=call.id)
        case f.RunEnded():
            assert not run.calls and not run.steers, f"{run.id} ended with loose ends"
            return replace(run, status=fact.status, error=fact.error, joins={}, parked=None)
        case f.RunTraced():
            return replace(run, trace=fact.trace)
        case _ if isinstance(fact, f.Spending):
            return _apply_to_steps(run, fact)
        case f.AnswerRejected():
            return replace(run, rejections=run.rejections + 1)
        case _ if isinstance(fact, _OfACall):
            return _apply_to_calls(run, fact)
        case f.HandedOff():
            return replace(run, next_expert=fact.to, handoffs=run.handoffs + 1)
        case f.JoinOpened() | f.JoinTimed() | f.JoinClosed():
            return _apply_to_joins(run, fact)
        case f.AdvisorConsulted(call_id=id):
            held = Delegated(run.calls[id].call, fact.advisor_id, fact.hooked)
            return replace(run, calls={**run.calls, id: held}, told=run.told | {fact.advisor_id})
        case f.EvaluationBegan():
            return replace(run, grader_id=fact.grader_id, told=run.told | {fact.grader_id})
        case f.Evaluated():
            return replace(run, grader_id=None, rejections=0)
        case f.SteerAccepted():
            return replace(run, steers=(*run.steers, fact))
        case f.SteerDelivered() | f.SteerUndelivered():
            steers = tuple(s for s in run.steers if s.cursor != fact.steer)
            return replace(run, steers=steers, answered=False)
        case f.CallDetached():
            return _handed_over(replace(run, detached=run.detached | {fact.call_id}))
        case f.ResultDelivered():
            late = tuple(id for id in run.late if id != fact.call_id)
            return replace(run, late=late, answered=False)
    return run


def _advance(run: Run, fact: f.FlowAdvanced) -> Run:
    assert run.flow is not None
    calls = dict(run.calls)
    for each in fact.operations:
        if each.run_id is not None:
            calls[each.call.id] = Delegated(each.call, each.run_id)
        elif each.until is not None:
            calls[each.call.id] = Sleeping(each.call, each.until, each.key)
        else:
            calls[each.call.id] = Made(each.call)
    operations = run.flow.operations + len(fact.operations)
    flow = FlowState(operations, run.flow.results, fact.read, fact.slots, fact.more)
    return replace(run, calls=calls, flow=flow, step=run.step + 1, crashes=0)


def _recover(run: Run) -> Run:
    calls = {
        id: replace(held, crashes=held.crashes + 1) if isinstance(held, Started) else held
        for id, held in run.calls.items()
    }
    crashes = run.crashes + (run.at_a_step or run.has_unread)
    return replace(run, step=run.step + 1, in_step=False, calls=calls, crashes=crashes)


def _context_after(fact: f.Spending, before: int) -> int:
    match fact:
        case f.ModelReplied() | f.ReplyRejected():
            return fact.usage.total_tokens or before
        case f.Summarised():
            return tokens_in_text(fact.text)
    return before


def _apply_to_steps(run: Run, fact: f.Spending) -> Run:
    run = replace(run, usage=run.usage + fact.usage, step=run.step + 1, in_step=False, crashes=0)
    if isinstance(fact, f.ModelFailed):
        since = fact.at if run.failing_since is None else run.failing_since
        run = replace(run, failing_since=since, retry_at=fact.retry_at)
        if fact.falls_back and fact.model:  # To try each of its models counts as one attempt.
            return replace(run, failed_models={**run.failed_models, fact.model: fact.error.code})
        return replace(run, faults=run.faults + 1, failed_models={})
    context = _context_after(fact, run.context_tokens)
    run = replace(
        run,
        replies=run.replies + 1,
        faults=0,
        failing_since=None,
        retry_at=None,
        failed_models={},
        context_tokens=context,
        added_tokens=run.added_tokens if context == run.context_tokens else 0,
    )
    if isinstance(fact, f.ReplyRejected):
        return replace(run, vetoes=run.vetoes + 1)
    if not isinstance(fact, f.ModelReplied):
        return run
    return replace(
        run,
        vetoes=0,
        answered=bool(run.detached and not fact.calls),
        answer=fact.output or text_of(fact.parts),
        answer_cursor=fact.cursor,
        structured=fact.output is not None,
        calls={**run.calls, **{call.id: Made(call) for call in fact.calls}},
    )


def _finish_call(run: Run, fact: f.CallFinished) -> Run:
    result = fact.result
    if run.flow is not None:
        flow = replace(run.flow, results=run.flow.results + 1)
        return replace(run, calls=_without(run.calls, result.call_id), flow=flow)
    tokens = tokens_in(Message("tool", (result,)))
    tokens = min(tokens, result.shown // BYTES_PER_TOKEN) if result.shown else tokens
    calls = _without(run.calls, result.call_id)
    if (id := result.call_id) in run.detached:
        run = replace(run, detached=run.detached - {id}, late=(*run.late, id))
    return _handed_over(replace(run, calls=calls, added_tokens=run.added_tokens + tokens))


def _handed_over(run: Run) -> Run:
    if run.next_expert and len(run.calls) == len(run.detached):
        return replace(run, expert_id=run.next_expert, next_expert=None)
    return run


def _apply_to_calls(run: Run, fact: _OfACall) -> Run:
    calls = dict(run.calls)
    match fact:
        case f.CallStarted(call_id=id):
            held = calls[id]
            approved = held.arguments if isinstance(held, Approved) else None
            calls[id] = Started(held.call, fact.idempotent, approved)
        case f.CallIsolated(call_id=id):
            calls[id] = replace(calls[id], isolated=True)
        case f.ResultHeld(result=result):
            calls[result.call_id] = Started(calls[result.call_id].call, True, result=result)
        case f.HookRuled(call_id=str(id), arguments_json=str(arguments)):
            calls[id] = replace(calls[id], call=replace(calls[id].call, arguments_json=arguments))
        case f.TicketOpened(ticket=ticket):
            held = calls[ticket.id]
            again = isinstance(held, Started)
            calls[ticket.id] = Ticketed(held.call, ticket, fact.idempotent, fact.hooks, again)
        case f.TicketClosed(ticket_id=id):
            held = calls[id]
            assert isinstance(held, Ticketed)
            if fact.arguments is not None:
                call = with_arguments(held.call, fact.arguments)
                calls[id] = Approved(call, held.idempotent, fact.arguments)
                run = replace(run, changed_calls=(*run.changed_calls, id))
            elif fact.outcome == "approved":
                calls[id] = Approved(held.call, held.idempotent, held.ticket.arguments)
            else:
                calls[id] = Made(held.call)
    return replace(run, calls=calls)


def _apply_to_joins(run: Run, fact: f.JoinOpened | f.JoinTimed | f.JoinClosed) -> Run:
    match fact:
        case f.JoinOpened():
            id, deadline = fact.call_id, fact.at + fact.timeout
            join = Join(id, fact.run_ids, fact.when, fact.timeout, deadline, fact.hooked)
            if id and isinstance(held := run.calls[id], Started):  # It was approved first.
                run = replace(run, calls={**run.calls, id: Made(held.call)})
        case f.JoinTimed():
            join = replace(run.joins[fact.call_id], deadline=fact.deadline)
        case f.JoinClosed():
            return replace(
                run,
                joins=_without(run.joins, fact.call_id),
                told=run.told.union(fact.told),
                lapsed=fact.timed_out and (run.lapsed or fact.call_id is None),
            )
    return replace(run, joins={**run.joins, join.call_id: join})


def _without(mapping: Mapping[K, V], key: K) -> dict[K, V]:
    rest = dict(mapping)
    del rest[key]
    return rest
