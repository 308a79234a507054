"""Sessions as the library sees them, their manifests, and branches."""

from contextlib import suppress
from typing import Any

from fastapi import Response
from msgspec import structs

from retinue.core.commands import UpdateSession
from retinue.core.errors import SessionNotFound
from retinue.core.status import SessionPhase
from retinue.protocols.native.turns import usage_fields
from retinue.server.auth import keyed_router
from retinue.server.context import Caller
from retinue.server.details import Details
from retinue.server.paging import Limit
from retinue.server.responses import respond
from retinue.server.wire import Id, Title, Wire, released_in
from retinue.service.commands import new_id
from retinue.service.directory import Listed
from retinue.service.listing import session_info

router = keyed_router("/v1/retinue/sessions", "retinue")


class NewBranch(Wire):
    """By default it begins after the last turn that has ended."""

    after_turn: Id | None = None
    title: Title | None = None


class Branch(Wire):
    __module__ = released_in("native.sessions")

    id: str
    branched_from: str


@router.get("")
async def list_session_summaries(
    call: Caller, status: SessionPhase | None = None, limit: Limit = 50, page: str | None = None
) -> Response:
    """Newest first. Unlike `/v1/sessions`, it tells `awaiting` from `idle`."""
    found = await call.tenancy.list_sessions(status, None, page or None, limit)
    data = []
    for info in found:
        with suppress(SessionNotFound):  # It has just been deleted.
            data.append(_summary(await call.directory.get(info.id)))
    return respond({"data": data, "next_page": found.next_cursor})


@router.get("/{session_id}")
async def get_session_summary(call: Caller, session_id: str) -> Response:
    """`head` is its last event's cursor. `waiting_for` is set if it has work and no driver."""
    session = await call.session(session_id)
    status = await session.status()
    listed = await call.directory.get(session_id)
    state = listed.record.checkpoint
    threads = [thread for thread, _ in await session.threads()]
    more = {"waiting_for": status.waiting_for, "head": state.head, "budget": state.budget}
    return respond({**_summary(listed), **more, "speaker": state.speaker, "threads": threads})


@router.get("/{session_id}/manifest")
async def get_manifest(call: Caller, session_id: str) -> Response:
    return respond(await call.manifest((await call.session(session_id)).state))


@router.post("/{session_id}/branch")
async def create_branch(call: Caller, session_id: str, body: NewBranch | None = None) -> Branch:
    """A new session with the root thread's messages as of an ended turn, and a fresh workspace."""
    source, body = await call.session(session_id), body or NewBranch()
    details = await call.details(source)
    branch = Branch(id=new_id("sesn", 24), branched_from=session_id)
    title = body.title or details.title_at(source.state)
    update = UpdateSession(title, details.metadata_at(source.binding, source.state))
    fresh = {"revision": 0} | dict.fromkeys(["archived_at", "title", "metadata", "deployment_id"])
    also = [details.model_copy(update=fresh).saving(branch.id), *call.receipt(branch, branch.id)]
    await call.tenancy.branch(source, body.after_turn, branch.id, None, also)
    if update != UpdateSession(None, source.binding.metadata_at(source.state)):
        await (await call.session(branch.id)).submit([update])
    return branch


def _summary(listed: Listed) -> dict[str, Any]:
    info, details = session_info(listed.record), Details.decode(listed.details)
    binding, state = listed.record.binding, listed.record.checkpoint
    return structs.asdict(info) | {
        "title": details.title_at(state),
        "agent_name": details.agent_name(binding),
        "metadata": details.metadata_at(binding, state),
        "usage": usage_fields(info.usage),
    }
