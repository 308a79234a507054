"""`/v1/environments`. Each is a sandbox here, or a queue for the tenant's own workers."""

import time
from datetime import datetime
from typing import Annotated, Literal

from msgspec.structs import replace
from pydantic import AfterValidator, Field

from retinue.catalog.environments import StoredEnvironment
from retinue.core.errors import InvalidInput, Refused
from retinue.core.hosts import accept_hosts
from retinue.definitions.environments import Sandbox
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


def _not_installed(names: list[str] | None) -> list[str] | None:
    way_out = "Only pip and npm are. The operator can install it on the server."
    return refuse_option("this package manager", way_out) if names else names


_Names = Annotated[list[str], Field(max_length=1000)] | None
_NoPackages = Annotated[list[str] | None, AfterValidator(_not_installed)]


class Packages(Wire):
    type: Literal["packages"] | None = "packages"
    apt: _NoPackages = Field(default_factory=list)
    cargo: _NoPackages = Field(default_factory=list)
    gem: _NoPackages = Field(default_factory=list)
    go: _NoPackages = Field(default_factory=list)
    npm: _Names = Field(default_factory=list)
    pip: _Names = Field(default_factory=list)


class Unrestricted(Wire):
    type: Literal["unrestricted"]


class Limited(Wire):
    type: Literal["limited"]
    allow_mcp_servers: bool | None = None
    allow_package_managers: bool | None = None
    allowed_hosts: _Names = None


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
    )
    new = _configured(call, new, body.config, exists=False)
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
            _configured(call, old, body.config, exists=True),
            name=body.name or old.name,
            description=given(body).get("description", old.description),
            metadata=patched(old.metadata, {k: v or None for k, v in body.metadata.items()}),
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


def check_network(call: Call, environment: StoredEnvironment) -> None:
    """Installing packages uses the network too."""
    some = environment.allowed_hosts or environment.package_managers or environment.packages
    if (environment.network or some) and not call.server.settings.sandbox_network:
        raise ApiError(
            403,
            "This server gives sandboxes no network (RETINUE_SANDBOX_NETWORK). Use limited, with "
            "no hosts or packages.",
        )


def _configured(
    call: Call, old: StoredEnvironment, config: AnyConfig | None, *, exists: bool
) -> StoredEnvironment:
    """What the config leaves out stays as it is."""
    if config is None:
        return old
    if isinstance(config, SelfHosted):
        return replace(_opened(old, network=False), self_hosted=True, packages={})
    new = replace(old, self_hosted=False)
    if (given := config.packages) is not None:
        packages = Sandbox(packages={"pip": given.pip or [], "npm": given.npm or []}).packages
        new = replace(new, packages={manager: list(names) for manager, names in packages.items()})
    match config.networking:
        case Unrestricted():
            new = _opened(new, network=True)
        case Limited() as limits:
            new = _limited(new, limits, was_limited=exists and not old.network)
    check_network(call, new)
    return new


def _opened(old: StoredEnvironment, *, network: bool) -> StoredEnvironment:
    return replace(old, network=network, mcp=True, allowed_hosts=(), package_managers=False)


def _limited(old: StoredEnvironment, limits: Limited, *, was_limited: bool) -> StoredEnvironment:
    mcp, managers = limits.allow_mcp_servers, limits.allow_package_managers
    hosts = old.allowed_hosts if limits.allowed_hosts is None else limits.allowed_hosts
    new = replace(
        old,
        network=False,
        mcp=was_limited and old.mcp if mcp is None else mcp,
        package_managers=old.package_managers if managers is None else managers,
        allowed_hosts=accept_hosts(hosts, "allowed_hosts"),
    )
    if new.packages and not new.package_managers:
        raise InvalidInput("packages: with limited networking, set allow_package_managers too.")
    return new


def _stored(id: str) -> str:
    if id == DEFAULT_ENVIRONMENT.id:
        raise InvalidInput("The default environment is the server's own. Create one to change.")
    return id


def _show(stored: StoredEnvironment) -> Environment:
    limited = Limited(
        type="limited",
        allow_mcp_servers=stored.mcp,
        allow_package_managers=stored.package_managers,
        allowed_hosts=list(stored.allowed_hosts),
    )
    networking = Unrestricted(type="unrestricted") if stored.network else limited
    cloud = Config(
        type="cloud", networking=networking, packages=Packages.model_validate(stored.packages)
    )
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
