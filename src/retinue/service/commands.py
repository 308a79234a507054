"""What a user may ask of a session, checked and made into commands, the same for every edge."""

from collections.abc import Mapping
from typing import Any, get_args

from msgspec.structs import replace

from retinue.core.acceptance import accept_arguments, accept_metadata, accept_name, accept_text
from retinue.core.commands import Answer, Prompt, Steer
from retinue.core.content import Content
from retinue.core.errors import InvalidInput
from retinue.core.facts import OutcomeDefined
from retinue.core.limits import Limits
from retinue.core.outcome import Outcome
from retinue.core.status import Delivery, OnBusy
from retinue.definitions.returns import accept_result
from retinue.engine.tracing.traces import current_trace
from retinue.store.ids import new_id as new_id

_ON_BUSY = get_args(OnBusy)


def prompt(content: Content, request_id: str | None = None) -> Prompt:
    """`content` has been accepted. The turn nests under the caller's trace."""
    if request_id is not None:
        accept_name(request_id, "request id")
    return Prompt(new_id("run"), request_id or new_id("req"), content, current_trace())


def with_options(
    prompt: Prompt, context: Mapping[str, Any] | None, on_busy: OnBusy, limits: Limits
) -> Prompt:
    if on_busy not in _ON_BUSY:
        choices = ", ".join(map(repr, _ON_BUSY))
        raise InvalidInput(f"on_busy must be one of {choices}, not {on_busy!r:.80}.")
    return replace(prompt, context=accept_metadata(context, limits, "Context"), on_busy=on_busy)


def with_outcome(prompt: Prompt, outcome: Outcome, limits: Limits) -> Prompt:
    if not isinstance(outcome, Outcome):
        raise InvalidInput(f"outcome must be such as Outcome(rubric), not {outcome!r:.80}.")
    if prompt.on_busy == "steer":
        raise InvalidInput("An outcome needs a turn of its own. Use another on_busy.")
    rubric = accept_text(outcome.rubric, limits, "rubric")
    return replace(prompt, outcome=OutcomeDefined(rubric, outcome.max_iterations))


def steer(turn_id: str, instruction: str, delivery: Delivery, limits: Limits) -> Steer:
    if delivery not in get_args(Delivery):
        raise InvalidInput(
            f'delivery must be "next_boundary" or "after_current", not {delivery!r:.80}.'
        )
    if not (instruction := accept_text(instruction, limits, "instruction")).strip():
        raise InvalidInput("The instruction is blank.")
    return Steer(turn_id, instruction, delivery)


def verdict(
    ticket_id: str,
    approved: bool,
    reason: str | None,
    by: str | None,
    limits: Limits,
    arguments: Mapping[str, Any] | None = None,
) -> Answer:
    """Whether a call may run, perhaps with other `arguments`. The model reads a denial's reason."""
    _check_names(ticket_id, by)
    reason = None if reason is None else accept_text(reason, limits, "reason")
    changed = None if arguments is None else accept_arguments(arguments, limits)
    return Answer(ticket_id, "approved" if approved else "denied", by, reason, arguments=changed)


def result(
    ticket_id: str, content: object, is_error: bool, by: str | None, limits: Limits
) -> Answer:
    """The result of a call to an external tool: content, or anything that a tool may return."""
    _check_names(ticket_id, by)
    accepted = accept_result(content, limits)
    return Answer(ticket_id, "submitted", by, content=accepted, is_error=bool(is_error))


def _check_names(ticket_id: str, by: str | None) -> None:
    accept_name(ticket_id, "ticket id")
    if by is not None:
        accept_name(by, "name of who answers")
