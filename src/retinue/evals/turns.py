"""Taking a case's session to its end, from wherever it stands."""

import asyncio
from contextlib import aclosing, suppress
from typing import Any

from retinue.app.session import Session
from retinue.app.turn import Turn
from retinue.core.errors import InvalidInput, Rejected, TicketError, TurnFailed, TurnInterrupted
from retinue.core.facts import Ticket, TicketOpened
from retinue.core.output import TicketItem
from retinue.evals.inputs import Inputs

_STOPPED = "eval_stopped"
# These say nothing of the expert, so a run that is taken up again gives the turn another try.
_NOT_ITS_FAULT = (
    "restarted",
    "retries_exhausted",
    "model_misconfigured",
    "model_quota_exceeded",
    "model_unauthorized",
)


class CaseFailed(Exception):
    """A case has no answer to score."""


async def take_turns(session: Session[Any], inputs: Inputs, timeout: float | None) -> Any:
    """The last turn's answer. A turn that has ended is only read."""
    answer = None
    for number, prompt in enumerate(inputs.prompt, 1):
        try:
            turn = await _turn(session, f"turn-{number}", prompt, inputs)
            if why := await _see_through(session, turn, inputs, timeout):
                await session.update(metadata={_STOPPED: why})
                await turn.interrupt()
            answer = await turn.result()
        except (TurnFailed, TurnInterrupted, Rejected) as error:
            why = session.metadata.get(_STOPPED) or f"{error} ({error.code})"
            if error.code in _NOT_ITS_FAULT:
                why += " To retry only such cases, take this run up again by its name."
            raise CaseFailed(why) from None
    return answer


async def _turn(session: Session[Any], key: str, prompt: str, inputs: Inputs) -> Turn[Any]:
    tries = [t for t in await session.list_turns() if t.request_id.partition("/")[0] == key]
    if not tries:
        return await session.prompt(prompt, request_id=key, context=inputs.context)
    error = (await tries[-1].get_run_tree()).error
    if error and error.code in _NOT_ITS_FAULT:
        return await tries[-1].retry(request_id=f"{key}/{len(tries)}")
    return tries[-1]


async def _see_through(
    session: Session[Any], turn: Turn[Any], inputs: Inputs, timeout: float | None
) -> str | None:
    """Answers tickets until the turn ends, or says why it must be stopped."""
    if (await turn.get_status()).ended:
        return None
    try:
        async with asyncio.timeout(timeout), aclosing(turn.subscribe_output()) as items:
            async for item in items:
                if isinstance(item, TicketItem):
                    with suppress(TicketError):  # It expired, or was revoked, meanwhile.
                        await _answer(session, item.value, inputs)
    except TimeoutError:
        return f"A turn took over {timeout:g} s, and was interrupted."
    except (InvalidInput, Rejected) as error:
        return str(error)
    return None


async def _answer(session: Session[Any], ticket: Ticket, inputs: Inputs) -> None:
    opened = (fact.ticket for fact in await session.list_events() if isinstance(fact, TicketOpened))
    earlier = [each.id for each in opened if each.tool == ticket.tool].index(ticket.id)
    answer, is_approval = inputs.answer(ticket.tool, earlier), ticket.kind == "approval"
    if answer is None or is_approval != (answer.result is None):
        needs, example = ("approval", "approve") if is_approval else ("a result", "{result: VALUE}")
        raise InvalidInput(
            f"A call to {ticket.tool} needs {needs}, which the case does not give. Add to its "
            f"inputs, as in `tickets: {{{ticket.tool}: {example}}}`."
        )
    if answer.approve is not None:
        await session.approve(ticket.id, by="eval", arguments=answer.approve or None)
    elif answer.deny is not None:
        await session.deny(ticket.id, answer.deny, by="eval")
    else:
        await session.submit_result(ticket.id, answer.result, by="eval")
