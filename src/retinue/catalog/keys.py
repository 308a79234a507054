"""API keys. Only a key's digest is stored; it is random, so a fast hash is enough."""

import secrets
import time
from hashlib import sha256

from msgspec import Struct, structs

from retinue.core.acceptance import accept_name
from retinue.core.errors import NotFound
from retinue.store.database import Conflict, Database, Statement
from retinue.store.ids import new_id
from retinue.store.sessions import DEFAULT_TENANT

ENVIRONMENT_KEY = "rtn-env_"  # how the secret of a key with an environment begins

_COLUMNS = (
    "id, tenant, name, requests_per_minute, open_streams, created_at, revoked_at, environment"
)


class Key(Struct, frozen=True):
    """A limit that is None is the server's. With an `environment`, it is for that one's workers."""

    id: str
    tenant: str
    name: str = ""
    requests_per_minute: int | None = None
    open_streams: int | None = None
    created_at: float = 0.0
    revoked_at: float | None = None
    environment: str | None = None


def digest(secret: str) -> bytes:
    return sha256(secret.encode(errors="replace")).digest()


class Keys:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def create(
        self,
        tenant: str = DEFAULT_TENANT,
        name: str = "",
        requests_per_minute: int | None = None,
        open_streams: int | None = None,
        environment: str | None = None,
    ) -> tuple[Key, str]:
        """The key, and its secret, which cannot be had again."""
        tenant, name = accept_name(tenant, "tenant"), name and accept_name(name, "key's name")
        if environment is not None:
            sql = "SELECT 1 FROM records WHERE kind = 'environment' AND tenant = ? AND id = ?"
            if not await self._db.read(sql, tenant, accept_name(environment, "environment")):
                raise NotFound(f"The tenant {tenant} has no environment {environment}.")
        key = Key(new_id("key"), tenant, name, requests_per_minute, open_streams, time.time())
        key = structs.replace(key, environment=environment)
        return key, await self._insert(key)

    async def create_first(self) -> str | None:
        """A secret, if the database has never had a key. Of servers that race, one gets it."""
        if await self._db.read("SELECT 1 FROM api_keys LIMIT 1"):
            return None
        try:
            return await self._insert(Key("key_first", DEFAULT_TENANT, created_at=time.time()))
        except Conflict:
            return None

    async def find(self, secret: str) -> Key | None:
        sql = f"SELECT {_COLUMNS} FROM api_keys WHERE digest = ? AND revoked_at IS NULL"
        rows = await self._db.read(sql, digest(secret))
        return Key(*rows[0]) if rows else None

    async def is_revoked(self, id: str) -> bool:
        sql = "SELECT 1 FROM api_keys WHERE id = ? AND revoked_at IS NOT NULL"
        return bool(await self._db.read(sql, id))

    async def list(self) -> list[Key]:
        rows = await self._db.read(f"SELECT {_COLUMNS} FROM api_keys ORDER BY created_at")
        return [Key(*row) for row in rows]

    async def revoke(self, id: str) -> None:
        sql = "UPDATE api_keys SET revoked_at = coalesce(revoked_at, ?) WHERE id = ?"
        try:
            await self._db.write([Statement(sql, (time.time(), accept_name(id, "id")), guard=True)])
        except Conflict:
            raise NotFound("No key has that id. `retinue keys list` shows the ids.") from None

    async def _insert(self, key: Key) -> str:
        secret = f"{ENVIRONMENT_KEY if key.environment else 'rtn_'}{secrets.token_urlsafe(32)}"
        sql = f"INSERT INTO api_keys (digest, {_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
        await self._db.write([Statement(sql, (digest(secret), *structs.astuple(key)))])
        return secret
