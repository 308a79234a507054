"""Outcomes, as they are defined, and as a session lists them. Each is a turn's."""

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from retinue.core import facts as f
from retinue.core.content import text_of
from retinue.core.outcome import MOST_ITERATIONS, Outcome
from retinue.core.state import State
from retinue.core.status import Status
from retinue.protocols.managed.events.content import BlockReader, Json
from retinue.server.context import Call
from retinue.server.wire import Id, Wire, moment


class TextRubric(Wire):
    type: Literal["text"]
    content: str


class FileRubric(Wire):
    type: Literal["file"]
    file_id: Id


class DefineOutcome(Wire):
    type: Literal["user.define_outcome"]
    description: str
    rubric: Annotated[TextRubric | FileRubric, Field(discriminator="type")]
    max_iterations: Annotated[int, Field(ge=1, le=MOST_ITERATIONS)] | None = None

    async def outcome(self, reader: BlockReader) -> Outcome:
        rubric = self.rubric
        text = (
            rubric.content if isinstance(rubric, TextRubric) else await reader.text(rubric.file_id)
        )
        return Outcome(text, self.max_iterations) if self.max_iterations else Outcome(text)


class OutcomeEvaluation(Wire):
    type: Literal["outcome_evaluation"] = "outcome_evaluation"
    outcome_id: str
    description: str
    iteration: int = 0
    result: Literal["pending", "running", "evaluating"] | f.Verdict
    explanation: str | None = None
    completed_at: datetime | None = None


def outcome_id(turn_id: str) -> str:
    return f"outc_{turn_id.removeprefix('run_')}"


def shown_definition(outcome: f.OutcomeDefined) -> Json:
    return {
        "outcome_id": outcome_id(outcome.turn_id),
        "description": text_of(outcome.task),
        "rubric": {"type": "text", "content": outcome.rubric},
        "max_iterations": outcome.max_iterations,
    }


async def read_outcomes(call: Call, state: State) -> dict[int, f.Fact]:
    """The facts that `shown_outcomes` needs, by cursor."""
    cursors = {*state.outcomes, *state.outcomes.values()}
    return await call.directory.facts_at(state.session_id, cursors)


def shown_outcomes(state: State, facts: Mapping[int, f.Fact]) -> list[OutcomeEvaluation]:
    """Those that were defined since `facts` were read are in the state."""
    turns = {turn.outcome.defined.cursor: turn for turn in state.turns.values() if turn.outcome}
    shown = []
    for first, last in state.outcomes.items():
        turn = turns.get(first)
        defined = turn.outcome.defined if turn and turn.outcome else facts.get(first)
        if isinstance(defined, f.OutcomeDefined):
            queued = turn is not None and turn.root.status is Status.QUEUED
            each = OutcomeEvaluation(
                outcome_id=outcome_id(defined.turn_id),
                description=text_of(defined.task),
                result="pending" if queued else "running",
            )
            verdict = turn.outcome.last if turn and turn.outcome else None
            for fact in verdict, facts.get(last):
                each = each.model_copy(update=_changes(fact))
            shown.append(each)
    return shown


def _changes(fact: f.Fact | None) -> Json:
    match fact:
        case f.EvaluationBegan():
            return {"iteration": fact.iteration, "result": "evaluating"}
        case f.Evaluated(result="needs_revision"):
            return {"iteration": fact.iteration + 1, "explanation": fact.explanation}
        case f.Evaluated():
            verdict = {"result": fact.result, "explanation": fact.explanation}
            return {"iteration": fact.iteration, "completed_at": moment(fact.at), **verdict}
    return {}
