"""Short-lived tokens that each open one session, for a browser that must not have a key."""

import secrets

import msgspec
from msgspec import Struct

from retinue.catalog.keys import Key, Keys
from retinue.server.errors import ApiError
from retinue.service.confinement import Confinement
from retinue.service.sealed_keys import SealedKeys

PREFIX = "rts_"


class _Grant(Struct, frozen=True):
    key: Key
    confinement: Confinement


class SessionTokens:
    def __init__(self, sealed: SealedKeys, keys: Keys) -> None:
        self._sealed = sealed
        self._keys = keys

    async def mint(self, key: Key, confinement: Confinement, seconds: float) -> str:
        token = PREFIX + secrets.token_urlsafe(32)
        grant = msgspec.json.encode(_Grant(key, confinement)).decode()
        await self._sealed.add("session", token, grant, seconds)
        return token

    async def find(self, token: str) -> tuple[Key, Confinement]:
        """A token ends with the key that minted it."""
        if sealed := await self._sealed.find("session", token):
            grant = msgspec.json.decode(sealed, type=_Grant)
            if not await self._keys.is_revoked(grant.key.id):
                return grant.key, grant.confinement
        message = "The session token is unknown, or has expired. Ask your backend for another."
        raise ApiError(401, message, {"www-authenticate": "Bearer"})
