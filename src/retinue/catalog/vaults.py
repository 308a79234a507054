"""Vaults: sets of credentials, each for the MCP server at one URL or for one variable."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from retinue.catalog.credentials import Credential
from retinue.catalog.records import Also, Record, RecordStore, TenantScope, extras
from retinue.catalog.secrets import erasure_of_children
from retinue.core.errors import InvalidInput, Refused
from retinue.definitions.environments import Secret
from retinue.store.database import Statement
from retinue.store.ids import new_id

_PORTS = {"http": 80, "https": 443}


class StoredVault(Record, frozen=True, kw_only=True):
    """It is the `parent` of its credentials."""

    name: str
    metadata: dict[str, Any] = field(default_factory=dict)

    kind = "vault"


class Variable(Struct, frozen=True, tag_field="type", tag="environment_variable"):
    """The `details` of a credential for a sandbox's requests. `hosts` is None for any."""

    name: str
    hosts: tuple[str, ...] | None
    header: bool
    body: bool

    def secret(self, credential_id: str) -> Secret:
        hosts = ("*",) if self.hosts is None else self.hosts
        return Secret(self.name, credential_id, hosts=hosts, headers=self.header, body=self.body)


def variable_of(credential: Credential) -> Variable | None:
    is_one = credential.details.get("type") == "environment_variable"
    return msgspec.convert(credential.details, Variable) if is_one else None


class Vaults:
    def __init__(self, scope: TenantScope) -> None:
        self._scope = scope
        self._credentials = RecordStore(scope, Credential)
        self.records = RecordStore(scope, StoredVault)

    async def create(
        self, name: str, metadata: Mapping[str, str], *, also: Also[StoredVault] = ()
    ) -> StoredVault:
        id, now = new_id("vlt", 24), self._scope.now()
        vault = StoredVault(id=id, created_at=now, updated_at=now, name=name, metadata={**metadata})
        return await self.records.add(vault, also=also)

    async def check(self, ids: Sequence[str]) -> None:
        """Raises `NotFound`, or `Refused` for a vault that is archived."""
        found = await self.records.get_many(ids)
        for id in ids:
            if id not in found:
                raise self.records.not_found(id)
            if found[id].archived_at is not None:
                raise Refused(f"The vault {found[id].name} ({id}) is archived.", code="archived")

    async def credentials_for(self, ids: Sequence[str], urls: Iterable[str]) -> dict[str, str]:
        """The id of a credential for each URL that has one, from the first vault that does."""
        chosen = {}
        for url in dict.fromkeys(urls):
            for id in ids:
                credential = await self._credentials.by_handle(_handle(id, url))
                if credential and credential.archived_at is None:
                    chosen[url] = credential.id
                    break
        return chosen

    async def variables(self, ids: Sequence[str]) -> list[Secret]:
        """Each from the first vault that has one of its name."""
        chosen: dict[str, Secret] = {}
        for id in ids:
            for credential in await self._credentials.children(id):
                if credential.archived_at is None and (variable := variable_of(credential)):
                    chosen.setdefault(variable.name, variable.secret(credential.id))
        return list(chosen.values())

    async def vacancy(self, id: str, use: str | Variable) -> str:
        """The handle for a new credential. A vault has one for each URL and each variable's name,
        archived ones aside."""
        await self.check([id])
        what, handle = (
            ("URL", _handle(id, use)) if isinstance(use, str) else ("name", f"{id}\n${use.name}")
        )
        if holder := await self._credentials.by_handle(handle):
            if holder.archived_at is None:
                message = f"The vault has a credential for that {what}, {holder.id}. Update it."
                raise Refused(message, code="credential_exists")
            await self._scope.db.write([self._credentials.freeing_handle(holder.id)])
        return handle

    async def archive(self, id: str, *, also: Also[StoredVault] = ()) -> StoredVault:
        """Revokes its credentials too. Raises `Conflict` if they change meanwhile."""
        if (vault := await self.records.get(id)).archived_at is not None:
            return vault
        now = self._scope.now()
        statements = [
            await self._credentials.swap(
                old, replace(old, revision=old.revision + 1, updated_at=now, archived_at=now)
            )
            for old in await self._credentials.children(id)
            if old.archived_at is None
        ]
        none_left = (
            "UPDATE records SET revision = revision WHERE id = ? AND NOT EXISTS "
            "(SELECT 1 FROM records WHERE parent = ? AND archived_at IS NULL)"
        )
        statements += [Statement(none_left, (id, id), guard=True), erasure_of_children(id)]
        return await self.records.archive(id, also=lambda new: [*statements, *extras(also, new)])

    async def delete(self, id: str, *, also: Also[StoredVault] = ()) -> None:
        """With its credentials and their secrets."""
        vault = await self.records.get(id)
        await self._scope.db.write(
            [
                Statement("DELETE FROM records WHERE id = ?", (id,)),
                erasure_of_children(id),
                Statement("DELETE FROM records WHERE parent = ?", (id,)),
                *extras(also, vault),
            ]
        )


def plain_url(url: str) -> str:
    """The same for URLs that differ only in the host's case, a default port or a last slash."""
    try:
        parts = urlsplit(url)
        port = parts.port or _PORTS.get(parts.scheme)
    except ValueError:
        parts, port = urlsplit(""), None
    if parts.scheme not in _PORTS or not parts.hostname or not url.isprintable():
        raise InvalidInput("The URL must begin with http:// or https://, and name a host.")
    if "@" in parts.netloc:
        raise InvalidInput("The URL must hold no user name or password.")
    return f"{parts.scheme}://{parts.hostname}:{port}{parts.path.rstrip('/')}?{parts.query}"


def _handle(vault_id: str, url: str) -> str:
    # The line break keeps it apart from the names that `Credentials.named` is given.
    return f"{vault_id}\n{plain_url(url)}"
