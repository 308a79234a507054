"""Passing what comes from outside through hooks: prompts, steers, changed approvals and results.

Hooks are users' code, and so never run under a session's lock.
"""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace as with_fields
from functools import partial
from typing import Any

from msgspec.structs import replace

from retinue.core import facts as f
from retinue.core.commands import Answer, Command, Prompt, Screening, Steer
from retinue.core.content import (
    Document,
    Image,
    Text,
    ToolCall,
    text_of,
    with_arguments,
)
from retinue.core.errors import InvalidInput, Refused, Rejected
from retinue.core.limits import Limits
from retinue.core.rules import hooks, tickets
from retinue.core.state import Run, Ticketed
from retinue.definitions.tools import ToolContext
from retinue.engine.contexts import run_context, tool_context
from retinue.engine.experts.loaded import LoadedTeam
from retinue.engine.experts.registry import ExpertRegistry
from retinue.engine.hooks.calls import Returned, after_tool, before_tool
from retinue.engine.hooks.chain import HookChain
from retinue.engine.hooks.inputs import on_input
from retinue.engine.live import LiveSession
from retinue.service.checksums import checksum_of
from retinue.tools.bound import ToolError
from retinue.tools.toolbox import Toolbox
from retinue.tools.user_code import describe


class Screen:
    """What it cannot check, it leaves as it is: the core refuses that."""

    def __init__(self, live: LiveSession, registry: ExpertRegistry, limits: Limits) -> None:
        self._live = live
        self._registry = registry
        self._limits = limits

    async def applies_to(self, command: Command) -> bool:
        match command:
            case Prompt(retry_of=None) | Steer():
                return "on_input" in (await self._registry.input_hooks(self._live)).at
            case Answer(earlier=None):
                run, held = tickets.holder_of(self._live.state, command.ticket_id)
                if command.outcome == "submitted":
                    return bool(held.hooks or run.flow)
                return command.arguments is not None
        return False

    async def passed(self, command: Command) -> Command:
        """Raises `Rejected`."""
        match command:
            case Prompt():
                return await self.prompt(command)
            case Steer():
                return await self._steer(command)
            case Answer() if any(t.id == command.ticket_id for t in self._live.state.tickets()):
                return await self._answer(command)
        return command

    async def prompt(self, given: Prompt) -> Prompt:
        state, id = self._live.state, given.run_id
        run = Run(id, id, state.root.id, state.speaker, 0, None, None, None)
        context = tool_context(self._live, self._registry.deps, run)
        context = with_fields(context, turn=deepcopy(given.context), request_id=given.request_id)
        chain = await self._registry.input_hooks(self._live)
        passed = await _screened(given, chain, context, self._limits)
        if not passed.screening.rulings:
            return passed
        checksum = await checksum_of(self._live, given.content)
        return replace(passed, screening=replace(passed.screening, checksum=checksum))

    async def _steer(self, given: Steer) -> Steer:
        if (turn := self._live.state.turns.get(given.turn_id)) is None:
            return given
        context = tool_context(self._live, self._registry.deps, turn.root)
        chain, content = await self._registry.input_hooks(self._live), (Text(given.instruction),)
        passed, screening = await on_input(chain, context, content, self._limits, text_only=True)
        return replace(given, instruction=text_of(passed), screening=screening)

    async def _answer(self, given: Answer) -> Answer:
        live = self._live
        run, held = tickets.holder_of(live.state, given.ticket_id)
        if held.approved and given.outcome == "approved":
            return given
        tickets.check_answerable(held.ticket, given, live.clock.now())
        context = tool_context(live, self._registry.deps, run, held.call.id)
        try:
            team = await self._registry.team_of(live, run.id, for_call=True)
        except Refused:
            if given.outcome == "submitted":
                return _fitting(given, held.ticket, None) if run.flow else given
            raise Refused(
                "Other arguments must be checked against the tool, which this app does not have. "
                "Resume the session with its expert, or pass that in App(experts=...).",
                code="expert_missing",
            ) from None
        expert = team.expert_of(run)
        toolbox = expert.toolbox
        if run.flow:
            from retinue.engine.flows.loading import awaited  # It imports pydantic: slow.

            wanted = await awaited(live, self._registry, run, expert, held.call.id)
            if given.outcome == "submitted":
                return _fitting(given, held.ticket, wanted.read if wanted else None)
            toolbox = Toolbox.of(wanted.tool) if wanted and wanted.tool else toolbox
        elif held.call.name not in toolbox:  # It comes with the session, or from an MCP server.
            toolbox = await toolbox.at(await run_context(live, team, run, context))
        if given.outcome == "submitted":
            return await self._result(given, held, expert.hooks, toolbox, context)
        return await self._changed(given, held, expert.hooks, toolbox, context)

    async def _result(
        self,
        given: Answer,
        held: Ticketed,
        chain: HookChain,
        toolbox: Toolbox,
        context: ToolContext,
    ) -> Answer:
        submitted = Returned(given.content, "error" if given.is_error else "ok")
        result, rulings = await after_tool(chain, toolbox, held.call, context, submitted)
        checksum = await checksum_of(self._live, tickets.digest_of(given)) if rulings else None
        screening = Screening(chain.names("after_tool"), rulings, checksum)
        failed = result.outcome != "ok"
        return replace(given, content=result.content, is_error=failed, screening=screening)

    async def _changed(
        self,
        given: Answer,
        held: Ticketed,
        chain: HookChain,
        toolbox: Toolbox,
        context: ToolContext,
    ) -> Answer:
        """A hook that asks for approval has just had it."""
        if held.call.observed:
            why = "The harness runs this call itself. Approve it as it is, or deny it."
            raise Refused(why, code="runtime_unsupported")
        call = with_arguments(held.call, given.arguments or {})
        _validated(toolbox, call)
        call, rulings = await before_tool(chain, toolbox, call, context, self._limits)
        if stopped := hooks.veto(rulings):
            raise hooks.rejection(stopped)
        changes = tuple(ruling for ruling in rulings if ruling.verdict == "replaced")
        screening = Screening(chain.names("before_tool"), changes, tickets.digest_of(given))
        return replace(given, arguments=_validated(toolbox, call), screening=screening)


