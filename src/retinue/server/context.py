"""What a route works with: the server, and the call that it is answering."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from hmac import compare_digest
from typing import Annotated, TypeVar

from fastapi import Depends, Request

from retinue.app.app import App
from retinue.app.edge import as_tenant, tenancy_of, wiring_of
from retinue.catalog.catalog import Catalog
from retinue.catalog.keys import Key, Keys, digest
from retinue.core.manifest import Manifest
from retinue.core.state import State
from retinue.server.details import Details
from retinue.server.errors import ApiError
from retinue.server.hosting import Declared
from retinue.server.idempotency import Idempotency, KeyUse
from retinue.server.metrics import Metrics
from retinue.server.quotas import Quotas
from retinue.server.responses import encode
from retinue.server.settings import Settings
from retinue.server.sign_ins import SignIns
from retinue.service.directory import Directory
from retinue.service.session import SessionService, Writes
from retinue.service.tenancy import Tenancy
from retinue.store.sessions import DEFAULT_TENANT

T = TypeVar("T")

_ENVIRONMENT_KEY = Key("RETINUE_API_KEY", DEFAULT_TENANT)


class Server:
    def __init__(self, app: App, settings: Settings, declared: Declared) -> None:
        self.app = app
        self.settings = settings
        self.declared = declared
        self.store = wiring_of(app).store
        self.options = wiring_of(app).options
        self.limits = self.options.limits
        self.keys = Keys(self.store.db)
        self.sign_ins = SignIns(self.store.db)
        self.quotas = Quotas(settings)
        self.idempotency = Idempotency(self.store.db, settings.idempotency_hours)
        self.metrics = Metrics()

    async def authenticate(self, secret: str | None) -> Key:
        """A key is looked up each time, so revoking it takes effect at once on every server."""
        if not secret:
            message = "Send an API key as x-api-key, or as a Bearer token."
            raise ApiError(401, message, {"www-authenticate": "Bearer"})
        own = self.settings.api_key
        if own and compare_digest(digest(secret), digest(own.get_secret_value().strip())):
            return _ENVIRONMENT_KEY
        if (key := await self.keys.find(secret)) is None:
            message = "The API key is unknown, or revoked. `retinue keys create` makes one."
            raise ApiError(401, message, {"www-authenticate": "Bearer"})
        return key


@dataclass
class Call:
    """One request with a valid key."""

    server: Server
    key: Key
    key_use: KeyUse | None = None

    @property
    def tenant(self) -> str:
        return self.key.tenant

    @cached_property
    def app(self) -> App:
        """The library, confined to the key's tenant."""
        return as_tenant(self.server.app, self.tenant)

    @cached_property
    def catalog(self) -> Catalog:
        return Catalog(self.server.store, self.tenant, self.server.limits)

    @property
    def tenancy(self) -> Tenancy:
        return tenancy_of(self.app)

    @property
    def directory(self) -> Directory:
        return Directory(self.server.store, self.tenant)

    async def session(self, id: str) -> SessionService:
        """Up to date. Another tenant's is not found."""
        return SessionService(await self.tenancy.current(id))

    async def details(self, session: SessionService) -> Details:
        return Details.decode(await self.directory.details(session.id))

    async def manifest(self, state: State) -> Manifest:
        manifests = self.tenancy.wiring.loader.access.manifests
        return await manifests.get(self.server.store.db, state.session_id, state.revision)

    def receipt(self, response: object, new_session: str | None = None) -> Writes:
        """What a POST must write with its effect, so that a repeat gets this response.

        It is erased with the session that the path names or, if given, that the request makes.
        """
        if (use := self.key_use) is None:
            return []
        return [replace(use, session_id=new_session or use.session_id).statement(encode(response))]

    def also(self, respond: Callable[[T], object]) -> Callable[[T], Writes]:
        """The receipt, for a write whose outcome the response is made from."""
        return lambda outcome: self.receipt(respond(outcome)) if self.key_use else []


def server_of(request: Request) -> Server:
    server: Server = request.app.state.server
    return server


async def _admitted(request: Request) -> Call:
    call: Call = request.state.call
    return call


Caller = Annotated[Call, Depends(_admitted)]
