"""Keeps URLs that a model or an HTTP client chose away from the operator's own network."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import Any

import httpcore2
import httpx2

from retinue.core.errors import InvalidInput

Address = IPv4Address | IPv6Address
Resolver = Callable[[str], Awaitable[list[str]]]

_NAT64 = IPv6Network("64:ff9b::/96")


class AddressRefused(InvalidInput):
    """A URL that is not HTTP, or whose host is not public. Nothing was sent."""

    code = "address_refused"


@dataclass(frozen=True)
class Destination:
    """A URL that passed. Connect to `addresses`: a second look-up may give another answer."""

    url: str
    host: str
    port: int
    addresses: tuple[Address, ...]


async def _look_up(host: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return [str(address[0]) for *_, address in found]


class AddressGuard:
    """Admits public addresses, and the host names, addresses and networks in `allow`."""

    def __init__(self, allow: Iterable[str] = (), *, resolver: Resolver = _look_up) -> None:
        self._resolver = resolver
        self._names: set[str] = set()
        self._networks: list[IPv4Network | IPv6Network] = []
        for entry in [allow] if isinstance(allow, str) else allow:
            try:
                self._networks.append(ip_network(entry, strict=False))
            except ValueError:
                self._names.add(_allowed_name(entry))

    async def check(self, url: str) -> Destination:
        """For a program that makes its own connection, such as git. It must follow no redirect."""
        try:
            parsed = httpx2.URL(url)
        except httpx2.InvalidURL as error:
            raise AddressRefused(f"That is not a URL: {error}.") from None
        if parsed.scheme not in ("http", "https") or not parsed.host:
            raise AddressRefused("The URL must begin with http:// or https://, and name a host.")
        host = parsed.raw_host.decode()
        port = parsed.port or (443 if parsed.scheme == "https" else 80)
        return Destination(str(parsed), host, port, await self.addresses(host))

    def client(self, **options: Any) -> httpx2.AsyncClient:
        """A client that checks each connection as it opens it, and so each redirect too.

        It uses no proxy from the environment, since a proxy would look the host up by itself.
        """
        return httpx2.AsyncClient(transport=_Transport(self), **options)

    def names(self, host: str) -> bool:
        """Whether the operator has allowed this very name or address."""
        with suppress(ValueError):
            return ip_network(host) in self._networks
        return host.lower().rstrip(".") in self._names

    def also_allowing(self, hosts: Iterable[str]) -> "AddressGuard":
        return AddressGuard(
            [*self._names, *map(str, self._networks), *hosts], resolver=self._resolver
        )

    async def addresses(self, host: str) -> tuple[Address, ...]:
        """All of the host's addresses, unless even one of them is refused."""
        addresses = await self._resolve(host)
        if self.names(host) or all(map(self._admits, addresses)):
            return addresses
        raise AddressRefused(
            f"{host} is a private, loopback or link-local address. Only the operator can allow it."
        )

    async def _resolve(self, host: str) -> tuple[Address, ...]:
        try:
            return (ip_address(host),)
        except ValueError:
            pass
        try:
            return tuple(dict.fromkeys(map(ip_address, await self._resolver(host))))
        except (OSError, UnicodeError) as error:
            raise AddressRefused(f"The host {host} was not found: {error}.") from None

    def _admits(self, address: Address) -> bool:
        address = _carried(address)
        return _is_public(address) or any(address in network for network in self._networks)


def _allowed_name(entry: str) -> str:
    if not entry or any(mark in entry for mark in "/:*@ "):
        raise InvalidInput(
            f"{entry!r} cannot be allowed. Give a host name, an address or a network, such as "
            "git.internal, 10.0.0.7 or 10.0.0.0/8."
        )
    return httpx2.URL(scheme="http", host=entry).raw_host.decode().rstrip(".")


def _carried(address: Address) -> Address:
    """The IPv4 address that an IPv6 one leads to, if it leads to one."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


def _is_public(address: Address) -> bool:
    site_local = isinstance(address, IPv6Address) and address.is_site_local
    return address.is_global and not (address.is_multicast or address.is_reserved or site_local)


class _Dialer(httpcore2.AsyncNetworkBackend):
    def __init__(self, guard: AddressGuard) -> None:
        self._guard = guard
        self._network = httpcore2.AnyIOBackend()

    async def connect_tcp(
        self, host: str, port: int, *args: Any, **options: Any
    ) -> httpcore2.AsyncNetworkStream:
        *others, last = await self._guard.addresses(host)
        for address in others:
            try:
                return await self._network.connect_tcp(str(address), port, *args, **options)
            except (httpcore2.ConnectError, httpcore2.ConnectTimeout):
                continue
        return await self._network.connect_tcp(str(last), port, *args, **options)


class _Transport(httpx2.AsyncHTTPTransport):
    """The usual transport, whose constructor has no way to pass a network backend to its pool."""

    def __init__(self, guard: AddressGuard) -> None:
        self._pool = httpcore2.AsyncConnectionPool(
            httpx2.create_ssl_context(),
            max_connections=100,
            keepalive_expiry=5,
            network_backend=_Dialer(guard),
        )
