"""What users' code, and our own tools, are told of the run that they work in."""

from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from functools import partial
from typing import Any

from retinue.core.commands import Observe
from retinue.core.context.transcript import Transcript
from retinue.core.errors import AppClosed, SessionNotFound, StorageError
from retinue.core.facts import Observation
from retinue.core.state import Run
from retinue.definitions.tools import ToolContext
from retinue.engine.experts.loaded import LoadedTeam
from retinue.engine.live import LiveSession
from retinue.engine.snapshots import restored
from retinue.tools.bound import RunContext

_NO_TRANSCRIPT = Transcript()  # No model reads a flow's thread.


def tool_context(
    session: LiveSession,
    deps: Any,
    run: Run,
    call_id: str | None = None,
    report: Callable[[str], None] | None = None,
) -> ToolContext:
    state = session.state
    turn, metadata = state.turns.get(run.turn_id), session.binding.metadata_at(state)
    return ToolContext(
        session_id=session.id,
        thread_id=run.thread_id,
        run_id=run.id,
        call_id=call_id or "",
        metadata=deepcopy(metadata) if metadata else {},
        deps=deps,
        turn=deepcopy(turn.context) if turn and turn.context else {},
        turn_id=run.turn_id,
        request_id=turn.request_id if turn else "",
        expert_id=run.expert_id,
        _report=report,
    )


async def run_context(
    session: LiveSession, team: LoadedTeam, run: Run, public: ToolContext
) -> RunContext:
    return RunContext(
        public=public,
        tenant=session.tenant,
        revision=run.revision,
        brief=session.state.brief_of(run.id),
        transcript=_NO_TRANSCRIPT if run.flow else await session.transcript(run.thread_id),
        store=session.store,
        new_thread=team.member_thread,
        record=partial(_record, session, run),
        driven=lambda: session.holding,
        restored=partial(restored, session),
    )


async def _record(session: LiveSession, run: Run, fact: Observation) -> None:
    """Not fenced: what was observed is so, whoever drives the session by now."""
    with suppress(SessionNotFound, AppClosed, StorageError):
        await session.commit(Observe(run.turn_id, run.thread_id, run.id, fact))
