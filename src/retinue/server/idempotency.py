"""`Idempotency-Key`: a POST's response is stored in the transaction that holds its effect."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from weakref import WeakValueDictionary

from fastapi import Response

from retinue.core.errors import SessionNotFound, StorageError
from retinue.server.errors import ApiError
from retinue.store import idempotency
from retinue.store.database import Conflict, Database, Statement

log = logging.getLogger(__name__)

SWEEP_INTERVAL = 600


@dataclass(frozen=True)
class KeyUse:
    """One request's use of a key. `request` is a digest of its path, query and body.

    `session_id` is the session that the request is about, whose deletion erases the response.
    """

    tenant: str
    name: str
    request: bytes
    session_id: str | None

    def statement(self, response: bytes) -> Statement:
        """It conflicts if another server got there first, and takes the effect down with it."""
        return idempotency.insertion(
            self.tenant, self.name, self.request, response, self.session_id, time.time()
        )


class Idempotency:
    def __init__(self, db: Database, hours: float) -> None:
        self._db = db
        self._lifetime = hours * 3600
        self._locks: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()

    async def once(self, use: KeyUse, handle: Callable[[], Awaitable[Response]]) -> Response:
        """A refusal is not stored, so the same key can carry the corrected request."""
        async with self._locks.setdefault((use.tenant, use.name), asyncio.Lock()):
            if replay := await self._replay(use):
                return replay
            try:
                response = await handle()
            except Exception:
                if replay := await self._replay(use):
                    return replay
                raise
            if response.status_code == 200 and response.media_type == "application/json":
                with suppress(Conflict):  # This lands only if the request changed nothing.
                    await self._db.write([use.statement(bytes(response.body))])
            return response

    async def sweep(self) -> None:
        """Until cancelled, forget the keys that have expired."""
        while True:
            try:
                await self._db.write([idempotency.expiry(time.time() - self._lifetime)])
            except StorageError as error:
                log.warning("Could not remove old idempotency keys: %s", error)
            await asyncio.sleep(SWEEP_INTERVAL)

    async def _replay(self, use: KeyUse) -> Response | None:
        if (found := await idempotency.find(self._db, use.tenant, use.name)) is None:
            return None
        request, response = found
        if response == idempotency.ERASED:
            raise SessionNotFound(
                "This Idempotency-Key was used on a session that has since been deleted. "
                "Nothing was done again."
            )
        if request != use.request:
            message = "This Idempotency-Key was used for another request. Use a new key."
            raise ApiError(409, message, code="request_conflict")
        return Response(response, 200, {"idempotent-replayed": "true"}, "application/json")
