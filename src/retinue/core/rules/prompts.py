"""Accepting a user's prompt or steer, on an idle session or a busy one."""

from msgspec.structs import replace

from retinue.core import commands as c
from retinue.core import facts as f
from retinue.core import steering
from retinue.core.content import Content, Text, text_of
from retinue.core.decision import Decision
from retinue.core.errors import LimitExceeded, Refused
from retinue.core.facts import Failure
from retinue.core.rules import hooks, metering
from retinue.core.state import Run
from retinue.core.status import Delivery


def prompt(d: Decision, given: c.Prompt) -> None:
    if given.retry_of is None:  # Otherwise it brings nothing from outside.
        hooks.admit_input(d, given.screening)
    if given.outcome and d.state.root.runtime == f.FLOW:
        why = "A flow follows its code, and cannot revise its answer. Grade within the flow."
        raise Refused(why, code="runtime_unsupported")
    turn = d.state.turn
    active = turn.root if turn and turn.active else None
    if turn and given.on_busy == "refuse":
        raise busy(d, "Wait for it, or send the prompt with another on_busy.")
    if active and given.on_busy == "steer":
        return _as_steer(d, active, given)
    if active and given.on_busy == "interrupt":  # Those in the queue have not been read, and stay.
        d.stop(active, Failure("interrupted", "The turn was interrupted by a new prompt."))
    metering.give_up(d)
    return _queue(d, given)


def steer(d: Decision, given: c.Steer) -> None:
    if (turn := d.state.turns.get(given.turn_id)) is None:
        raise Refused("The turn has ended. Send a new prompt instead.", code="too_late")
    hooks.admit_input(d, given.screening)
    steering.accept(d, turn.root, d.state.root, f.SteerAccepted(given.instruction, given.delivery))
    hooks.record(d, turn.root, given.screening.rulings)


def busy(d: Decision, way_out: str) -> Refused:
    turn_id = next(iter(d.state.turns))
    why = f"Session {d.state.session_id} is busy with the turn {turn_id}."
    return Refused(f"{why} {way_out}", code="session_busy")


def apart(content: Content) -> tuple[str, Content]:
    """A prompt as a steer holds it: its text, and its attachments."""
    return text_of(content), tuple(part for part in content if not isinstance(part, Text))


def _queue(d: Decision, given: c.Prompt) -> None:
    state = d.state
    if len(state.turns) - bool(state.active()) >= d.limits.queued_prompts:
        raise LimitExceeded(
            f"Session {state.session_id} already has {d.limits.queued_prompts} prompts queued "
            "(Limits.queued_prompts). Wait for some to run."
        )
    queued = f.RunQueued(
        state.speaker,
        given.content,
        given.request_id,
        trace=given.trace,
        context=given.context,
        retry_of=given.retry_of,
        checksum=given.screening.checksum,
        flow=state.root.runtime == f.FLOW,
        metered=given.metered,
    )
    d.emit_at(given.run_id, state.root.id, given.run_id, queued)
    if outcome := given.outcome:
        defined = replace(outcome, task=outcome.task or given.content)
        d.emit_at(given.run_id, state.root.id, given.run_id, defined)
    hooks.record(d, d.state.turns[given.run_id].root, given.screening.rulings)


def _as_steer(d: Decision, run: Run, given: c.Prompt) -> None:
    delivery: Delivery = "next_boundary" if d.state.root.steerable else "after_current"
    instruction, attachments = apart(given.content)
    accepted = f.SteerAccepted(
        instruction,
        delivery,
        attachments=attachments,
        request_id=given.request_id,
        checksum=given.screening.checksum,
    )
    steering.accept(d, run, d.state.root, accepted)
    hooks.record(d, run, given.screening.rulings)
