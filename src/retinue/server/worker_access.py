"""What a worker of a self-hosted environment can reach, which is only what is listed here.

An environment key opens the environment's queue and sessions. A poll also gives a token, which
opens one item, its session and that session's memory stores, while the worker holds the item.
"""

import time
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import unquote

from fastapi import Request
from msgspec.structs import replace

from retinue.catalog.keys import ENVIRONMENT_KEY, Key, digest
from retinue.catalog.work import WORK_TOKEN, WorkItem, WorkQueue
from retinue.core.errors import SessionNotFound
from retinue.core.manifest import PinnedMemory
from retinue.server.agents.models import members_of
from retinue.server.context import Call, Server, server_of
from retinue.server.details import Details
from retinue.server.errors import ApiError

_QUEUE = "/v1/environments/{environment_id}/work"
_SESSION = "/v1/sessions/{session_id}"
_SESSION_ROUTES = {
    ("GET", _SESSION),
    ("GET", f"{_SESSION}/events"),
    ("GET", f"{_SESSION}/events/stream"),
    ("POST", f"{_SESSION}/events"),
}
_SKILL_VERSION = "/v1/skills/{skill_id}/versions/{version}"
_MEMORIES = "/v1/memory_stores/{memory_store_id}/memories"


def is_for_workers(secret: str) -> bool:
    return secret.startswith((ENVIRONMENT_KEY, WORK_TOKEN))


def queue_of(call: Call, environment_id: str) -> WorkQueue:
    return WorkQueue(call.owners_catalog.scope, environment_id, call.server.settings.work_lease)


def lease_moved(item: WorkItem) -> ApiError:
    lease = {
        "state": item.state,
        "last_heartbeat": item.heartbeat,
        "lease_extended": False,
        "ttl_seconds": item.ttl,
    }
    details = {"error_code": "heartbeat_precondition_failed", "current_state": lease}
    return ApiError(412, "The lease has lapsed, or another worker holds it.", details=details)


async def identify_worker(request: Request, secret: str) -> Key:
    """Raises unless the worker may make this very request."""
    server, path = server_of(request), getattr(request.scope.get("route"), "path", "")
    key, item = await _authenticate(server, secret)
    if item and digest(secret) != item.tokens[-1]:
        raise lease_moved(item) if path.endswith("/heartbeat") else _unknown()
    call, ids = Call(server, key), {k: unquote(v) for k, v in request.path_params.items()}
    with suppress(SessionNotFound):
        if await _reaches(call, item, request.method, path, ids):
            return key
    whose = "work item" if item else "environment"
    raise ApiError(403, f"This key opens only what a worker needs for its own {whose}.")


async def _authenticate(server: Server, secret: str) -> tuple[Key, WorkItem | None]:
    """A token outlasts its item by one lease, in which a worker can save what it has left."""
    if secret.startswith(ENVIRONMENT_KEY):
        if key := await server.keys.find(secret):
            return key, None
    elif (item := await server.host.work_item_of(secret)) and item.key:
        over = item.stopped_at is not None and item.stopped_at + item.ttl < time.time()
        if not over and not await server.keys.is_revoked(item.key.id):
            return replace(item.key, environment=item.environment_id), item
    raise _unknown()


async def _reaches(
    call: Call, item: WorkItem | None, method: str, path: str, ids: Mapping[str, str]
) -> bool:
    assert call.key.environment
    if path.startswith(_QUEUE):
        own = item is None or ids.get("work_id") == item.id
        return own and ids["environment_id"] == call.key.environment
    if (method, path) in _SESSION_ROUTES:
        own = item is None or ids["session_id"] == item.parent
        details = Details.decode((await call.directory.get(ids["session_id"])).details)
        return own and details.self_hosted and details.environment_id == call.key.environment
    if method == "GET" and path.startswith(_SKILL_VERSION):
        for each in [item] if item else await queue_of(call, call.key.environment).unfinished():
            if ids["skill_id"] in await _skills_of(call, each.parent):
                return True
    if item and path.startswith(_MEMORIES):
        manifest = await call.manifest((await call.session(item.parent)).state)
        return any(
            store.store_id == ids["memory_store_id"]
            and (method == "GET" or store.access == "read_write")
            for store in manifest.inputs
            if isinstance(store, PinnedMemory)
        )
    return False


async def _skills_of(call: Call, session_id: str) -> set[str]:
    agent = Details.decode(await call.directory.details(session_id)).agent
    agents = (agent, *members_of(agent.multiagent)) if agent else ()
    return {skill.skill_id for each in agents for skill in each.skills}


def _unknown() -> ApiError:
    message = "The key is unknown or revoked, or is that of work that has ended or moved."
    return ApiError(401, message, {"www-authenticate": "Bearer"})
