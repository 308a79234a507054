"""Credentials. A record says what one is for; its secret is sealed, and kept apart."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from msgspec import field

from retinue.catalog.records import Also, Record, RecordStore, TenantScope, extras
from retinue.catalog.secrets import OWN, Secrets, erasure
from retinue.core.acceptance import accept_metadata, accept_text
from retinue.core.errors import InvalidInput, Refused
from retinue.store.database import Conflict
from retinue.store.ids import new_id


class Credential(Record, frozen=True, kw_only=True):
    """It never holds the secret. `archived_at` is when it was revoked."""

    name: str
    metadata: dict[str, Any] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)

    kind = "credential"


class CredentialCatalog:
    def __init__(self, scope: TenantScope) -> None:
        self._scope = scope
        self._secrets = Secrets(scope)
        self.records = RecordStore(scope, Credential)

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
        now, limits = self._scope.now(), self._scope.limits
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
        insertions = [
            await self._secrets.insertion(credential.id, self._accepted(text), part)
            for part, text in {OWN: secret, **(companions or {})}.items()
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
        return await self.change(id, {OWN: secret})

    async def change(
        self,
        id: str,
        secrets: Mapping[str, str],
        *,
        edit: Callable[[Credential], Credential] = lambda credential: credential,
        also: Also[Credential] = (),
    ) -> Credential:
        """Replace its secret (named `OWN`) or companions, and edit its record, in one step."""

        def checked(old: Credential) -> Credential:
            if old.archived_at is not None:
                raise Refused(f"The credential {old.name} ({id}) was revoked.", code="archived")
            return edit(old)

        updates = [
            await self._secrets.replacement(id, self._accepted(text), part)
            for part, text in secrets.items()
        ]
        return await self.records.change(
            id, checked, also=lambda new: [*updates, *extras(also, new)]
        )

    async def revoke(self, id: str, *, also: Also[Credential] = ()) -> Credential:
        """Erase the secret, for good, and keep the record."""
        return await self.records.archive(id, also=lambda new: [erasure(id), *extras(also, new)])

    async def delete(self, id: str, *, also: Also[Credential] = ()) -> Credential:
        return await self.records.delete(id, also=lambda old: [erasure(id), *extras(also, old)])

    def fault(self, credential: Credential) -> str | None:
        """Why it cannot be used just now."""
        if credential.archived_at is not None:
            return "was revoked"
        expired = credential.expires_at is not None and credential.expires_at <= self._scope.now()
        return "has expired" if expired else None

    async def companions(self, id: str) -> dict[str, str]:
        """They outlast its expiry, but not its revocation."""
        return await self._secrets.companions(id)

    async def secret(self, id: str) -> str:
        """Checked afresh. Raises `NotFound`, or `Refused` with the code `resource_denied`."""
        credential = await self.records.get(id)
        label = f"{credential.name} ({id})"
        fault = self.fault(credential)
        if fault or (secret := await self._secrets.get(id, label)) is None:
            message = f"The credential {label} {fault or 'was revoked'}."
            raise Refused(message, code="resource_denied")
        return secret

    async def reencrypt(self) -> int:
        return await self._secrets.reencrypt()

    def _accepted(self, secret: str) -> str:
        if not (text := accept_text(secret, self._scope.limits, "secret").strip()):
            raise InvalidInput("The secret is blank.")
        return text
