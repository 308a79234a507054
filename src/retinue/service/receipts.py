"""The responses to requests that may be repeated, each stored with its request's effect."""

import time
from contextlib import suppress
from dataclasses import dataclass

from retinue.core.errors import RequestConflict, SessionNotFound
from retinue.service.writes import Write
from retinue.store import idempotency
from retinue.store.database import Conflict, Database


@dataclass(frozen=True)
class KeyUse:
    """One request's use of an idempotency key. `request` is a digest of all that it sent.

    `session_id` is the session that the request is about, whose deletion erases the response.
    """

    tenant: str
    name: str
    request: bytes
    session_id: str | None

    def receipt(self, response: bytes) -> Write:
        """It conflicts if another server got there first, and takes the effect down with it."""
        return idempotency.insertion(
            self.tenant, self.name, self.request, response, self.session_id, time.time()
        )


class Receipts:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def find(self, use: KeyUse) -> bytes | None:
        """The response that the same request got before."""
        if (found := await idempotency.find(self._db, use.tenant, use.name)) is None:
            return None
        request, response = found
        if response == idempotency.ERASED:
            raise SessionNotFound(
                "This Idempotency-Key was used on a session that has since been deleted. "
                "Nothing was done again."
            )
        if request != use.request:
            raise RequestConflict(
                "This Idempotency-Key was used for another request. Use a new key."
            )
        return response

    async def keep(self, use: KeyUse, response: bytes) -> None:
        """For a request that changed nothing. One that did has its receipt already."""
        with suppress(Conflict):
            await self._db.write([use.receipt(response)])

    async def expire(self, lifetime: float) -> None:
        await self._db.write([idempotency.expiry(time.time() - lifetime)])
