"""Where a client wants to be told how one turn stands. It is deleted with its session."""

import json
from hashlib import sha256

from msgspec.structs import replace

from retinue.catalog.listeners import ListenerCatalog
from retinue.catalog.records import Record, RecordStore, TenantScope
from retinue.catalog.secrets import Secrets, erasure
from retinue.core.errors import LimitExceeded
from retinue.store.database import Statement

LISTENER = "retinue.callbacks"
"""A tenant has this listener from its first callback on, and so pays nothing before."""

MOST_CALLBACKS = 5  # of one turn


class Callback(Record, frozen=True, kw_only=True):
    """Its parent is the session. `told` stands for the last news that it accepted.

    It names its turn by the request id, so that it can be there before the turn is.
    """

    request_id: str
    name: str
    told: str = ""

    kind = "callback"


class CallbackCatalog:
    """A callback's `target` is the protocol's to read. It holds secrets, and is encrypted."""

    def __init__(self, scope: TenantScope) -> None:
        self._scope = scope
        self._secrets = Secrets(scope)
        self._records = RecordStore(scope, Callback)

    async def of_turn(self, session_id: str, request_id: str) -> list[Callback]:
        ids = _ids(session_id, request_id)
        found = await self._records.get_many(ids)
        return [found[id] for id in ids if id in found]

    async def set(self, session_id: str, request_id: str, name: str, target: str) -> None:
        """It replaces one of the same name."""
        taken = {each.name: each.id for each in await self.of_turn(session_id, request_id)}
        free = (id for id in _ids(session_id, request_id) if id not in taken.values())
        if (id := taken.get(name) or next(free, None)) is None:
            raise LimitExceeded(f"A turn may have {MOST_CALLBACKS} callbacks. Delete one first.")
        scope, now = self._scope, self._scope.now()
        await ListenerCatalog(scope).named(LISTENER)
        new = Callback(
            id=id,
            parent=session_id,
            request_id=request_id,
            name=name,
            created_at=now,
            updated_at=now,
        )
        secret = await self._secrets.insertion(id, target)
        earlier = _removal(id) if name in taken else []
        await scope.db.write([*earlier, self._records.insertion(new), secret])

    async def target(self, callback: Callback) -> str:
        if (target := await self._secrets.get(callback.id, callback.name)) is None:
            raise self._records.not_found(callback.name)
        return target

    async def mark_told(self, callback: Callback, news: str) -> None:
        await self._records.change(callback.id, lambda old: replace(old, told=news))

    async def delete(self, callback: Callback) -> None:
        await self._scope.db.write(_removal(callback.id))


def _ids(session_id: str, request_id: str) -> list[str]:
    """A turn has a fixed few, so finding them costs the same however long its session is."""
    turn = sha256(json.dumps([session_id, request_id]).encode()).hexdigest()[:32]
    return [f"cbk_{turn}_{place}" for place in range(MOST_CALLBACKS)]


def _removal(id: str) -> list[Statement]:
    return [Statement("DELETE FROM records WHERE id = ?", (id,)), erasure(id)]
