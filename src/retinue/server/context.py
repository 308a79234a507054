"""What a route works with: the server, and the call that it is answering."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from hmac import compare_digest
from typing import Annotated, TypeVar

from fastapi import Depends, Request

from retinue.app.app import App
from retinue.app.edge import as_tenant, current, wiring_of
from retinue.catalog.catalog import Catalog
from retinue.catalog.keys import Key, Keys, digest
from retinue.engine.live import LiveSession
from retinue.server.errors import ApiError
from retinue.server.hosting import Declared
from retinue.server.idempotency import Claim, Idempotency
from retinue.server.metrics import Metrics
from retinue.server.quotas import Quotas
from retinue.server.responses import encode
from retinue.server.settings import Settings
from retinue.store.database import Statement
from retinue.store.sessions import DEFAULT_TENANT

T = TypeVar("T")

_ENVIRONMENT_KEY = Key("RETINUE_API_KEY", DEFAULT_TENANT)


class Server:
    def __init__(self, app: App, settings: Settings, declared: Declared) -> None:
        self.app = app
        self.settings = settings
        self.declared = declared
        self.store = wiring_of(app).store
        self.limits = wiring_of(app).options.limits
        self.keys = Keys(self.store.db)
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
    claim: Claim | None = None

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

    async def session(self, id: str) -> LiveSession:
        """Up to date. Another tenant's is not found."""
        return await current(self.app, id)

    def receipt(self, response: object) -> list[Statement]:
        """What a POST must write with its effect, so that a repeat gets this response."""
        return [self.claim.statement(encode(response))] if self.claim else []

    def also(self, respond: Callable[[T], object]) -> Callable[[T], list[Statement]]:
        """The receipt, for a write whose outcome the response is made from."""
        return lambda outcome: self.receipt(respond(outcome)) if self.claim else []


def server_of(request: Request) -> Server:
    server: Server = request.app.state.server
    return server


async def _admitted(request: Request) -> Call:
    call: Call = request.state.call
    return call


Caller = Annotated[Call, Depends(_admitted)]
