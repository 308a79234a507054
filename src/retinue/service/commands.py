"""What a user may ask of a session, checked and made into commands, the same for every edge."""

from retinue.core.acceptance import PromptContent, accept_content, accept_name, accept_text
from retinue.core.commands import Answer, Prompt
from retinue.core.content import Content
from retinue.core.limits import Limits
from retinue.engine.tracing.traces import current_trace
from retinue.store.ids import new_id as new_id


def prompt(content: Content, request_id: str | None = None) -> Prompt:
    """`content` has been accepted. The turn nests under the caller's trace."""
    return Prompt(new_id("run"), request_id or new_id("req"), content, current_trace())


def verdict(
    ticket_id: str, approved: bool, reason: str | None, by: str | None, limits: Limits
) -> Answer:
    """Whether a call may run. The model reads the reason for a denial."""
    _check_names(ticket_id, by)
    reason = None if reason is None else accept_text(reason, limits, "reason")
    return Answer(ticket_id, "approved" if approved else "denied", by, reason)


def result(
    ticket_id: str, content: PromptContent, is_error: bool, by: str | None, limits: Limits
) -> Answer:
    """The result of a call to an external tool."""
    _check_names(ticket_id, by)
    accepted = accept_content(content, limits, "result")
    return Answer(ticket_id, "submitted", by, content=accepted, is_error=bool(is_error))


def _check_names(ticket_id: str, by: str | None) -> None:
    accept_name(ticket_id, "ticket id")
    if by is not None:
        accept_name(by, "name of who answers")
