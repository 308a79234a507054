"""Finding a flow's execution: the one that its session has kept warm, or a new one from the log."""

from retinue.core.facts import Failure, RunQueued
from retinue.core.state import Run
from retinue.definitions.flows import FlowRuntime
from retinue.engine.contexts import tool_context
from retinue.engine.experts.loaded import LoadedExpert
from retinue.engine.experts.registry import ExpertRegistry
from retinue.engine.flows.execution import Execution
from retinue.engine.flows.journal import Journal
from retinue.engine.flows.operations import Described
from retinue.engine.live import LiveSession


async def execution_of(
    session: LiveSession, registry: ExpertRegistry, run: Run, expert: LoadedExpert
) -> Execution | Failure:
    if not isinstance(expert.runtime, FlowRuntime):
        return Failure("flow_changed", f"{run.expert_id} is no longer a flow.")
    if execution := _warm(session, run, expert):
        return execution
    team = await registry.team_of(session, run.id, for_call=False)
    async with session.unmoving():
        if (execution := _warm(session, run, expert)) is None:
            journal = await _journal(session, run)
            context = tool_context(session, registry.deps, run)
            execution = Execution(journal, expert, team, context, session.limits)
            session.keep_flow(run.id, execution)
    return execution


def _warm(session: LiveSession, run: Run, expert: LoadedExpert) -> Execution | None:
    """Not one that runs earlier code, or that read a result which was never committed."""
    kept = session.flows.get(run.id)
    usable = isinstance(kept, Execution) and kept.expert is expert and kept.unconfirmed is None
    return kept if isinstance(kept, Execution) and usable else None


async def _journal(session: LiveSession, run: Run) -> Journal:
    store, earlier, start = session.store, list[str](), run.cursor
    while isinstance(queued := await store.facts.at(session.id, start), RunQueued):
        if not (queued.retry_of and (entry := await store.index.run(session.id, queued.retry_of))):
            break
        earlier.append(entry.id)
        start = entry.opened
    journal, head = Journal(run.id, earlier), session.state.head
    async for fact in store.facts.scan(session.id, start - 1, head, thread_id=run.thread_id):
        journal.add(fact)
    return journal


async def awaited(
    session: LiveSession, registry: ExpertRegistry, run: Run, expert: LoadedExpert, call_id: str
) -> Described | None:
    """The operation that an open call is for, if the flow as it is now still wants it."""
    execution = await execution_of(session, registry, run, expert)
    if isinstance(execution, Failure):
        return None
    await execution.catch_up()
    return execution.wanted(call_id)
