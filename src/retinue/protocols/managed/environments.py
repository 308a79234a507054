"""`/v1/environments`. Each is a sandbox here, or a queue for the tenant's own workers."""

import time
from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec.structs import replace
from pydantic import AfterValidator, Field

from retinue.catalog.environments import StoredEnvironment
from retinue.core.errors import InvalidInput, Refused
from retinue.server.agents.models import Description, Name
from retinue.server.auth import keyed_router
from retinue.server.context import Call, Caller
from retinue.server.errors import ApiError
from retinue.server.new_sessions import DEFAULT_ENVIRONMENT
from retinue.server.notices import announced
from retinue.server.paging import LongLimit, Page, page_of
from retinue.server.wire import Metadata, MetadataPatch, Wire, given, moment, patched, refuse_option
from retinue.service.commands import new_id

router = keyed_router("/v1/environments", "environments")


def _empty(what: str, way_out: str) -> AfterValidator:
    return AfterValidator(lambda value: refuse_option(what, way_out) if value else value)


_ALL_OR_NOTHING = "A sandbox has the whole network (unrestricted), or none of it."
_NoPackages = Annotated[list[str] | None, _empty("packages", "Install them on the server.")]


class Packages(Wire):
    type: Literal["packages"] | None = "packages"
    apt: _NoPackages = Field(default_factory=list)
    cargo: _NoPackages = Field(default_factory=list)
    gem: _NoPackages = Field(default_factory=list)
    go: _NoPackages = Field(default_factory=list)
    npm: _NoPackages = Field(default_factory=list)
    pip: _NoPackages = Field(default_factory=list)


class Unrestricted(Wire):
    type: Literal["unrestricted"]


class Limited(Wire):
    type: Literal["limited"]
    allow_mcp_servers: bool | None = None
    allow_package_managers: Annotated[bool | None, _empty("this option", _ALL_OR_NOTHING)] = False
    allowed_hosts: Annotated[list[str] | None, _empty("host lists", _ALL_OR_NOTHING)] = Field(
        default_factory=list
    )


class Config(Wire):
    """`anthropic_cloud` is another spelling of `cloud`."""

    type: Literal["cloud", "anthropic_cloud"]
    networking: Annotated[Unrestricted | Limited, Field(discriminator="type")] | None = None
    packages: Packages | None = None


class SelfHosted(Wire):
    type: Literal["self_hosted"]


AnyConfig = Annotated[Config | SelfHosted, Field(discriminator="type")]


class NewEnvironment(Wire):
    name: Name
    description: Description | None = None
    config: AnyConfig | None = None
    metadata: Metadata = Field(default_factory=dict)
    scope: Literal["organization"] | None = None


class EnvironmentChange(Wire):
    name: Name | None = None
    description: Description | None = None
    config: AnyConfig | None = None
    metadata: MetadataPatch = Field(default_factory=dict)
    scope: Literal["organization"] | None = None


class Environment(NewEnvironment):
    type: Literal["environment"] = "environment"
    id: str
    created_at: datetime
    updated_at: datetime
    archived_at: datetime | None


class DeletedEnvironment(Wire):
    type: Literal["environment_deleted"] = "environment_deleted"
    id: str
    environment_id: str


@router.post("")
async def create_environment(call: Caller, body: NewEnvironment) -> Environment:
    now = time.time()
    new = StoredEnvironment(
        id=new_id("env", 24),
        created_at=now,
        updated_at=now,
        name=body.name,
        description=body.description,
        metadata=body.metadata,
        **_access(call, body.config, None),
    )
    also = announced(call, "environment.created", _show)
    return _show(await call.catalog.environments.add(new, also=also))


@router.get("")
async def list_environments(
    call: Caller, include_archived: bool = False, limit: LongLimit = 20, page: str | None = None
) -> Page[Environment]:
    found = await call.catalog.environments.page(
        archived=include_archived, cursor=page or None, limit=limit
    )
    return page_of(found, _show)


@router.get("/{environment_id}")
async def get_environment(call: Caller, environment_id: str) -> Environment:
    return _show(await find_environment(call, environment_id))


@router.post("/{environment_id}")
async def update_environment(
    call: Caller, environment_id: str, body: EnvironmentChange
) -> Environment:
    """Sessions that exist keep the settings that they began with."""

    def edit(old: StoredEnvironment) -> StoredEnvironment:
        if old.archived_at is not None:
            raise Refused(f"The environment {old.id} is archived.", code="archived")
        return replace(
            old,
            name=body.name or old.name,
            description=given(body).get("description", old.description),
            metadata=patched(old.metadata, {k: v or None for k, v in body.metadata.items()}),
            **_access(call, body.config, old),
        )

    also = announced(call, "environment.updated", _show)
    return _show(await call.catalog.environments.change(_stored(environment_id), edit, also=also))


@router.post("/{environment_id}/archive")
async def archive_environment(call: Caller, environment_id: str) -> Environment:
    also = announced(call, "environment.archived", _show)
    return _show(await call.catalog.environments.archive(_stored(environment_id), also=also))


@router.delete("/{environment_id}")
async def delete_environment(call: Caller, environment_id: str) -> DeletedEnvironment:
    await call.catalog.environments.delete(
        _stored(environment_id), also=announced(call, "environment.deleted")
    )
    return DeletedEnvironment(id=environment_id, environment_id=environment_id)


async def find_environment(call: Call, id: str) -> StoredEnvironment:
    return (
        DEFAULT_ENVIRONMENT
        if id == DEFAULT_ENVIRONMENT.id
        else await call.catalog.environments.get(id)
    )


def check_network(call: Call, network: bool) -> None:
    if network and not call.server.settings.sandbox_network:
        message = "This server gives sandboxes no network (RETINUE_SANDBOX_NETWORK). Use limited."
        raise ApiError(403, message)


def _access(
    call: Call, config: AnyConfig | None, old: StoredEnvironment | None
) -> Mapping[str, Any]:
    if isinstance(config, SelfHosted):
        return {"self_hosted": True, "network": False, "mcp": True}
    return {"self_hosted": False, **_networking(call, config, old)} if config else {}


def _networking(call: Call, config: Config, old: StoredEnvironment | None) -> Mapping[str, Any]:
    match config.networking:
        case Unrestricted():
            check_network(call, True)
            return {"network": True, "mcp": True}
        case Limited(allow_mcp_servers=mcp):
            kept = old is not None and not old.network and old.mcp
            return {"network": False, "mcp": kept if mcp is None else mcp}
    return {}


def _stored(id: str) -> str:
    if id == DEFAULT_ENVIRONMENT.id:
        raise InvalidInput("The default environment is the server's own. Create one to change.")
    return id


def _show(stored: StoredEnvironment) -> Environment:
    limited = Limited(type="limited", allow_mcp_servers=stored.mcp)
    networking = Unrestricted(type="unrestricted") if stored.network else limited
    cloud = Config(type="cloud", networking=networking, packages=Packages())
    return Environment(
        id=stored.id,
        name=stored.name,
        description=stored.description,
        metadata=stored.metadata,
        scope="organization",
        config=SelfHosted(type="self_hosted") if stored.self_hosted else cloud,
        created_at=moment(stored.created_at),
        updated_at=moment(stored.updated_at),
        archived_at=moment(stored.archived_at),
    )
