"""`/v1/dreams`."""

from contextlib import suppress
from typing import Annotated

from fastapi import Query

from retinue.catalog.dreams import DreamStatus, StoredDream
from retinue.core.commands import Interrupt
from retinue.core.errors import InvalidInput, SessionNotFound
from retinue.protocols.managed.dreams.models import Dream, NewDream, shown_dream
from retinue.protocols.managed.dreams.progress import current
from retinue.protocols.managed.dreams.start import start_dream
from retinue.server.auth import keyed_router
from retinue.server.context import Call, Caller
from retinue.server.paging import Created, Limit, Page

router = keyed_router("/v1/dreams", "dreams")


@router.post("")
async def create_dream(call: Caller, body: NewDream) -> Dream:
    return await start_dream(call, body)


@router.get("")
async def list_dreams(
    call: Caller,
    created: Created,
    statuses: Annotated[list[DreamStatus] | None, Query()] = None,
    include_archived: bool = False,
    limit: Limit = 20,
    page: str | None = None,
) -> Page[Dream]:
    data: list[Dream] = []
    while True:
        found = await call.catalog.dreams.page(
            archived=include_archived,
            since=created.start,
            until=created.end,
            cursor=page or None,
            limit=limit - len(data),
        )
        dreams = [await current(call, each) for each in found.items]
        data += [shown_dream(each) for each in dreams if not statuses or each.status in statuses]
        if (page := found.next) is None or len(data) == limit:
            return Page(data=data, next_page=page)


@router.get("/{dream_id}")
async def get_dream(call: Caller, dream_id: str) -> Dream:
    return shown_dream(await _read(call, dream_id))


@router.post("/{dream_id}/cancel")
async def cancel_dream(call: Caller, dream_id: str) -> Dream:
    """What it has written stays. If it ends first, the response says so."""
    dream = await _read(call, dream_id)
    if dream.status in ("completed", "failed"):
        raise InvalidInput(
            f"The dream has {dream.status}, and cannot be canceled.", code="too_late"
        )
    if dream.ended_at is None:
        with suppress(SessionNotFound):
            await (await call.session(dream.session_id)).submit([Interrupt(dream.turn_id)])
    return shown_dream(await current(call, dream))


@router.post("/{dream_id}/archive")
async def archive_dream(call: Caller, dream_id: str) -> Dream:
    dream = await _read(call, dream_id)
    if dream.ended_at is None:
        raise InvalidInput(f"The dream is {dream.status}. Cancel it first.", code="not_ended")
    if dream.archived_at is None:
        dream = await call.catalog.dreams.archive(dream.id, also=call.also(shown_dream))
    return shown_dream(dream)


async def _read(call: Call, id: str) -> StoredDream:
    return await current(call, await call.catalog.dreams.get(id))
