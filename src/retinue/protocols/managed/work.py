"""`/v1/environments/{id}/work`: the queue that a self-hosted environment's workers serve."""

import asyncio
import time
from base64 import urlsafe_b64encode
from datetime import datetime
from typing import Annotated, Literal

from fastapi import Header, Query
from msgspec.structs import replace
from pydantic import Field

from retinue.catalog.work import LeaseMoved, WorkItem, WorkQueue, WorkState
from retinue.server.auth import keyed_router
from retinue.server.context import Call, Caller
from retinue.server.paging import LongLimit, Page, page_of
from retinue.server.responses import encode
from retinue.server.wire import MetadataPatch, Wire, moment, patched
from retinue.server.worker_access import lease_moved, queue_of

router = keyed_router("/v1/environments/{environment_id}/work", "environments")

LOOK_EVERY = 0.2  # seconds, while a poll blocks


class WorkData(Wire):
    type: Literal["session"] = "session"
    id: str


class Work(Wire):
    """Only a poll's has a `secret`."""

    type: Literal["work"] = "work"
    id: str
    environment_id: str
    data: WorkData
    state: WorkState
    metadata: dict[str, str]
    secret: str | None = None
    created_at: datetime
    acknowledged_at: datetime | None
    started_at: datetime | None
    latest_heartbeat_at: str | None
    stop_requested_at: datetime | None
    stopped_at: datetime | None


class WorkChange(Wire):
    metadata: MetadataPatch = Field(default_factory=dict)


class WorkStop(Wire):
    force: bool = False


class Heartbeat(Wire):
    type: Literal["work_heartbeat"] = "work_heartbeat"
    state: WorkState
    lease_extended: bool
    last_heartbeat: str
    ttl_seconds: int


class QueueStats(Wire):
    type: Literal["work_queue_stats"] = "work_queue_stats"
    depth: int
    pending: int
    oldest_queued_at: datetime | None
    workers_polling: int


@router.get("")
async def list_work(
    call: Caller, environment_id: str, limit: LongLimit = 20, page: str | None = None
) -> Page[Work]:
    queue = await _queue(call, environment_id)
    await queue.unfinished()  # Reading them moves on those that have lapsed.
    return page_of(await queue.records.page(cursor=page or None, limit=limit), _show)


@router.get("/poll")
async def poll_work(
    call: Caller,
    environment_id: str,
    block_ms: Annotated[int | None, Query(ge=1, le=999)] = None,
    reclaim_older_than_ms: Annotated[int, Query(ge=0, lt=2**31)] = 5000,
    anthropic_worker_id: Annotated[str | None, Header()] = None,
) -> Work | None:
    """The oldest item that waits, or null. Unless it is acknowledged, it is given out again."""
    queue, until = await _queue(call, environment_id), time.monotonic() + (block_ms or 0) / 1000
    if anthropic_worker_id:
        await queue.note_poller(anthropic_worker_id)
    await queue.enqueue_waiting()
    while not (found := await queue.poll(call.key, reclaim_older_than_ms / 1000)):
        if (left := until - time.monotonic()) <= 0:
            return None
        await asyncio.sleep(min(left, LOOK_EVERY))
    item, token = found
    return _show(item, urlsafe_b64encode(encode({"sessions_token": token})).decode())


@router.get("/stats")
async def get_work_stats(call: Caller, environment_id: str) -> QueueStats:
    queue = await _queue(call, environment_id)
    await queue.enqueue_waiting()
    queued = [item for item in await queue.unfinished() if item.state == "queued"]
    pending = sum(item.polled_at is not None for item in queued)
    return QueueStats(
        depth=len(queued) - pending,
        pending=pending,
        oldest_queued_at=moment(queued[0].created_at) if queued else None,
        workers_polling=await queue.count_pollers(),
    )


@router.get("/{work_id}")
async def get_work(call: Caller, environment_id: str, work_id: str) -> Work:
    return _show(await (await _queue(call, environment_id)).get(work_id))


@router.post("/{work_id}")
async def update_work(call: Caller, environment_id: str, work_id: str, body: WorkChange) -> Work:
    def edit(old: WorkItem) -> WorkItem:
        return replace(old, metadata=patched(old.metadata, body.metadata))

    records = (await _queue(call, environment_id)).records
    return _show(await records.change(work_id, edit, also=call.also(_show)))


@router.post("/{work_id}/ack")
async def acknowledge_work(call: Caller, environment_id: str, work_id: str) -> Work:
    queue = await _queue(call, environment_id)
    return _show(await queue.acknowledge(work_id, call.also(_show)))


@router.post("/{work_id}/heartbeat")
async def record_heartbeat(
    call: Caller,
    environment_id: str,
    work_id: str,
    desired_ttl_seconds: Annotated[int | None, Query(ge=1, le=3600)] = None,
    expected_last_heartbeat: str | None = None,
) -> Heartbeat:
    """It gives a 412 if the last heartbeat is not the expected one."""
    queue, expected = await _queue(call, environment_id), expected_last_heartbeat or None
    try:
        return _beat(await queue.beat(work_id, expected, desired_ttl_seconds, call.also(_beat)))
    except LeaseMoved as moved:
        raise lease_moved(moved.item) from None


@router.post("/{work_id}/stop")
async def stop_work(call: Caller, environment_id: str, work_id: str, body: WorkStop) -> Work:
    queue = await _queue(call, environment_id)
    return _show(await queue.stop(work_id, call.also(_show), force=body.force))


async def _queue(call: Call, environment_id: str) -> WorkQueue:
    """That of a cloud environment is empty."""
    return queue_of(call, (await call.catalog.environments.get(environment_id)).id)


def _beat(item: WorkItem) -> Heartbeat:
    return Heartbeat(
        state=item.state,
        lease_extended=item.state == "active",
        last_heartbeat=item.heartbeat or "",
        ttl_seconds=item.ttl,
    )


def _show(item: WorkItem, secret: str | None = None) -> Work:
    return Work(
        id=item.id,
        environment_id=item.environment_id,
        data=WorkData(id=item.parent),
        state=item.state,
        metadata=item.metadata,
        secret=secret,
        created_at=moment(item.created_at),
        acknowledged_at=moment(item.acknowledged_at),
        started_at=moment(item.started_at),
        latest_heartbeat_at=item.heartbeat,
        stop_requested_at=moment(item.stop_requested_at),
        stopped_at=moment(item.stopped_at),
    )
