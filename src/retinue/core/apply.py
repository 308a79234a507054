"""`apply(state, fact)`: how each fact changes control state."""

from collections.abc import Mapping
from typing import TypeVar

from msgspec.structs import replace

from retinue.core import facts as f
from retinue.core.content import Message, text_of
from retinue.core.context.tokens import BYTES_PER_TOKEN, tokens_in, tokens_in_text
from retinue.core.facts import Fact
from retinue.core.state import (
    Approved,
    Join,
    Made,
    Run,
    Started,
    State,
    Ticketed,
    TurnState,
    task_summary,
)
from retinue.core.status import MOVES, Status

K = TypeVar("K")
V = TypeVar("V")


def apply(state: State, fact: Fact) -> State:
    assert fact.cursor == state.head + 1, f"fact {fact.cursor} does not follow {state.head}"
    state = replace(state, head=fact.cursor, turns=apply_to_turns(state.turns, fact))
    match fact:
        case _ if isinstance(fact, f.Spending):
            usage, spent = state.usage + fact.usage, state.spent + (fact.usage.cost or 0)
            context = state.context_tokens
            if fact.thread_id == state.root.id:
                context = _context_after(fact, context)
            return replace(state, usage=usage, spent=spent, context_tokens=context)
        case f.BudgetSet():
            return replace(state, budget=fact.budget)
        case f.SessionUpdated():
            return replace(state, title=fact.title, metadata=fact.metadata)
        case f.ManifestRevised():
            return replace(state, revision=fact.revision)
        case f.InstructionsAdded():
            return replace(state, added_instructions=(*state.added_instructions, fact.text))
        case f.ThreadArchived():
            return replace(state, archived_threads=(*state.archived_threads, fact.thread_id))
        case f.SessionEnded():
            return replace(state, closed=True)
    return state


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
        turn = TurnState(fact.turn_id, fact.request_id, fact.trace)
    match fact:
        case f.ThreadOpened(thread=thread):
            return replace(turn, threads={**turn.threads, thread.id: thread})
        case f.RunQueued():
            return _queue(turn, fact)
        case f.TurnBriefed():
            return replace(turn, brief=fact.brief)
        case f.RunEnded(by=str(by)) if by == turn.runs[fact.run_id].parent_id:
            parent = turn.runs[by]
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
    )
    if run.parent_id is not None:
        parent = turn.runs[run.parent_id]
        turn = _put(turn, replace(parent, children=(*parent.children, run.id), lapsed=False))
        task = task_summary(text_of(fact.content))
        turn = replace(turn, tasks={**turn.tasks, run.thread_id: task})
    return replace(turn, runs={**turn.runs, run.id: run}, queued={**turn.queued, run.id: run})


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
    match fact:
        case f.RunStarted():
            return replace(run, status=Status.RUNNING, revision=fact.revision)
        case f.RunMoved():
            return replace(run, status=fact.status, woken=fact.cursor, parked=None)
        case f.RunParked():
            return replace(run, parked=fact)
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
        case f.ModelReplied() | f.ModelFailed() | f.SummaryDrafted() | f.Summarised():
            return _apply_to_steps(run, fact)
        case f.AnswerRejected():
            return replace(run, rejections=run.rejections + 1)
        case f.CallFinished(result=result):
            tokens = tokens_in(Message("tool", (result,)))
            tokens = min(tokens, result.shown // BYTES_PER_TOKEN) if result.shown else tokens
            calls = _without(run.calls, result.call_id)
            return replace(run, calls=calls, added_tokens=run.added_tokens + tokens)
        case f.CallStarted() | f.CallIsolated() | f.TicketOpened() | f.TicketClosed():
            return _apply_to_calls(run, fact)
        case f.JoinOpened() | f.JoinTimed() | f.JoinClosed():
            return _apply_to_joins(run, fact)
        case f.SteerAccepted():
            return replace(run, steers=(*run.steers, fact))
        case f.SteerDelivered() | f.SteerUndelivered():
            return replace(run, steers=tuple(s for s in run.steers if s.cursor != fact.steer))
    return run


def _recover(run: Run) -> Run:
    calls = {
        id: replace(held, crashes=held.crashes + 1) if isinstance(held, Started) else held
        for id, held in run.calls.items()
    }
    crashes = run.crashes + run.at_a_step
    return replace(run, step=run.step + 1, in_step=False, calls=calls, crashes=crashes)


def _context_after(fact: f.Spending, before: int) -> int:
    match fact:
        case f.ModelReplied():
            return fact.usage.total_tokens or before
        case f.Summarised():
            return tokens_in_text(fact.text)
    return before


def _apply_to_steps(run: Run, fact: f.Spending) -> Run:
    run = replace(run, usage=run.usage + fact.usage, step=run.step + 1, in_step=False, crashes=0)
    if isinstance(fact, f.ModelFailed):
        since = fact.at if run.failing_since is None else run.failing_since
        return replace(run, faults=run.faults + 1, failing_since=since, retry_at=fact.retry_at)
    context = _context_after(fact, run.context_tokens)
    run = replace(
        run,
        replies=run.replies + 1,
        faults=0,
        failing_since=None,
        retry_at=None,
        context_tokens=context,
        added_tokens=run.added_tokens if context == run.context_tokens else 0,
    )
    if not isinstance(fact, f.ModelReplied):
        return run
    return replace(
        run,
        answer=fact.output or text_of(fact.parts),
        answer_cursor=fact.cursor,
        structured=fact.output is not None,
        calls={**run.calls, **{call.id: Made(call) for call in fact.calls}},
    )


def _apply_to_calls(
    run: Run, fact: f.CallStarted | f.CallIsolated | f.TicketOpened | f.TicketClosed
) -> Run:
    calls = dict(run.calls)
    match fact:
        case f.CallStarted(call_id=id):
            held = calls[id]
            approved = held.arguments if isinstance(held, Approved) else None
            calls[id] = Started(held.call, fact.idempotent, approved)
        case f.CallIsolated(call_id=id):
            calls[id] = replace(calls[id], isolated=True)
        case f.TicketOpened(ticket=ticket):
            calls[ticket.id] = Ticketed(calls[ticket.id].call, ticket, fact.idempotent)
        case f.TicketClosed(ticket_id=id):
            held = calls[id]
            assert isinstance(held, Ticketed)
            if fact.outcome == "approved":
                calls[id] = Approved(held.call, held.idempotent, held.ticket.arguments)
            else:
                calls[id] = Made(held.call)
    return replace(run, calls=calls)


def _apply_to_joins(run: Run, fact: f.JoinOpened | f.JoinTimed | f.JoinClosed) -> Run:
    match fact:
        case f.JoinOpened():
            join = Join(fact.call_id, fact.run_ids, fact.when, fact.timeout, fact.at + fact.timeout)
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
