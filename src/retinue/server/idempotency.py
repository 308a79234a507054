"""`Idempotency-Key`: a POST's response is stored in the transaction that holds its effect."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from weakref import WeakValueDictionary

from fastapi import Response

from retinue.core.errors import StorageError
from retinue.server.errors import ApiError
from retinue.store.database import Conflict, Database, Statement

log = logging.getLogger(__name__)

SWEEP_INTERVAL = 600

_INSERT = """INSERT INTO idempotency_keys (tenant, name, request, response, created_at)
    VALUES (?, ?, ?, ?, ?)"""


@dataclass(frozen=True)
class Claim:
    """One request's use of a key. `request` is a digest of its path, query and body."""

    tenant: str
    name: str
    request: bytes

    def statement(self, response: bytes) -> Statement:
        """It conflicts if another server got there first, and takes the effect down with it."""
        return Statement(_INSERT, (self.tenant, self.name, self.request, response, time.time()))


class Idempotency:
    def __init__(self, db: Database, hours: float) -> None:
        self._db = db
        self._lifetime = hours * 3600
        self._locks: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()

    async def once(self, claim: Claim, handle: Callable[[], Awaitable[Response]]) -> Response:
        """A refusal is not stored, so the same key can carry the corrected request."""
        async with self._locks.setdefault((claim.tenant, claim.name), asyncio.Lock()):
            if replay := await self._replay(claim):
                return replay
            try:
                response = await handle()
            except Exception:
                if replay := await self._replay(claim):
                    return replay
                raise
            if response.status_code == 200 and response.media_type == "application/json":
                with suppress(Conflict):  # This lands only if the request changed nothing.
                    await self._db.write([claim.statement(bytes(response.body))])
            return response

    async def sweep(self) -> None:
        """Until cancelled, forget the keys that have expired."""
        sql = "DELETE FROM idempotency_keys WHERE created_at < ?"
        while True:
            try:
                await self._db.write([Statement(sql, (time.time() - self._lifetime,))])
            except StorageError as error:
                log.warning("Could not remove old idempotency keys: %s", error)
            await asyncio.sleep(SWEEP_INTERVAL)

    async def _replay(self, claim: Claim) -> Response | None:
        sql = "SELECT request, response FROM idempotency_keys WHERE tenant = ? AND name = ?"
        if not (rows := await self._db.read(sql, claim.tenant, claim.name)):
            return None
        request, response = rows[0]
        if request != claim.request:
            message = "This Idempotency-Key was used for another request. Use a new key."
            raise ApiError(409, message, code="request_conflict")
        return Response(response, 200, {"idempotent-replayed": "true"}, "application/json")
