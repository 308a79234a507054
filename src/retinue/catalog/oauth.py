"""How a vault's credential signs in to an MCP server, and the renewal of its OAuth access token."""

import asyncio
from base64 import b64encode
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Literal
from urllib.parse import quote_plus

import httpx2
import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from retinue.catalog.catalog import Catalog
from retinue.catalog.credentials import Credential
from retinue.catalog.redaction import redact
from retinue.catalog.secrets import OWN
from retinue.core.errors import InvalidInput, Refused
from retinue.store.database import Conflict
from retinue.threads import to_thread

ClientMethod = Literal["none", "client_secret_basic", "client_secret_post"]

EARLY = 30  # seconds before a token expires from which it is renewed
READ_BYTES = 64 * 2**10
SHOWN_CHARACTERS = 4096
_POLL = 0.1

_Token = Annotated[str, Meta(pattern=r"\A[!-~][ -~]*\Z")]


class Renewal(Struct, frozen=True, kw_only=True):
    """Its secrets are the credential's companions `refresh_token` and `client_secret`."""

    token_endpoint: str
    client_id: str
    method: ClientMethod
    resource: str | None = None
    scope: str | None = None


class SignIn(Struct, frozen=True, kw_only=True):
    """A credential's `details`. `generation` counts the changes to its secrets."""

    type: Literal["static_bearer", "mcp_oauth"]
    url: str
    renewal: Renewal | None = None
    generation: int = 0
    renewing_until: float = 0


def sign_in_of(credential: Credential) -> SignIn:
    return msgspec.convert(credential.details, SignIn)


def amended(credential: Credential, **changes: object) -> Credential:
    """With these fields of its `SignIn` changed."""
    details = msgspec.to_builtins(replace(sign_in_of(credential), **changes))
    return replace(credential, details=details)


def with_new_secrets(credential: Credential) -> Credential:
    """A renewal that began with the old ones will store nothing."""
    return amended(credential, generation=sign_in_of(credential).generation + 1, renewing_until=0)


@dataclass(frozen=True)
class Rejection:
    """The start of an HTTP error response, with no secret in it."""

    status_code: int
    content_type: str
    body: str
    body_truncated: bool

    @classmethod
    def of(cls, response: httpx2.Response, head: bytes, secrets: Sequence[str]) -> "Rejection":
        media_type = redact(response.headers.get("content-type", ""), secrets)
        body = redact(head.decode(errors="replace"), secrets)
        cut = len(body) > SHOWN_CHARACTERS or len(head) > READ_BYTES
        return cls(response.status_code, media_type, body[:SHOWN_CHARACTERS], cut)


async def read_head(response: httpx2.Response) -> bytes:
    """At most a little over `READ_BYTES`. What was read stands in for the body from then on."""
    head, stream = bytearray(), response.stream
    assert isinstance(stream, httpx2.AsyncByteStream)
    async for chunk in stream:
        head += chunk
        if len(head) > READ_BYTES:
            break
    await stream.aclose()
    response.stream = httpx2.ByteStream(bytes(head))
    return bytes(head)


@dataclass(frozen=True)
class TokenExchange:
    """How an attempt at renewal ended."""

    status: Literal["succeeded", "failed", "connect_error", "no_refresh_token"]
    rejection: Rejection | None = None


class _Grant(Struct):
    access_token: _Token
    refresh_token: _Token | None = None
    expires_in: Annotated[float, Meta(ge=0, le=10**10)] | None = None


class _Superseded(Exception):
    pass


