"""An HTTP proxy. It reads inside TLS only for a host that has a secret."""

import asyncio
import os
import re
import ssl
import zlib
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import anyio
import h11
import httpx2
from anyio.abc import ByteStream
from anyio.streams.tls import TLSStream

from retinue.core.errors import RetinueError
from retinue.threads import to_thread
from retinue.workspace.addresses import Address
from retinue.workspace.network.authority import Authority
from retinue.workspace.network.peers import Headers, Peer, header, passed_on, without
from retinue.workspace.network.policy import Denied, Policy
from retinue.workspace.network.substitution import LARGEST_BODY, Substitution, Unreadable
from retinue.workspace.network.tunnels import Tunnels

CONNECT_TIME = 30.0

_TLS_HANDSHAKE = b"\x16"
_HOST = rb"(?P<host>[\w.-]{1,254}|\[[\da-fA-F:.]{2,45}\])"
_CONNECT = re.compile(_HOST + rb":(?P<port>\d{1,5})")
_URL = re.compile(rb"(?i:http)://" + _HOST + rb"(?::(?P<port>\d{1,5}))?(?P<rest>[/?].*)?")
_BROKEN = (OSError, anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.EndOfStream)
_FRAMING = b"content-length", b"transfer-encoding"


@dataclass(frozen=True)
class _Origin:
    host: str
    port: int
    addresses: Sequence[Address]
    secure: bool = False

    @property
    def authority(self) -> bytes:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return (
            host if self.port == (443 if self.secure else 80) else f"{host}:{self.port}"
        ).encode()


