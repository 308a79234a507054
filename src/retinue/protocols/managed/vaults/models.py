"""A vault's credentials on the wire. Only requests have a field that can hold a secret."""

from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, AwareDatetime, Field, StringConstraints

from retinue.catalog import credentials as stored
from retinue.catalog.oauth import ClientMethod, Rejection, sign_in_of
from retinue.catalog.vaults import variable_of
from retinue.protocols.managed.vaults.variables import (
    Hosts,
    Injection,
    VariableAuth,
    shown_variable,
)
from retinue.server.wire import Label, Metadata, MetadataPatch, Url, Wire, moment

_LAST_YEAR = 9000


def _ahead(at: datetime) -> datetime:
    if at <= datetime.now(UTC) or at.year > _LAST_YEAR:
        raise ValueError(f"It must be in the future, and no later than the year {_LAST_YEAR}")
    return at


_Secret = Annotated[
    str,
    StringConstraints(strip_whitespace=True, max_length=16384, pattern="^[ -~]+$"),
    Field(json_schema_extra={"writeOnly": True}),
]
_Text = Annotated[str, StringConstraints(max_length=2048)]
_Expiry = Annotated[AwareDatetime, AfterValidator(_ahead)]
_WithSecret = Literal["client_secret_basic", "client_secret_post"]


class PublicClient(Wire):
    type: Literal["none"]


class ConfidentialClient(Wire):
    type: _WithSecret
    client_secret: _Secret


class _RefreshTarget(Wire):
    token_endpoint: Url
    client_id: Annotated[_Text, Field(min_length=1)]
    resource: _Text | None = None
    scope: _Text | None = None


class NewRefresh(_RefreshTarget):
    refresh_token: _Secret
    token_endpoint_auth: Annotated[PublicClient | ConfidentialClient, Field(discriminator="type")]


class NewBearer(Wire):
    type: Literal["static_bearer"]
    mcp_server_url: Url
    token: _Secret


class NewOAuth(Wire):
    type: Literal["mcp_oauth"]
    mcp_server_url: Url
    access_token: _Secret
    expires_at: _Expiry | None = None
    refresh: NewRefresh | None = None


class NewVariable(VariableAuth):
    secret_value: _Secret


class NewCredential(Wire):
    auth: Annotated[NewBearer | NewOAuth | NewVariable, Field(discriminator="type")]
    display_name: Label | Literal[""] | None = None
    metadata: Metadata = Field(default_factory=dict)


class ClientChange(Wire):
    type: _WithSecret
    client_secret: _Secret | None = None


class RefreshChange(Wire):
    refresh_token: _Secret | None = None
    scope: _Text | None = None
    token_endpoint_auth: ClientChange | None = None


class BearerChange(Wire):
    type: Literal["static_bearer"]
    token: _Secret | None = None


class OAuthChange(Wire):
    type: Literal["mcp_oauth"]
    access_token: _Secret | None = None
    expires_at: _Expiry | None = None
    refresh: RefreshChange | None = None


class VariableChange(Wire):
    type: Literal["environment_variable"]
    secret_value: _Secret | None = None
    networking: Hosts | None = None
    injection_location: Injection | None = None


AuthChange = BearerChange | OAuthChange | VariableChange


class CredentialChange(Wire):
    auth: Annotated[AuthChange | None, Field(discriminator="type")] = None
    display_name: Label | None = None
    metadata: MetadataPatch | None = None


class ClientAuth(Wire):
    type: ClientMethod


class Refresh(_RefreshTarget):
    token_endpoint_auth: ClientAuth


class Bearer(Wire):
    type: Literal["static_bearer"] = "static_bearer"
    mcp_server_url: str


class OAuth(Wire):
    type: Literal["mcp_oauth"] = "mcp_oauth"
    mcp_server_url: str
    expires_at: datetime | None
    refresh: Refresh | None


class Credential(Wire):
    type: Literal["vault_credential"] = "vault_credential"
    id: str
    vault_id: str
    display_name: str | None
    auth: Annotated[Bearer | OAuth | VariableAuth, Field(discriminator="type")]
    metadata: dict[str, str]
    created_at: datetime
    updated_at: datetime
    archived_at: datetime | None


class DeletedCredential(Wire):
    type: Literal["vault_credential_deleted"] = "vault_credential_deleted"
    id: str
    vault_credential_id: str


class FailedProbe(Wire):
    method: str
    http_response: Rejection | None


class RefreshOutcome(Wire):
    status: Literal["succeeded", "failed", "connect_error", "no_refresh_token"]
    http_response: Rejection | None


class Validation(Wire):
    type: Literal["vault_credential_validation"] = "vault_credential_validation"
    credential_id: str
    vault_id: str
    status: Literal["valid", "invalid", "unknown"]
    has_refresh_token: bool
    mcp_probe: FailedProbe | None
    refresh: RefreshOutcome | None
    validated_at: datetime


def shown_credential(credential: stored.Credential) -> Credential:
    return Credential(
        id=credential.id,
        vault_id=credential.parent,
        display_name=credential.name or None,
        auth=_auth(credential),
        metadata=credential.metadata,
        created_at=moment(credential.created_at),
        updated_at=moment(credential.updated_at),
        archived_at=moment(credential.archived_at),
    )


def _auth(credential: stored.Credential) -> Bearer | OAuth | VariableAuth:
    if variable := variable_of(credential):
        return shown_variable(variable)
    sign_in, refresh = sign_in_of(credential), None
    if sign_in.type == "static_bearer":
        return Bearer(mcp_server_url=sign_in.url)
    if renewal := sign_in.renewal:
        refresh = Refresh(
            token_endpoint=renewal.token_endpoint,
            token_endpoint_auth=ClientAuth(type=renewal.method),
            client_id=renewal.client_id,
            resource=renewal.resource,
            scope=renewal.scope,
        )
    expires_at = moment(credential.expires_at)
    return OAuth(mcp_server_url=sign_in.url, expires_at=expires_at, refresh=refresh)
