"""The `secrets` table: what a record keeps encrypted, apart from its body.

A record's own secret is the part `OWN`. Any others, such as a refresh token, have names.
"""

from contextlib import suppress
from pathlib import Path

from retinue.catalog.records import TenantScope
from retinue.catalog.sealing import seal, unseal, unseal_all
from retinue.core.errors import InvalidInput
from retinue.store.database import Database, Statement
from retinue.threads import to_thread

OWN = ""


class Secrets:
    def __init__(self, scope: TenantScope) -> None:
        self._db, self._folder, self._tenant = scope.db, scope.folder, scope.tenant

    async def get(self, id: str, name: str) -> str | None:
        """`name` is what an error calls it."""
        sql = "SELECT sealed FROM secrets WHERE id = ? AND tenant = ? AND part = ?"
        rows = await self._db.read(sql, id, self._tenant, OWN)
        return await to_thread(unseal, self._folder, rows[0][0], name) if rows else None

    async def companions(self, id: str) -> dict[str, str]:
        """The other parts, by name."""
        sql = "SELECT part, sealed FROM secrets WHERE id = ? AND tenant = ? AND part != ?"
        rows = await self._db.read(sql, id, self._tenant, OWN)
        return {part: await to_thread(unseal, self._folder, sealed, id) for part, sealed in rows}

    async def insertion(self, id: str, secret: str, part: str = OWN) -> Statement:
        sql = "INSERT INTO secrets (id, part, tenant, sealed) VALUES (?, ?, ?, ?)"
        return Statement(sql, (id, part, self._tenant, await to_thread(seal, self._folder, secret)))

    async def replacement(self, id: str, secret: str, part: str) -> Statement:
        sql = "UPDATE secrets SET sealed = ? WHERE id = ? AND part = ?"
        return Statement(sql, (await to_thread(seal, self._folder, secret), id, part))

    async def reencrypt(self) -> int:
        """Encrypt those of every tenant under the first key. Returns how many there are."""
        rows, folder = await self._db.read("SELECT id, sealed FROM secrets"), self._folder
        sql = "UPDATE secrets SET sealed = ? WHERE id = ? AND sealed = ?"

        def updates() -> list[Statement]:
            return [
                Statement(sql, (seal(folder, unseal(folder, sealed, id)), id, sealed))
                for id, sealed in rows
            ]

        await self._db.write(await to_thread(updates))
        return len(rows)


def erasure(id: str) -> Statement:
    return Statement("DELETE FROM secrets WHERE id = ?", (id,))


def erasure_of_children(parent: str) -> Statement:
    sql = "DELETE FROM secrets WHERE id IN (SELECT id FROM records WHERE parent = ?)"
    return Statement(sql, (parent,))


async def all_secrets(tenant: str, db: Database, folder: Path) -> list[str]:
    """All that can be read, expired ones and companions too, to keep them out of a text."""
    rows = await db.read("SELECT sealed FROM secrets WHERE tenant = ?", tenant)
    with suppress(InvalidInput):  # The keys are unusable, which using a credential reports.
        return await to_thread(unseal_all, folder, [row[0] for row in rows]) if rows else []
    return []