class Proxy:
    """Building one blocks. `certificates` are what its sandbox must trust beside the system's."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.tunnels = Tunnels(self._serve)
        self._authority = Authority() if policy.secrets else None
        self._roots = os.environ.get("SSL_CERT_FILE")
        own = self._authority.certificate if self._authority else ""
        self.certificates = own + (Path(self._roots).read_text("latin-1") if self._roots else "")

    def close(self) -> None:
        self.tunnels.close()

    async def _serve(self, stream: ByteStream) -> None:
        async with aclosing(stream):
            with suppress(*_BROKEN, h11.ProtocolError):
                await self._requests(Peer(stream, h11.SERVER), None)

    async def _requests(self, client: Peer, tunnelled: _Origin | None) -> None:
        """No message of ours quotes a request that has been filled in, or an answer."""
        try:
            while isinstance(request := await client.receive(), h11.Request):
                if tunnelled is None and request.method == b"CONNECT":
                    return await self._connect(client, request)
                await self._forward(client, request, tunnelled)
                client.http.start_next_cycle()
        except Denied as denial:
            await client.answer(403, "Host not allowed", str(denial))
        except ssl.SSLCertVerificationError as error:
            await client.answer(502, "Bad certificate", f"Not sent: {error.verify_message}.")
        except (Unreadable, zlib.error):
            await client.answer(502, "Bad Gateway", "The answer has an encoding other than gzip.")
        except (*_BROKEN, h11.ProtocolError, RetinueError) as error:
            await client.answer(502, "Bad Gateway", f"The request failed: {type(error).__name__}.")
        return None

    async def _connect(self, client: Peer, request: h11.Request) -> None:
        origin = await self._origin(_CONNECT.fullmatch(request.target))
        await client.receive()
        established = h11.Response(status_code=200, reason="Connected", headers=[])
        if self._authority is None or not self.policy.has_secrets(origin.host):
            async with await self._dial(origin) as server:
                await client.send(established)
                return await _splice(client.detach(), server)
        await client.send(established)
        stream = client.detach()
        stream.feed_data(opening := await stream.receive(2**20))  # All that it holds.
        if not opening.startswith(_TLS_HANDSHAKE):  # Some clients tunnel plain HTTP too.
            return await self._requests(Peer(stream, h11.SERVER), origin)
        context = await to_thread(self._authority.context_for, origin.host)
        secure = await TLSStream.wrap(
            stream, server_side=True, ssl_context=context, standard_compatible=False
        )
        inner = _Origin(origin.host, origin.port, origin.addresses, secure=True)
        return await self._requests(Peer(secure, h11.SERVER), inner)

    async def _forward(self, client: Peer, request: h11.Request, origin: _Origin | None) -> None:
        target = request.target
        if origin is None:
            origin = await self._origin(url := _URL.fullmatch(target))
            target = b"/" + ((url and url["rest"]) or b"").removeprefix(b"/")
        elif not target.startswith(b"/"):  # A server would take its host from a whole URL.
            raise self.policy.denial(origin.host, "A request in a tunnel must name only a path.")
        secrets = await self.policy.substitution(origin.host, secure=origin.secure)
        headers, body = without(passed_on(request), b"host"), client.body()
        if secrets:
            headers, body = await _filled(secrets, headers, body)
            target = secrets.target(target)
        headers = [(b"Host", origin.authority), (b"Connection", b"close"), *headers]
        async with await self._dial(origin) as stream:
            server = Peer(stream, h11.CLIENT)
            await server.send(h11.Request(method=request.method, target=target, headers=headers))
            await server.send_body(body)
            await _pass_back(server, client, secrets, request.method)

    async def _origin(self, named: re.Match[bytes] | None) -> _Origin:
        if named is None or not 0 < (port := int(named["port"] or 80)) < 2**16:
            raise Denied(
                "This is a proxy. Ask it for an http:// URL, or CONNECT to a host and port."
            )
        host = named["host"].decode().lower().strip("[]").removesuffix(".")
        return _Origin(host, port, await self.policy.addresses_of(host))

    async def _dial(self, origin: _Origin) -> ByteStream:
        """To an address that was checked: a second look-up may give another."""
        for address in origin.addresses:
            with suppress(OSError):
                async with asyncio.timeout(CONNECT_TIME):
                    stream = await anyio.connect_tcp(address, origin.port)
                break
        else:
            raise ConnectionError
        if not origin.secure:
            return stream
        try:
            context = await to_thread(_verifying, self._roots)
            async with asyncio.timeout(CONNECT_TIME):
                return await TLSStream.wrap(
                    stream, hostname=origin.host, ssl_context=context, standard_compatible=False
                )
        except BaseException:
            await anyio.aclose_forcefully(stream)
            raise


@cache
def _verifying(roots: str | None) -> ssl.SSLContext:
    return ssl.create_default_context(cafile=roots) if roots else httpx2.create_ssl_context()


async def _filled(
    secrets: Substitution, headers: Headers, chunks: AsyncIterator[bytes]
) -> tuple[Headers, AsyncIterator[bytes]]:
    """A body that is too large to be held goes on as it is."""
    start = bytearray()
    async for chunk in chunks:
        start += chunk
        if len(start) > LARGEST_BODY:
            break
    else:
        if start and not header(headers, b"content-encoding"):
            start[:] = secrets.body(bytes(start), headers)
            headers = [*without(headers, *_FRAMING), (b"Content-Length", b"%d" % len(start))]

    async def whole() -> AsyncIterator[bytes]:
        yield bytes(start)
        async for chunk in chunks:
            yield chunk

    return secrets.headers(headers), whole()


async def _pass_back(
    server: Peer, client: Peer, secrets: Substitution | None, method: bytes
) -> None:
    while not isinstance(response := await server.receive(), h11.Response):
        if not isinstance(response, h11.InformationalResponse):
            raise ConnectionError
    headers, body, reason = passed_on(response), server.body(), response.reason
    if secrets:
        body, reason = secrets.answer(body, headers), secrets.hide(reason)
        headers = secrets.answer_headers(
            headers if method == b"HEAD" else without(headers, *_FRAMING)
        )
    await client.send(
        h11.Response(status_code=response.status_code, reason=reason, headers=headers)
    )
    await client.send_body(body)


async def _splice(client: ByteStream, server: ByteStream) -> None:
    """Until the server has had its say."""

    async def upload() -> None:
        with suppress(*_BROKEN):
            async for data in client:
                await server.send(data)
            await server.send_eof()

    async with asyncio.TaskGroup() as tasks:
        uploading = tasks.create_task(upload())
        with suppress(*_BROKEN):
            async for data in server:
                await client.send(data)
        uploading.cancel()
