"""Grading a turn's answer. The grader is a child of the root run, on a new thread each time."""

import msgspec
from msgspec.structs import replace

from retinue.core import commands as c
from retinue.core import facts as f
from retinue.core import steering
from retinue.core.decision import Decision
from retinue.core.delegation import children
from retinue.core.delegation.authority import Role
from retinue.core.facts import Failure
from retinue.core.outcome import REVISE, WRAP_UP, Grade, for_grader
from retinue.core.state import Run
from retinue.core.status import Status


def evaluate(d: Decision, run: Run, role: Role, grader: c.Grader) -> None:
    turn = d.turn_of(run)
    assert turn.outcome is not None
    for child in turn.unfinished_children(run):  # Its barrier timed out.
        d.stop(child, Failure("parent_ended", "The run that delegated this has answered."), run.id)
    d.emit(run, f.EvaluationBegan(turn.outcome.iteration, grader.run_id))
    thread = replace(grader.thread, owners=(run.thread_id,), purpose="grader")
    task = for_grader(turn.outcome.defined, run.answer)
    children.queue(d, run, role, thread, task, grader.run_id, None, restored=False)


def close_finished(d: Decision) -> None:
    """What follows from a grader's end. It may end the turn."""
    turn = d.state.turn
    if turn is None or turn.outcome is None or (run := turn.root).grader_id is None:
        return
    if not (grader := turn.runs[run.grader_id]).status.ended:
        return
    if grader.error:
        why = f"The grader gave no verdict. {grader.error.message}"
        d.end(run, Status.FAILED, Failure("grader_failed", why))
        return
    grade, iteration = msgspec.json.decode(grader.answer, type=Grade), turn.outcome.iteration
    falls_short = grade.result == "needs_revision"
    is_last = iteration + 1 == turn.outcome.defined.max_iterations
    result: f.Verdict = "max_iterations_reached" if falls_short and is_last else grade.result
    d.emit(run, f.Evaluated(iteration, result, grade.explanation, grader.usage, grader.id))
    if falls_short:
        note = WRAP_UP if is_last else REVISE
        d.emit(run, f.NoteAdded(note.format(explanation=grade.explanation)))
    if not (steering.deliver(d, run, answered=True) or falls_short):
        d.end(run, Status.SUCCEEDED)
