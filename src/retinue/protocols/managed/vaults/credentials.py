"""`/v1/vaults/{id}/credentials`. A secret goes in, and only the servers that it is for see it."""

import msgspec
from msgspec.structs import replace

from retinue.catalog import credentials as stored
from retinue.catalog.oauth import Renewal, SignIn, amended, sign_in_of, with_new_secrets
from retinue.catalog.vaults import Variable, variable_of
from retinue.core.errors import InvalidInput
from retinue.protocols.managed.vaults import models as m
from retinue.protocols.managed.vaults.models import shown_credential
from retinue.protocols.managed.vaults.validation import validate
from retinue.protocols.managed.vaults.variables import changed, new_variable
from retinue.server.auth import keyed_router
from retinue.server.context import Call, Caller
from retinue.server.notices import announced
from retinue.server.paging import Limit, Page, page_of
from retinue.server.wire import patched

router = keyed_router("/v1/vaults/{vault_id}/credentials", "vaults")


@router.post("")
async def create_credential(call: Caller, vault_id: str, body: m.NewCredential) -> m.Credential:
    vaults, auth = call.catalog.vaults, body.auth
    receipt = announced(call, "vault_credential.created", shown_credential)
    oauth = auth if isinstance(auth, m.NewOAuth) else None
    renewal = _renewal(oauth.refresh) if oauth and oauth.refresh else None
    secrets = _secrets(auth)
    details = (
        new_variable(auth)
        if isinstance(auth, m.NewVariable)
        else SignIn(type=auth.type, url=auth.mcp_server_url, renewal=renewal)
    )
    credential = await call.catalog.credentials.add(
        body.display_name or "",
        secrets.pop(""),
        companions=secrets,
        expires_at=oauth.expires_at.timestamp() if oauth and oauth.expires_at else None,
        metadata=body.metadata,
        details=msgspec.to_builtins(details),
        parent=vault_id,
        prefix="vcrd",
        handle=await vaults.vacancy(
            vault_id, details.url if isinstance(details, SignIn) else details
        ),
        also=lambda new: [vaults.records.unarchived(vault_id), *receipt(new)],
    )
    return shown_credential(credential)


@router.get("")
async def list_credentials(
    call: Caller,
    vault_id: str,
    include_archived: bool = False,
    limit: Limit = 20,
    page: str | None = None,
) -> Page[m.Credential]:
    vault = await call.catalog.vaults.records.get(vault_id)
    found = await call.catalog.credentials.records.page(
        parent=vault.id, archived=include_archived, cursor=page or None, limit=limit
    )
    return page_of(found, shown_credential)


@router.get("/{credential_id}")
async def get_credential(call: Caller, vault_id: str, credential_id: str) -> m.Credential:
    return shown_credential(await _find(call, vault_id, credential_id))


@router.post("/{credential_id}")
async def update_credential(
    call: Caller, vault_id: str, credential_id: str, body: m.CredentialChange
) -> m.Credential:
    """A session that uses it takes the new secret from its next step on."""
    await _find(call, vault_id, credential_id)
    secrets = _secrets(body.auth) if body.auth else {}

    def edit(old: stored.Credential) -> stored.Credential:
        new = _reconfigured(old, body.auth) if body.auth else old
        new = with_new_secrets(new) if secrets and not variable_of(new) else new
        metadata = patched(old.metadata, body.metadata)
        return replace(new, name=body.display_name or old.name, metadata=metadata)

    credentials, also = call.catalog.credentials, call.also(shown_credential)
    return shown_credential(await credentials.change(credential_id, secrets, edit=edit, also=also))


@router.post("/{credential_id}/archive")
async def archive_credential(call: Caller, vault_id: str, credential_id: str) -> m.Credential:
    """Erases its secrets, and frees its URL for another credential."""
    also = announced(call, "vault_credential.archived", shown_credential)
    if (found := await _find(call, vault_id, credential_id)).archived_at is None:
        found = await call.catalog.credentials.revoke(found.id, also=also)
    return shown_credential(found)


@router.post("/{credential_id}/mcp_oauth_validate")
async def validate_credential(call: Caller, vault_id: str, credential_id: str) -> m.Validation:
    """Tries the access token on its MCP server, and renews it if it has expired or gets a 401."""
    return await validate(call, await _find(call, vault_id, credential_id))


@router.delete("/{credential_id}")
async def delete_credential(call: Caller, vault_id: str, credential_id: str) -> m.DeletedCredential:
    await _find(call, vault_id, credential_id)
    await call.catalog.credentials.delete(
        credential_id, also=announced(call, "vault_credential.deleted")
    )
    return m.DeletedCredential(id=credential_id, vault_credential_id=credential_id)


async def _find(call: Call, vault_id: str, id: str) -> stored.Credential:
    vault = await call.catalog.vaults.records.get(vault_id)
    records = call.catalog.credentials.records
    if (credential := await records.get(id)).parent != vault.id:
        raise records.not_found(id)
    return credential


def _secrets(auth: m.NewBearer | m.NewOAuth | m.NewVariable | m.AuthChange) -> dict[str, str]:
    """Those that were sent, by the names that the catalog keeps them under."""
    if isinstance(auth, m.NewBearer | m.BearerChange):
        return {"": auth.token} if auth.token else {}
    if isinstance(auth, m.NewVariable | m.VariableChange):
        return {"": auth.secret_value} if auth.secret_value else {}
    named = {"": auth.access_token}
    if refresh := auth.refresh:
        named["refresh_token"] = refresh.refresh_token
        named["client_secret"] = getattr(refresh.token_endpoint_auth, "client_secret", None)
    return {part: secret for part, secret in named.items() if secret}


def _renewal(refresh: m.NewRefresh) -> Renewal:
    return Renewal(
        token_endpoint=refresh.token_endpoint,
        client_id=refresh.client_id,
        method=refresh.token_endpoint_auth.type,
        resource=refresh.resource,
        scope=refresh.scope,
    )


def _reconfigured(credential: stored.Credential, auth: m.AuthChange) -> stored.Credential:
    if auth.type != (type := credential.details["type"]):
        raise InvalidInput(f"auth.type: it is {type}, and cannot be changed.")
    if isinstance(auth, m.VariableChange):
        old = msgspec.convert(credential.details, Variable)
        new = changed(old, auth.networking, auth.injection_location)
        return replace(credential, details=msgspec.to_builtins(new))
    if isinstance(auth, m.BearerChange):
        return credential
    if "expires_at" in auth.model_fields_set:
        ends = auth.expires_at.timestamp() if auth.expires_at else None
        credential = replace(credential, expires_at=ends)
    if (change := auth.refresh) is None:
        return credential
    if (renewal := sign_in_of(credential).renewal) is None:
        raise InvalidInput("auth.refresh: the credential was made without it. Make a new one.")
    if change.token_endpoint_auth and renewal.method == "none":
        raise InvalidInput("auth.refresh.token_endpoint_auth: it is none, and cannot be changed.")
    scope = renewal.scope if change.scope is None else change.scope or None
    return amended(credential, renewal=replace(renewal, scope=scope))
