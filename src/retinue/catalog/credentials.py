"""Credentials. A record says what one is for; its secret is sealed, and kept apart."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import field

from retinue.catalog.records import Also, Record, RecordStore, TenantScope, extras
from retinue.catalog.sealing import seal, unseal, unseal_all
from retinue.core.acceptance import accept_metadata, accept_text
from retinue.core.errors import InvalidInput, Refused
from retinue.store.database import Conflict, Database, Statement
from retinue.store.ids import new_id
from retinue.threads import to_thread


class Credential(Record, frozen=True, kw_only=True):
    """It never holds the secret. `archived_at` is when it was revoked."""

    name: str
    metadata: dict[str, Any] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)

    kind = "credential"


class CredentialCatalog:
    def __init__(self, tenancy: TenantScope) -> None:
        self._tenancy = tenancy
        self.records = RecordStore(tenancy, Credential)

    async def add(
        self,
        name: str,
        secret: str,
        *,
        companions: Mapping[str, str] | None = None,
        expires_at: float | None = None,
        metadata: Mapping[str, Any] | None = None,
        details: Mapping[str, Any] | None = None,
        parent: str = "",
        prefix: str = "cred",
        handle: str | None = None,
        also: Also[Credential] = (),
    ) -> Credential:
        """`details` say how it is used, and are not secret.

        `companions` are further secrets by name, such as a refresh token, that go when it goes.
        """
        now, limits = self._tenancy.now(), self._tenancy.limits
        credential = Credential(
            id=new_id(prefix, 24),
            created_at=now,
            updated_at=now,
            expires_at=expires_at,
            parent=parent,
            name=accept_text(name, limits, "credential's name"),
            metadata=accept_metadata(metadata, limits),
            details=accept_metadata(details, limits),
        )
        sql = "INSERT INTO secrets (id, part, tenant, sealed) VALUES (?, ?, ?, ?)"
        insertions = [
            Statement(sql, (credential.id, part, self._tenancy.tenant, await self._seal(text)))
            for part, text in {"": secret, **(companions or {})}.items()
        ]
        statements = [*insertions, *extras(also, credential)]
        return await self.records.add(credential, handle=handle, also=statements)

    async def named(self, name: str, secret: str) -> Credential:
        """The credential that an earlier call made under this name, rotated, or else a new one."""
        while (credential := await self.records.by_handle(str(name))) is None:
            with suppress(Conflict):
                return await self.add(name, secret, handle=name)
        return await self.rotate(credential.id, secret)

    async def rotate(self, id: str, secret: str) -> Credential:
        return await self.change(id, {"": secret})

    async def change(
        self,
        id: str,
        secrets: Mapping[str, str],
        *,
        edit: Callable[[Credential], Credential] = lambda credential: credential,
        also: Also[Credential] = (),
    ) -> Credential:
        """Replace its secret (named "") or companions, and edit its record, in one step."""

        def checked(old: Credential) -> Credential:
            if old.archived_at is not None:
                raise Refused(f"The credential {old.name} ({id}) was revoked.", code="archived")
            return edit(old)

        sql = "UPDATE secrets SET sealed = ? WHERE id = ? AND part = ?"
        updates = [Statement(sql, (await self._seal(s), id, part)) for part, s in secrets.items()]
        return await self.records.change(
            id, checked, also=lambda new: [*updates, *extras(also, new)]
        )

    async def revoke(self, id: str, *, also: Also[Credential] = ()) -> Credential:
        """Erase the secret, for good, and keep the record."""
        return await self.records.archive(id, also=lambda new: [_erasure(id), *extras(also, new)])

    async def delete(self, id: str, *, also: Also[Credential] = ()) -> Credential:
        return await self.records.delete(id, also=lambda old: [_erasure(id), *extras(also, old)])

    def fault(self, credential: Credential) -> str | None:
        """Why it cannot be used just now."""
        if credential.archived_at is not None:
            return "was revoked"
        expired = credential.expires_at is not None and credential.expires_at <= self._tenancy.now()
        return "has expired" if expired else None

    async def companions(self, id: str) -> dict[str, str]:
        """They outlast its expiry, but not its revocation."""
        sql = "SELECT part, sealed FROM secrets WHERE id = ? AND tenant = ? AND part != ''"
        rows = await self._tenancy.db.read(sql, id, self._tenancy.tenant)
        folder = self._tenancy.folder
        return {part: await to_thread(unseal, folder, sealed, id) for part, sealed in rows}

    async def secret(self, id: str) -> str:
        """Checked afresh. Raises `NotFound`, or `Refused` with the code `resource_denied`."""
        credential = await self.records.get(id)
        label = f"{credential.name} ({id})"
        sql = "SELECT sealed FROM secrets WHERE id = ? AND part = ''"
        rows = await self._tenancy.db.read(sql, id)
        if (fault := self.fault(credential)) or not rows:
            message = f"The credential {label} {fault or 'was revoked'}."
            raise Refused(message, code="resource_denied")
        return await to_thread(unseal, self._tenancy.folder, rows[0][0], label)

    async def reseal(self) -> int:
        """Encrypt the secrets of every tenant under the first key. Returns how many there are."""
        db, folder = self._tenancy.db, self._tenancy.folder
        rows = await db.read("SELECT id, sealed FROM secrets")
        sql = "UPDATE secrets SET sealed = ? WHERE id = ? AND sealed = ?"

        def updates() -> list[Statement]:
            return [
                Statement(sql, (seal(folder, unseal(folder, sealed, id)), id, sealed))
                for id, sealed in rows
            ]

        await db.write(await to_thread(updates))
        return len(rows)

    async def _seal(self, secret: str) -> bytes:
        if not (text := accept_text(secret, self._tenancy.limits, "secret").strip()):
            raise InvalidInput("The secret is blank.")
        return await to_thread(seal, self._tenancy.folder, text)


async def secrets_of(tenant: str, db: Database, folder: Path) -> list[str]:
    """All that can be read, expired ones and companions too, to keep them out of a text."""
    rows = await db.read("SELECT sealed FROM secrets WHERE tenant = ?", tenant)
    with suppress(InvalidInput):  # The keys are unusable, which using a credential reports.
        return await to_thread(unseal_all, folder, [row[0] for row in rows]) if rows else []
    return []


def _erasure(id: str) -> Statement:
    return Statement("DELETE FROM secrets WHERE id = ?", (id,))
