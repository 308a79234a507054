"""What a route works with: the server, and the call that it is answering."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from hmac import compare_digest
from typing import Annotated, NamedTuple, TypeVar

from fastapi import Depends, Request

from retinue.catalog.catalog import Catalog
from retinue.catalog.keys import Key, digest
from retinue.core.manifest import Manifest
from retinue.core.state import State
from retinue.server.declared import Declared
from retinue.server.details import Details
from retinue.server.errors import ApiError
from retinue.server.idempotency import Idempotency
from retinue.server.metrics import Metrics
from retinue.server.quotas import Quotas
from retinue.server.responses import encode
from retinue.server.session_tokens import SessionTokens
from retinue.server.settings import Settings
from retinue.server.sign_ins import SignIns
from retinue.service.confinement import ConfinedTenancy, Confinement
from retinue.service.directory import Directory
from retinue.service.host import DEFAULT_TENANT, Host
from retinue.service.receipts import KeyUse
from retinue.service.session import SessionService, Writes
from retinue.service.tenancy import Tenancy

T = TypeVar("T")

_ENVIRONMENT_KEY = Key("RETINUE_API_KEY", DEFAULT_TENANT)


class Identity(NamedTuple):
    """Without a confinement, the caller reaches everything of the key's tenant."""

    key: Key
    confinement: Confinement | None = None


class Server:
    """With `authorize` it is mounted in an app, which alone says who is calling."""

    def __init__(
        self,
        host: Host,
        settings: Settings,
        declared: Declared,
        authorize: Callable[[Request], Awaitable[Identity]] | None = None,
    ) -> None:
        self.authorize = authorize
        self.host = host
        self.settings = settings
        self.declared = declared
        self.limits = host.options.limits
        self.keys = host.keys
        self.sign_ins = SignIns(host.sealed_keys)
        self.session_tokens = SessionTokens(host.sealed_keys, host.keys)
        self.quotas = Quotas(settings, host)
        self.idempotency = Idempotency(host.receipts, settings.idempotency_hours)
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
        if key.environment:
            raise ApiError(403, "An environment key opens only its environment's work.")
        return key


@dataclass
class Call:
    """One request from a known caller. `tenancy` holds all that they reach, and nothing else."""

    server: Server
    key: Key
    confinement: Confinement | None = None
    identify: Callable[[], Awaitable[Identity]] | None = None  # asks again who is calling
    key_use: KeyUse | None = None
    _opened: set[str] = field(default_factory=set)
    _checked_at: float = field(default_factory=time.monotonic)

    @property
    def tenant(self) -> str:
        """A confined caller has one of their own."""
        return self.tenancy.tenant

    @cached_property
    def tenancy(self) -> Tenancy:
        whole = self.server.host.tenancy(self.key.tenant, self.server.settings.max_budget)
        return ConfinedTenancy.within(whole, self.confinement) if self.confinement else whole

    @cached_property
    def catalog(self) -> Catalog:
        return self.tenancy.inputs.catalog

    @property
    def owners_catalog(self) -> Catalog:
        """The whole tenant's, even if the caller is confined. For the server's own bookkeeping."""
        return self.server.host.tenancy(self.key.tenant).inputs.catalog

    @property
    def directory(self) -> Directory:
        return Directory(self.tenancy)

    async def session(self, id: str) -> SessionService:
        """Up to date. One that the caller does not reach is not found."""
        session = await self.tenancy.session(id)
        self._opened.add(id)
        return session

    async def check_again(self) -> "Call":
        """The caller as of now. Raises if they would not be let in, or at a session they opened."""
        now = Call(self.server, *await self.identify()) if self.identify else self
        if now.confinement:
            for id in self._opened:
                await now.tenancy.record(id)
        return now

    async def check_if_due(self) -> None:
        """As `check_again`, at most once for each ping. It is for before each piece of a stream."""
        if time.monotonic() - self._checked_at > self.server.settings.ping_interval:
            await self.check_again()
            self._checked_at = time.monotonic()

    async def details(self, session: SessionService) -> Details:
        return Details.decode(await self.directory.details(session.id))

    async def manifest(self, state: State) -> Manifest:
        return await self.directory.manifest(state)

    def receipt(self, response: object, new_session: str | None = None) -> Writes:
        """What a POST must write with its effect, so that a repeat gets this response.

        It is erased with the session that the path names or, if given, that the request makes.
        """
        if (use := self.key_use) is None:
            return []
        return [replace(use, session_id=new_session or use.session_id).receipt(encode(response))]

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
