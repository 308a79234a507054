"""`Idempotency-Key`: a POST's response is stored in the transaction that holds its effect."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from weakref import WeakValueDictionary

from fastapi import Response

from retinue.core.errors import StorageError
from retinue.service.receipts import KeyUse, Receipts

log = logging.getLogger(__name__)

SWEEP_INTERVAL = 600


class Idempotency:
    def __init__(self, receipts: Receipts, hours: float) -> None:
        self._receipts = receipts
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
            is_json = response.status_code == 200 and response.media_type == "application/json"
            if is_json and response.headers.get("cache-control") != "no-store":
                await self._receipts.keep(use, bytes(response.body))
            return response

    async def sweep(self) -> None:
        """Until cancelled, forget the keys that have expired."""
        while True:
            try:
                await self._receipts.expire(self._lifetime)
            except StorageError as error:
                log.warning("Could not remove old idempotency keys: %s", error)
            await asyncio.sleep(SWEEP_INTERVAL)

    async def _replay(self, use: KeyUse) -> Response | None:
        if (response := await self._receipts.find(use)) is None:
            return None
        return Response(response, 200, {"idempotent-replayed": "true"}, "application/json")
