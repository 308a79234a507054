"""One call to an agent's tool: begin its turn or find it again, and follow that to its end."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing, suppress
from itertools import count
from typing import Any

import anyio
from mcp import MCPError, types
from mcp.server import ServerRequestContext
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from retinue.core.acceptance import accept_name, accept_prompt
from retinue.core.commands import Interrupt
from retinue.core.errors import InvalidInput, RetinueError, TicketError
from retinue.core.facts import Ticket
from retinue.protocols.mcp import encode
from retinue.protocols.mcp.elicitation import answer_in, can_elicit, form_for
from retinue.protocols.mcp.tools import Arguments
from retinue.server.agent_sessions import REQUEST_ID, AgentSessions
from retinue.server.errors import translate
from retinue.server.wire import explain
from retinue.service import commands
from retinue.service.session import SessionService
from retinue.service.turn_files import files_written
from retinue.service.watching import Watch

Outcome = types.CallToolResult | types.InputRequiredResult

HEARTBEAT = 10  # seconds; clients give up on a call that is silent for a minute or so
STOP_GRACE = 5  # seconds, to store the interrupt of a call that was cancelled


class AgentCall:
    """`is_cancelled` tells the client's cancellation from this process's or connection's end."""

    def __init__(
        self,
        sessions: AgentSessions,
        context: ServerRequestContext[Any],
        is_cancelled: Callable[[], bool],
    ) -> None:
        self._sessions, self._call = sessions, sessions.call
        self._context, self._is_cancelled = context, is_cancelled
        self._beats = count(1)

    async def answer(self, params: types.CallToolRequestParams) -> Outcome:
        with anyio.CancelScope(shield=True):  # Or a cancellation might not know its turn.
            session, turn_id = await self._turn(params)
        beating = asyncio.create_task(self._beat())
        try:
            if params.input_responses:
                await self._take(session, params.input_responses)
            return await self._follow(session, turn_id)
        except RetinueError as error:  # The turn is still there, and the result says where.
            return encode.refusal(translate(error).detail, session.id)
        except anyio.get_cancelled_exc_class():
            if self._is_cancelled():
                await self._stop(session, turn_id)
            raise
        finally:
            beating.cancel()

    async def _turn(self, params: types.CallToolRequestParams) -> tuple[SessionService, str]:
        if params.request_state:  # It gives no right to what it names, so it need not be signed.
            turn_id, _, session_id = params.request_state.partition(" ")
            return await self._sessions.get(session_id), accept_name(turn_id, "request state")
        try:
            given = Arguments.model_validate(params.arguments or {})
        except ValidationError as error:
            raise InvalidInput(explain(error.errors())) from None
        if given.session_id and not given.prompt.strip():
            return await self._last_turn(given.session_id)
        request_id = dict(self._context.meta or {}).get(REQUEST_ID)
        content = accept_prompt(given.prompt, self._call.server.limits)
        prompt = commands.prompt(content, request_id)  # type: ignore[arg-type]  # It checks the id.
        if given.session_id:
            session = await self._sessions.get(given.session_id)
        else:
            session = await self._sessions.named("mcp", prompt.request_id)
        return session, (await session.prompt(prompt, may_repeat=True)).id

    async def _last_turn(self, session_id: str) -> tuple[SessionService, str]:
        session = await self._sessions.get(session_id)
        for turn in await session.last_runs(session.state.root.id, session.state.head + 1, 1):
            return session, turn.id
        raise InvalidInput("The prompt is blank, and the session has no earlier one.")

    async def _follow(self, session: SessionService, turn_id: str) -> Outcome:
        turn = await session.find_turn(turn_id)
        watch, began = Watch(session, turn.opened - 1), session.now()
        async for event in watch.stored(turn.ended):
            began = min(began, event.at)
        await self._report(f"Working, in session {session.id}")
        while True:
            async with aclosing(watch.until_settled(turn_id)) as events:
                async for event in events:
                    if message := encode.progress_in(event):
                        await self._call.check_if_due()
                        await self._report(message)
            await self._call.check_again()
            if end := watch.ends.get(turn_id):
                files = await files_written(self._call.tenancy, session, began, end.at)
                return encode.ended(session.id, end, files)
            if not (tickets := watch.tickets):
                continue
            if not can_elicit(self._context.session.client_capabilities):
                return encode.awaiting(session.id, tickets)
            if self._context.protocol_version in MODERN_PROTOCOL_VERSIONS:
                return types.InputRequiredResult(
                    input_requests={t.id: types.ElicitRequest(params=form_for(t)) for t in tickets},
                    request_state=f"{turn_id} {session.id}",
                )
            try:
                filled = await watch.answer_to(tickets[0], self._elicit(tickets[0]))
            except MCPError:  # It could not show the form after all.
                return encode.awaiting(session.id, tickets)
            if filled:  # The form may have been open for long, and its user have lost the right.
                now = await self._call.check_again()
                await self._take(await now.session(session.id), {tickets[0].id: filled})

    async def _elicit(self, ticket: Ticket) -> types.ElicitResult:
        form, context = form_for(ticket), self._context
        return await context.session.elicit_form(
            form.message, form.requested_schema, context.request_id
        )

    async def _take(self, session: SessionService, forms: types.InputResponses) -> None:
        for ticket in session.tickets():
            if isinstance(filled := forms.get(ticket.id), types.ElicitResult):
                with suppress(TicketError):  # It has closed meanwhile, and the turn has gone on.
                    await session.submit([answer_in(self._call, ticket, filled)])

    async def _stop(self, session: SessionService, turn_id: str) -> None:
        with anyio.move_on_after(STOP_GRACE, shield=True), suppress(RetinueError, HTTPException):
            await self._call.check_again()
            await session.submit([Interrupt(turn_id)])

    async def _beat(self) -> None:
        with suppress(MCPError, anyio.BrokenResourceError, anyio.ClosedResourceError):
            while True:
                await asyncio.sleep(HEARTBEAT)
                await self._report("Still working")

    async def _report(self, message: str) -> None:
        await self._context.session.report_progress(next(self._beats), message=message)
