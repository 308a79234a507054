"""One session that an editor has open: its prompts, and the tickets that they meet."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing, suppress

import acp
from acp import schema as s

from retinue.core.commands import Answer, Command, Interrupt, SetBrief
from retinue.core.content import Content
from retinue.core.decision import INDETERMINATE
from retinue.core.errors import InvalidInput, TicketError
from retinue.core.facts import Ticket
from retinue.core.status import Status
from retinue.protocols.acp.decode import prompt_in
from retinue.protocols.acp.editor_tools import EditorTools
from retinue.protocols.acp.encode import Encoder, Update, asking_for, chunk
from retinue.server.context import Call
from retinue.service import commands, marks
from retinue.service.session import SessionService
from retinue.service.watching import Watch
from retinue.threads import to_thread
from retinue.views import phrases
from retinue.views.events import RunFinished

INTERNAL_ERROR = -32603

_OPTIONS = [  # A standing permission is not offered: the team's file says what needs approval.
    s.PermissionOption(option_id="allow", name="Allow", kind="allow_once"),
    s.PermissionOption(option_id="reject", name="Reject", kind="reject_once"),
]
_FAILURES: dict[str, s.StopReason] = {
    "reply_cut_off": "max_tokens",
    "model_call_limit": "max_turn_requests",
    "refusal": "refusal",
}


class Conversation:
    def __init__(
        self, editor: acp.Client, call: Call, session: SessionService, tools: EditorTools
    ) -> None:
        self.tools = tools
        self._editor, self._call, self._session = editor, call, session
        self._by, self._limits = call.key.id, call.server.limits
        self._watch, self._encoder = Watch(session, 0), Encoder()
        self._inherited = {ticket.id for ticket in session.state.tickets()}
        self._prompting = asyncio.Lock()
        self._cancels = 0

    async def catch_up(self, *, replay: bool) -> None:
        """A turn that is under way is shown further with the next prompt."""
        async for event in self._watch.stored():
            for update in self._encoder.encode(event) if replay else ():
                await self._show(update)
        if replay and (question := self._question()):
            await self._ask(question)

    async def prompt(self, blocks: Sequence[object], request_id: str | None) -> s.StopReason:
        cancels = self._cancels
        content = await to_thread(prompt_in, blocks, self._limits)
        async with self._prompting:
            turn_id = await self._send(content, request_id)
            if cancels != self._cancels:  # That came before there was a turn to stop.
                await self._session.submit([Interrupt(turn_id)])
            return await self._follow(turn_id)

    async def cancel(self) -> None:
        self._cancels += 1
        await self._call.tenancy.interrupt(self._session.id)

    async def _send(self, content: Content, request_id: str | None) -> str:
        """The id of the turn that takes it."""
        session, prompt = self._session, commands.prompt(content, request_id)
        await self._call.session(session.id)  # Another process may have moved it.
        if request_id and any(turn.request_id == request_id for turn in await session.turns()):
            return (await session.prompt(prompt, may_repeat=True)).id
        name = f"acp {request_id}"  # An answer begins no turn, so a mark keeps its id.
        if request_id and (earlier := await marks.find(session, "run", name)):
            return earlier[name].turn_id
        if (question := self._question()) and (turn := session.state.turn):
            mark = (await marks.present(session))._replace(turn_id=turn.id)
            saving = [mark.saving(session.id, "run", name)] if request_id else []
            await session.submit([self._result(question, content, False)], lambda _: saving)
            return turn.id
        self._encoder.own_turns.add(prompt.run_id)
        await session.submit([prompt, SetBrief(prompt.run_id, await self.tools.brief())])
        return prompt.run_id

    async def _follow(self, turn_id: str) -> s.StopReason:
        while True:
            async with aclosing(self._watch.until_settled(turn_id)) as events:
                async for event in events:
                    for update in self._encoder.encode(event):
                        await self._show(update)
            if end := self._watch.ends.get(turn_id):
                return _stop_reason(end)
            if ticket := next((t for t in self._watch.tickets if not self._is_question(t)), None):
                if commands := await self._watch.answer_to(ticket, self._answer(ticket)):
                    with suppress(TicketError):  # It has closed meanwhile.
                        await self._session.submit(commands)
            elif question := self._question():
                await self._ask(question)
                return "end_turn"

    async def _answer(self, ticket: Ticket) -> list[Command]:
        if ticket.kind == "approval":
            return await self._permission(ticket)
        if ticket.id in self._inherited:  # An earlier process may have made the call.
            return [self._result(ticket, INDETERMINATE, True)]
        content, is_error = await self.tools.call(ticket.tool, ticket.arguments)
        try:
            return [self._result(ticket, content, is_error)]
        except InvalidInput as refusal:
            return [self._result(ticket, f"It ran, but its result was refused. {refusal}", True)]

    async def _permission(self, ticket: Ticket) -> list[Command]:
        session = self._session
        response = await self._editor.request_permission(
            session_id=session.id,
            tool_call=asking_for(ticket, session.state.root.id),
            options=_OPTIONS,
        )
        if not isinstance(response.outcome, s.AllowedOutcome):
            return [Interrupt(id) for id in session.state.turns]
        approved = response.outcome.option_id == "allow"
        return [commands.verdict(ticket.id, approved, None, self._by, self._limits)]

    def _is_question(self, ticket: Ticket) -> bool:
        """A call to an external tool of the team's, which the user's next prompt answers."""
        turn = self._session.state.turn
        briefed = {tool.name for tool in turn.brief.tools} if turn else ()
        return ticket.kind == "result" and ticket.tool not in briefed

    def _question(self) -> Ticket | None:
        return next(filter(self._is_question, self._watch.tickets), None)

    async def _ask(self, ticket: Ticket) -> None:
        text = f"\n\n{phrases.question(ticket)} Your next message is that result."
        await self._show(chunk("message", text))

    def _result(self, ticket: Ticket, content: Content | str, is_error: bool) -> Answer:
        return commands.result(ticket.id, content, is_error, self._by, self._limits)

    async def _show(self, update: Update) -> None:
        await self._editor.session_update(session_id=self._session.id, update=update)


def _stop_reason(end: RunFinished) -> s.StopReason:
    if end.status is Status.SUCCEEDED:
        return "end_turn"
    if end.status is not Status.FAILED or end.error is None:
        return "cancelled"
    if reason := _FAILURES.get(end.error.code):
        return reason
    raise acp.RequestError(INTERNAL_ERROR, end.error.message, {"code": end.error.code})
