"""`/v1/vaults`. Their credentials are served by `credentials.py`."""

from collections.abc import Callable
from datetime import datetime
from typing import Literal

from msgspec.structs import replace
from pydantic import Field

from retinue.catalog.vaults import StoredVault
from retinue.core.errors import Refused
from retinue.server.auth import keyed_router
from retinue.server.context import Call, Caller
from retinue.server.notices import announced, announcing
from retinue.server.paging import Limit, Page, page_of
from retinue.server.wire import Label, Metadata, MetadataPatch, Wire, moment, patched
from retinue.service.session import Writes

router = keyed_router("/v1/vaults", "vaults")


class NewVault(Wire):
    display_name: Label
    metadata: Metadata = Field(default_factory=dict)


class VaultChange(Wire):
    display_name: Label | None = None
    metadata: MetadataPatch | None = None


class Vault(NewVault):
    type: Literal["vault"] = "vault"
    id: str
    created_at: datetime
    updated_at: datetime
    archived_at: datetime | None


class DeletedVault(Wire):
    type: Literal["vault_deleted"] = "vault_deleted"
    id: str
    vault_id: str


@router.post("")
async def create_vault(call: Caller, body: NewVault) -> Vault:
    also = announced(call, "vault.created", _show)
    return _show(await call.catalog.vaults.create(body.display_name, body.metadata, also=also))


@router.get("")
async def list_vaults(
    call: Caller, include_archived: bool = False, limit: Limit = 20, page: str | None = None
) -> Page[Vault]:
    records = call.catalog.vaults.records
    found = await records.page(archived=include_archived, cursor=page or None, limit=limit)
    return page_of(found, _show)


@router.get("/{vault_id}")
async def get_vault(call: Caller, vault_id: str) -> Vault:
    return _show(await call.catalog.vaults.records.get(vault_id))


@router.post("/{vault_id}")
async def update_vault(call: Caller, vault_id: str, body: VaultChange) -> Vault:
    def edit(old: StoredVault) -> StoredVault:
        if old.archived_at is not None:
            raise Refused(f"The vault {old.name} ({old.id}) is archived.", code="archived")
        metadata = patched(old.metadata, body.metadata)
        return replace(old, name=body.display_name or old.name, metadata=metadata)

    return _show(await call.catalog.vaults.records.change(vault_id, edit, also=call.also(_show)))


@router.post("/{vault_id}/archive")
async def archive_vault(call: Caller, vault_id: str) -> Vault:
    """Archives its credentials too, which erases their secrets."""
    also = await _with_credentials(call, vault_id, "archived", _show)
    return _show(await call.catalog.vaults.archive(vault_id, also=also))


@router.delete("/{vault_id}")
async def delete_vault(call: Caller, vault_id: str) -> DeletedVault:
    await call.catalog.vaults.delete(
        vault_id, also=await _with_credentials(call, vault_id, "deleted")
    )
    return DeletedVault(id=vault_id, vault_id=vault_id)


async def _with_credentials(
    call: Call, vault_id: str, what: str, show: Callable[[StoredVault], Vault] | None = None
) -> Callable[[StoredVault], Writes]:
    """What happens to a vault is announced of each credential that it happens to as well."""
    own = announced(call, f"vault.{what}", show)
    theirs = [
        write
        for each in await call.catalog.credentials.records.children(vault_id)
        if what == "deleted" or each.archived_at is None
        for write in announcing(call, f"vault_credential.{what}", each)
    ]
    return lambda vault: [*own(vault), *theirs]


def _show(vault: StoredVault) -> Vault:
    return Vault(
        id=vault.id,
        display_name=vault.name,
        metadata=vault.metadata,
        created_at=moment(vault.created_at),
        updated_at=moment(vault.updated_at),
        archived_at=moment(vault.archived_at),
    )
