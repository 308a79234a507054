"""Secrets that stand for an API key in a browser, so that the browser never keeps the key.

A *token* may do all that its key may, and travels in a header, which no other origin can send. A
*cookie*, derived from the token, only opens pages. A link's *code* buys one token.
"""

import secrets

from retinue.catalog.keys import digest
from retinue.server.errors import ApiError
from retinue.service.sealed_keys import SealedKeys

TOKEN_PREFIX = "rtc_"
SIGN_IN_SECONDS = 30 * 86400
LINK_SECONDS = 86400


def cookie_of(token: str) -> str:
    return digest(token).hex()


class SignIns:
    def __init__(self, keys: SealedKeys) -> None:
        self._keys = keys

    async def begin(self, key: str) -> str:
        """A new token."""
        token = TOKEN_PREFIX + secrets.token_urlsafe(32)
        await self._keys.add("cookie", cookie_of(token), key, SIGN_IN_SECONDS)
        return token

    async def key_of(self, cookie: str) -> str:
        if (key := await self._keys.find("cookie", cookie)) is None:
            raise ApiError(401, "You are signed out. Sign in again.")
        return key

    async def end(self, cookie: str) -> None:
        await self._keys.remove("cookie", cookie)

    async def link(self, url: str, key: str, page: str = "/console") -> str:
        """The code is in the fragment, which neither a log nor a link's preview sees."""
        code = secrets.token_urlsafe(24)
        await self._keys.add("code", code, key, LINK_SECONDS)
        onwards = "" if page == "/console" else f"?next={page}"
        return f"{url}/console/sign-in{onwards}#{code}"

    async def redeem(self, code: str) -> str:
        """The key that a link stands for. Of browsers that race, one gets it."""
        key = await self._keys.find("code", code)
        if key is not None and await self._keys.remove("code", code):
            return key
        raise ApiError(401, "That link has been used, or has expired. Sign in with a key.")
