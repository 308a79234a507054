"""Secrets that stand for an API key in a browser, so that the browser never keeps the key.

A *token* may do all that its key may, and travels in a header, which no other origin can send. A
*cookie*, derived from the token, only opens pages. A link's *code* buys one token.

A row holds the key encrypted under the secret that finds the row. The key is thus checked on each
request like any other, and the database alone gives neither away.
"""

import secrets
import time
from base64 import urlsafe_b64encode
from typing import Literal

from cryptography.fernet import Fernet

from retinue.catalog.keys import digest
from retinue.server.errors import ApiError
from retinue.store import sign_ins
from retinue.store.database import Database

TOKEN_PREFIX = "rtc_"
SIGN_IN_SECONDS = 30 * 86400
LINK_SECONDS = 86400

_Kind = Literal["cookie", "code"]


def cookie_of(token: str) -> str:
    return digest(token).hex()


class SignIns:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def begin(self, key: str) -> str:
        """A new token."""
        token = TOKEN_PREFIX + secrets.token_urlsafe(32)
        await self._add("cookie", cookie_of(token), key, SIGN_IN_SECONDS)
        return token

    async def key_of(self, cookie: str) -> str:
        if (key := await self._find("cookie", cookie)) is None:
            raise ApiError(401, "You are signed out. Sign in again.")
        return key

    async def end(self, cookie: str) -> None:
        await sign_ins.remove(self._db, _row("cookie", cookie))

    async def link(self, url: str, key: str, page: str = "/console") -> str:
        """The code is in the fragment, which neither a log nor a link's preview sees."""
        code = secrets.token_urlsafe(24)
        await self._add("code", code, key, LINK_SECONDS)
        onwards = "" if page == "/console" else f"?next={page}"
        return f"{url}/console/sign-in{onwards}#{code}"

    async def redeem(self, code: str) -> str:
        """The key that a link stands for. Of browsers that race, one gets it."""
        key = await self._find("code", code)
        if key is not None and await sign_ins.remove(self._db, _row("code", code)):
            return key
        raise ApiError(401, "That link has been used, or has expired. Sign in with a key.")

    async def _add(self, kind: _Kind, secret: str, key: str, seconds: float) -> None:
        now, sealed = time.time(), _cipher(secret).encrypt(key.encode())
        await sign_ins.add(self._db, _row(kind, secret), sealed, now, now + seconds)

    async def _find(self, kind: _Kind, secret: str) -> str | None:
        sealed = await sign_ins.find(self._db, _row(kind, secret), time.time())
        return _cipher(secret).decrypt(sealed).decode() if sealed else None


def _row(kind: _Kind, secret: str) -> bytes:
    return digest(f"{kind}:{secret}")


def _cipher(secret: str) -> Fernet:
    return Fernet(urlsafe_b64encode(digest(f"seal:{secret}")))
