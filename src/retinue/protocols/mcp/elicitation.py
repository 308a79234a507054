"""A ticket as a form for the client's user, and the filled form as the ticket's answer."""

from mcp import types

from retinue.core.commands import Answer
from retinue.core.errors import InvalidInput
from retinue.core.facts import Ticket
from retinue.server.context import Call
from retinue.service import commands
from retinue.views.phrases import question

_APPROVAL = {
    "type": "object",
    "properties": {
        "approved": {"type": "boolean", "title": "Allow this call"},
        "reason": {"type": "string", "title": "If not, why? The agent reads this."},
    },
    "required": ["approved"],
}
_RESULT = {
    "type": "object",
    "properties": {"result": {"type": "string", "title": "Your answer"}},
    "required": ["result"],
}
_REFUSALS = {"decline": "The user declined.", "cancel": "The user dismissed it."}


def can_elicit(capabilities: types.ClientCapabilities | None) -> bool:
    """A client that names no mode has forms."""
    modes = capabilities.elicitation if capabilities else None
    return modes is not None and (modes.form is not None or modes.url is None)


def form_for(ticket: Ticket) -> types.ElicitRequestFormParams:
    schema = _APPROVAL if ticket.kind == "approval" else _RESULT
    return types.ElicitRequestFormParams(message=question(ticket), requested_schema=schema)


def answer_in(call: Call, ticket: Ticket, filled: types.ElicitResult) -> Answer:
    by, limits, content = call.key.id, call.server.limits, filled.content or {}
    match ticket.kind, _REFUSALS.get(filled.action), content:
        case "approval", str(why), _:
            return commands.verdict(ticket.id, False, why, by, limits)
        case "approval", _, {"approved": bool(approved)}:
            return commands.verdict(
                ticket.id, approved, str(content.get("reason") or "") or None, by, limits
            )
        case "result", str(why), _:
            return commands.result(ticket.id, why, True, by, limits)
        case "result", _, {"result": str(result)}:
            return commands.result(ticket.id, result, False, by, limits)
    wanted = "approved: true or false" if ticket.kind == "approval" else "result: some text"
    raise InvalidInput(f"The form for {ticket.tool} came back without {wanted}.")