class Tokens:
    """`client` makes an HTTP client that keeps to the addresses that the operator allows."""

    def __init__(self, catalog: Catalog, client: Callable[[], httpx2.AsyncClient]) -> None:
        self._credentials, self._scope = catalog.credentials, catalog.scope
        self._client = client

    async def current(self, id: str) -> str:
        """The secret of any credential. An access token that is about to expire is renewed."""
        credential, now = await self._credentials.records.get(id), self._scope.now
        ends = credential.expires_at
        if credential.details.get("renewal") and ends is not None and ends - EARLY <= now():
            exchange = await self.renew(credential)
            if exchange.status in ("failed", "connect_error") and ends <= now():
                how = "could not be reached" if exchange.status != "failed" else "gave no new token"
                message = f"The credential {id} has expired, and its token endpoint {how}."
                raise Refused(message, code="resource_denied")
        return await self._credentials.secret(id)

    async def renew(self, seen: Credential) -> TokenExchange:
        """Get a new access token, unless one has been stored since `seen` was read.

        A refresh token may work only once, so processes take turns, by a lease in the record.
        """
        records, now, first = self._credentials.records, self._scope.now, sign_in_of(seen)
        while True:
            old = await records.get(seen.id)
            sign_in = sign_in_of(old)
            if sign_in.renewal is None or old.archived_at is not None:
                return TokenExchange("no_refresh_token")
            if sign_in.generation != first.generation:
                return TokenExchange("succeeded")
            if sign_in.renewing_until > now():
                await asyncio.sleep(_POLL)
                continue
            leased = amended(old, renewing_until=now() + 2 * self._scope.limits.mcp_answer)
            with suppress(Conflict):
                swap = await records.swap(old, replace(leased, revision=old.revision + 1))
                await self._scope.db.write([swap])
                break
        task = asyncio.create_task(self._renew(old.id, sign_in.generation, sign_in.renewal))
        try:
            return await asyncio.shield(task)
        finally:  # To stop half-way would lose the only refresh token that still works.
            await asyncio.gather(task, return_exceptions=True)

    async def _renew(self, id: str, generation: int, renewal: Renewal) -> TokenExchange:
        outcome = await self._ask(renewal, await self._credentials.companions(id))
        secrets = {}
        if isinstance(outcome, _Grant):
            named = {OWN: outcome.access_token, "refresh_token": outcome.refresh_token}
            secrets = {part: secret for part, secret in named.items() if secret}

        def edit(old: Credential) -> Credential:
            if sign_in_of(old).generation != generation:
                raise _Superseded
            if isinstance(outcome, TokenExchange):
                return amended(old, renewing_until=0)
            lasts = outcome.expires_in
            ends = None if lasts is None else self._scope.now() + lasts
            return replace(with_new_secrets(old), expires_at=ends)

        with suppress(_Superseded):
            await self._credentials.change(id, secrets, edit=edit)
        return outcome if isinstance(outcome, TokenExchange) else TokenExchange("succeeded")

    async def _ask(self, renewal: Renewal, secrets: dict[str, str]) -> _Grant | TokenExchange:
        if not secrets:
            return TokenExchange("no_refresh_token")
        form, basic = _form(renewal, secrets)
        headers = {"accept": "application/json", "accept-encoding": "identity"}
        if basic:
            headers["authorization"] = f"Basic {basic}"
        try:
            async with (
                asyncio.timeout(self._scope.limits.mcp_answer),
                await to_thread(self._client) as http,  # It reads the certificates.
                http.stream(
                    "POST", renewal.token_endpoint, data=form, headers=headers, timeout=None
                ) as response,
            ):
                head = await read_head(response)
        except (httpx2.HTTPError, httpx2.InvalidURL, InvalidInput, TimeoutError, UnicodeError):
            return TokenExchange("connect_error")
        if not response.is_success:
            return TokenExchange("failed", Rejection.of(response, head, [*secrets.values(), basic]))
        try:
            return msgspec.json.decode(head, type=_Grant, strict=False)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return TokenExchange("failed")  # The body is not shown: it may hold a token.


def _form(renewal: Renewal, secrets: dict[str, str]) -> tuple[dict[str, str], str]:
    """The request of RFC 6749, sections 6 and 2.3.1: its fields, and any Basic credentials."""
    optional = {"scope": renewal.scope, "resource": renewal.resource}
    form = {"grant_type": "refresh_token", "refresh_token": secrets["refresh_token"]}
    form |= {name: value for name, value in optional.items() if value}
    match renewal.method:
        case "none":
            return form | {"client_id": renewal.client_id}, ""
        case "client_secret_post":
            client = {"client_id": renewal.client_id, "client_secret": secrets["client_secret"]}
            return form | client, ""
    pair = f"{quote_plus(renewal.client_id)}:{quote_plus(secrets['client_secret'])}"
    return form, b64encode(pair.encode()).decode()