async def screened_first(
    command: Command, team: LoadedTeam, context: ToolContext, limits: Limits
) -> Command:
    """A command for a session that is yet to be stored. Raises `Rejected`."""
    if not isinstance(command, Prompt) or "on_input" not in team.input_hooks.at:
        return command
    id = command.run_id
    context = with_fields(context, run_id=id, turn_id=id, request_id=command.request_id)
    return await _screened(command, team.input_hooks, context, limits)


async def _screened(
    given: Prompt, chain: HookChain, context: ToolContext, limits: Limits
) -> Prompt:
    content, screening = await on_input(chain, context, given.content, limits)
    if outcome := given.outcome:
        rubric, its = await on_input(
            chain, context, (Text(outcome.rubric),), limits, text_only=True
        )
        screening = replace(screening, rulings=screening.rulings + its.rulings)
        given = replace(given, outcome=replace(outcome, rubric=text_of(rubric)))
    return replace(given, content=content, screening=screening)


async def screened_history(
    facts: Sequence[f.Fact], team: LoadedTeam, context: ToolContext, limits: Limits
) -> list[f.Fact]:
    """What a user said elsewhere is input like any other. Raises `Rejected`, with the position."""
    passed: list[f.Fact] = []
    rulings: dict[f.HookRuled, None] = {}
    for place, fact in enumerate(facts):
        if isinstance(fact, f.MessageInherited) and fact.message.role == "user":
            content = tuple(p for p in fact.message.parts if isinstance(p, Text | Image | Document))
            try:
                content, screening = await on_input(team.input_hooks, context, content, limits)
            except Rejected as error:
                why = f"history[{place}]: {error}"
                raise Rejected(why, code=error.code, hook=error.hook) from None
            rulings |= dict.fromkeys(screening.rulings)
            fact = replace(fact, message=replace(fact.message, parts=content))
        passed.append(fact)
    return [*passed, *rulings]


def _validated(toolbox: Toolbox, call: ToolCall) -> dict[str, Any]:
    try:
        return toolbox.shown(call)
    except Exception as error:  # A user's validators run here.
        why = str(error) if isinstance(error, ToolError) else describe(error)
        why = f"{call.name} cannot take these, so the ticket stays open. {why}"
        raise InvalidInput(why) from None


def _fitting(given: Answer, ticket: f.Ticket, read: Callable[[str], object] | None) -> Answer:
    """An answer to a flow's question must fit its type or, without the flow, its schema."""
    from retinue.engine.flows.values import check_against

    try:
        if not given.is_error:
            (read or partial(check_against, ticket.arguments["schema"]))(text_of(given.content))
    except ValueError as error:
        why = f"That does not answer {ticket.tool!r}, so the ticket stays open. {error}."
        raise InvalidInput(why) from None
    return given
