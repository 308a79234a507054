"""Sessions as the library sees them, their manifests, and branches."""

from typing import Any

from fastapi import Response
from msgspec import structs

from retinue.app.edge import branch_session
from retinue.app.listing import SessionInfo, session_info
from retinue.core.status import SessionPhase
from retinue.server.context import Call, Caller
from retinue.server.gate import keyed_router
from retinue.server.managed.details import Details
from retinue.server.managed.session_models import Title
from retinue.server.native.turns import usage_fields
from retinue.server.paging import Limit
from retinue.server.responses import respond
from retinue.server.wire import Id, Wire
from retinue.store.ids import new_id

router = keyed_router("/v1/retinue/sessions", "retinue")


class NewBranch(Wire):
    """By default it begins after the last turn that has ended."""

    after_turn: Id | None = None
    title: Title | None = None


class Branch(Wire):
    id: str
    branched_from: str


@router.get("")
async def list_session_summaries(
    call: Caller, status: SessionPhase | None = None, limit: Limit = 50, page: str | None = None
) -> Response:
    """Newest first. Unlike `/v1/sessions`, it tells `awaiting` from `idle`."""
    found = await call.app.list_sessions(status=status, after=page or None, limit=limit)
    data = [await _summary(call, info) for info in found]
    return respond({"data": data, "next_page": found.next_cursor})


@router.get("/{session_id}")
async def get_session_summary(call: Caller, session_id: str) -> Response:
    """`head` is its last event's cursor. `waiting_for` is set if it has work and no driver."""
    status = await (await call.app.get_session(session_id)).get_status()
    record = await call.server.store.sessions.get(session_id)
    state = record.checkpoint
    threads = [thread for thread, _ in await call.server.store.index.threads(session_id)]
    more = {"waiting_for": status.waiting_for, "head": state.head, "budget": state.budget}
    return respond({**await _summary(call, session_info(record)), **more, "threads": threads})


@router.get("/{session_id}/manifest")
async def get_manifest(call: Caller, session_id: str) -> Response:
    return respond((await call.app.get_session(session_id)).manifest)


@router.post("/{session_id}/branch")
async def create_branch(call: Caller, session_id: str, body: NewBranch | None = None) -> Branch:
    """A new session with the root thread's messages as of an ended turn, and a fresh workspace."""
    session, body = await call.app.get_session(session_id), body or NewBranch()
    source = await Details.read(call.server.store.db, session_id)
    fresh = {"revision": 0, "archived_at": None, "title": body.title or source.title}
    branch = Branch(id=new_id("sesn", 24), branched_from=session_id)
    also = [source.model_copy(update=fresh).saving(branch.id), *call.receipt(branch)]
    await branch_session(session, body.after_turn, branch.id, also)
    return branch


async def _summary(call: Call, info: SessionInfo) -> dict[str, Any]:
    details = await Details.read(call.server.store.db, info.id)
    return structs.asdict(info) | {
        "title": details.title,
        "agent_name": details.agent.name if details.agent else info.expert_id,
        "metadata": info.metadata if details.metadata is None else details.metadata,
        "usage": usage_fields(info.usage),
    }
