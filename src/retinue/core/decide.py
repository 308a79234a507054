"""`decide(state, command, moment)`: the facts that a command leads to, or a refusal."""

from retinue.core import commands as c
from retinue.core import facts as f
from retinue.core.commands import Command
from retinue.core.decision import Decision, Moment
from retinue.core.errors import Refused, SessionClosed
from retinue.core.facts import Failure
from retinue.core.rules import (
    calls,
    flows,
    harness,
    hooks,
    metering,
    prompts,
    recovery,
    replies,
    threads,
    tickets,
)
from retinue.core.rules.scheduling import settle
from retinue.core.state import Run, State
from retinue.core.status import Status


def decide(state: State, command: Command, moment: Moment) -> Decision:
    """Raises a `RetinueError` to refuse. The facts of one decision commit together."""
    return go_on(Decision(state, moment), command)


def go_on(d: Decision, command: Command) -> Decision:
    """As `decide`, after the facts that a decision already has."""
    before = d.state
    _decide(d, command)
    settle(d)
    metering.record_usage(d, before)
    return d


def _decide(d: Decision, command: Command) -> None:
    state = d.state
    match command:  # The commonest come first.
        case c.Batch():
            for each in command.commands:
                _decide(d, each)
        case c.RecordResult() | c.Proceed():
            if (run := state.running(command.run_id)) and (held := run.calls.get(command.call_id)):
                calls.decide(d, run, held, command)
        case c.AdvanceFlow():
            if run := state.at_step(command.run_id, command.step):
                flows.advance(d, run, command)
        case c.RecordReply() | c.BeginStep() | c.Park() | c.RecordSummary() | c.RecordFault():
            if run := state.at_step(command.run_id, command.step):
                replies.decide(d, run, command)
        case c.Prompt():
            _check_open(state)
            prompts.prompt(d, command)
        case c.Answer():
            tickets.answer(d, command)
        case c.Steer():
            prompts.steer(d, command)
        case c.Interrupt():
            if turn := state.turns.get(command.turn_id):
                d.stop(turn.root, Failure("interrupted", "The turn was interrupted."))
        case c.SetBrief():
            if (turn := state.turns.get(command.turn_id)) and turn.brief != command.brief:
                d.emit(turn.root, f.TurnBriefed(command.brief))
        case c.SetBudget():
            _check_open(state)
            if command.budget != state.budget:
                d.emit_at("", state.root.id, "", f.BudgetSet(command.budget))
                metering.resume(d)
        case c.UpdateSession(title=title, metadata=metadata):
            _check_open(state)
            if (title, metadata) != (state.title, state.metadata):
                d.emit_at(
                    "", state.root.id, "", f.SessionUpdated(title, metadata, command.unchanged)
                )
        case c.Instruct() | c.InterruptThread() | c.ArchiveThread() | c.Rewind():
            _check_open(state)
            threads.decide(d, command)
        case c.RequireHooks():
            _check_open(state)
            hooks.require(d, command.hooks)
        case c.Unpark():
            if (run := state.running(command.run_id)) and run.parked:
                d.wake(run)
        case c.Revise():
            _check_open(state)
            d.emit_at("", state.root.id, "", f.ManifestRevised(state.revision + 1))
        case c.SaveWorkspace():
            _save_workspace(d, command.snapshot)
        case c.Observe():
            if not state.closed:
                d.emit_at(command.turn_id, command.thread_id, command.run_id, command.fact)
        case c.Close():
            _close(d, command)
        case c.Recover():
            recovery.recover(d, command.policy)
        case c.Isolate():
            recovery.isolate(d, command)
        case c.RecordOpening() | c.RecordCall() | c.AskApproval() | c.EndCall():
            if run := state.at_step(command.run_id, command.step):
                harness.decide(d, run, command)
        case c.Fail():
            if run := state.going_on(command.run_id):
                _fail(d, run, command)
        case c.Tick():
            pass


def _check_open(state: State) -> None:
    if state.closed:
        raise SessionClosed(f"Session {state.session_id} is closed. Branch it, or start another.")


def _save_workspace(d: Decision, snapshot: f.Snapshot) -> None:
    """Only onto the one that it was taken from, which is what makes collecting garbage safe."""
    if snapshot == (last := d.state.snapshot) or d.state.closed:
        return
    if snapshot.number != (last.number + 1 if last else 1):
        raise Refused("The workspace was changed meanwhile. Try again.", code="workspace_changed")
    d.emit_at("", d.state.root.id, "", f.WorkspaceSaved(snapshot))


def _fail(d: Decision, run: Run, fail: c.Fail) -> None:
    if held := run.calls.get(fail.call_id or ""):
        d.finish_call(run, held.call, f"The call did not run. {fail.error.message}", "cancelled")
    d.end(run, Status.FAILED, fail.error)


def _close(d: Decision, close: c.Close) -> None:
    if d.state.closed:
        return
    for turn in d.state.turns.values():
        d.stop(turn.root, Failure("session_closed", "The session was closed."))
    d.emit_at("", d.state.root.id, "", f.SessionEnded(close.deleting))
