"""API keys kept under other secrets.

A row holds the key encrypted under the secret that finds the row. The key is thus checked on each
request like any other, and the database alone gives neither away.
"""

import time
from base64 import urlsafe_b64encode

from cryptography.fernet import Fernet

from retinue.catalog.keys import digest
from retinue.store import sign_ins
from retinue.store.database import Database


class SealedKeys:
    """A secret of one `kind` finds no row of another."""

    def __init__(self, db: Database) -> None:
        self._db = db

    async def add(self, kind: str, secret: str, key: str, seconds: float) -> None:
        now, sealed = time.time(), _cipher(secret).encrypt(key.encode())
        await sign_ins.add(self._db, _row(kind, secret), sealed, now, now + seconds)

    async def find(self, kind: str, secret: str) -> str | None:
        sealed = await sign_ins.find(self._db, _row(kind, secret), time.time())
        return _cipher(secret).decrypt(sealed).decode() if sealed else None

    async def remove(self, kind: str, secret: str) -> bool:
        """Whether it was this call that removed it."""
        return await sign_ins.remove(self._db, _row(kind, secret))


def _row(kind: str, secret: str) -> bytes:
    return digest(f"{kind}:{secret}")


def _cipher(secret: str) -> Fernet:
    return Fernet(urlsafe_b64encode(digest(f"seal:{secret}")))
