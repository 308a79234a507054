"""Requests go only to a server started here. Other addresses are judged, and never dialled."""

import asyncio
import socket

import pytest

from retinue.core.errors import InvalidInput
from retinue.workspace.addresses import AddressGuard, AddressRefused


def resolver(*answers):
    """Gives each answer in turn, and then the last one for ever."""
    remaining = list(answers)

    async def resolve(host):
        return remaining.pop(0) if len(remaining) > 1 else remaining[0]

    return resolve


@pytest.fixture
async def site():
    """Answers with the Host header, or redirects /to/NAME to that host on its own port."""

    async def answer(reader, writer):
        lines = (await reader.readuntil(b"\r\n\r\n")).decode().split("\r\n")
        path, host = lines[0].split()[1], lines[1].split()[1]
        server.requests.append(path)
        head = "200 OK"
        if path.startswith("/to/"):
            head = f"302 Found\r\nLocation: http://{path[4:]}:{server.port}/inner"
        writer.write(f"HTTP/1.1 {head}\r\nConnection: close\r\n\r\n{host}".encode())
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        server.port, server.requests = server.sockets[0].getsockname()[1], []
        yield server


INTERNAL = """
    127.0.0.1 127.9.9.9 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.7.7 100.64.0.1 224.0.0.1
    255.255.255.255 ::1 :: fe80::1 fd00::1 fec0::1 ff02::1 ::ffff:10.1.2.3 ::10.1.2.3
    64:ff9b::10.1.2.3 64:ff9b:1::1 2002:a01:203::
""".split()  # noqa: SIM905


@pytest.mark.parametrize("address", INTERNAL)
async def test_an_internal_address_is_refused_by_number_by_name_and_among_public_ones(address):
    guard = AddressGuard(resolver=resolver(["11.22.33.44", address]))
    for host in f"[{address}]" if ":" in address else address, "name.test":
        with pytest.raises(AddressRefused, match="private, loopback or link-local"):
            await guard.check(f"http://{host}/")


@pytest.mark.parametrize("address", ["11.22.33.44", "2a00::1", "64:ff9b::b16:212c"])
async def test_a_public_address_passes(address):
    found = await AddressGuard(resolver=resolver([address])).check("https://Bücher.test/a")
    assert (found.host, found.port) == ("xn--bcher-kva.test", 443)
    assert list(map(str, found.addresses)) == [address]


@pytest.mark.parametrize("allowed", ["Git.Test.", "10.1.2.3", "10.0.0.0/8"])
async def test_the_operator_allows_a_name_an_address_or_a_network(allowed):
    guard = AddressGuard([allowed], resolver=resolver(["10.1.2.3"], ["192.168.1.1"]))
    assert (await guard.check("http://git.test:81")).port == 81
    with pytest.raises(AddressRefused):
        await guard.check("http://other.test")


@pytest.mark.parametrize("entry", ["http://git.test", "git.test:80", "*.test", "10.0.0.0/40", ""])
def test_an_allowance_that_could_never_match_is_an_error(entry):
    with pytest.raises(InvalidInput, match="host name, an address or a network"):
        AddressGuard([entry])


@pytest.mark.parametrize("url", ["file:///x", "ssh://a.test/x", "a.test", "http://", "http://a:b"])
async def test_only_http_urls_pass(url):
    with pytest.raises(AddressRefused, match="URL"):
        await AddressGuard(resolver=resolver(["11.22.33.44"])).check(url)


async def test_an_unknown_host_is_named():
    async def nothing(host):
        raise socket.gaierror("no such name")

    with pytest.raises(AddressRefused, match=r"gone\.test was not found"):
        await AddressGuard(resolver=nothing).check("http://gone.test")


async def test_a_refused_request_is_never_sent_even_through_a_proxy(site, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{site.port}")
    monkeypatch.setenv("no_proxy", "")
    async with AddressGuard(resolver=resolver(["127.0.0.1"])).client() as client:
        for host in "127.0.0.1", "name.test":
            with pytest.raises(AddressRefused):
                await client.get(f"http://{host}:{site.port}/")
    assert site.requests == []


async def test_a_redirect_is_checked_too(site):
    guard = AddressGuard(["outer.test"], resolver=resolver(["127.0.0.1"]))
    async with guard.client(follow_redirects=True) as client:
        with pytest.raises(AddressRefused, match=r"inner\.test"):
            await client.get(f"http://outer.test:{site.port}/to/inner.test")
    assert site.requests == ["/to/inner.test"]


async def test_the_connection_goes_to_the_address_that_was_checked(site):
    asked = []

    async def resolve(host):
        asked.append(host)
        return ["127.0.0.1"]

    async with AddressGuard(["127.0.0.1"], resolver=resolve).client() as client:
        response = await client.get(f"http://name.test:{site.port}/")
    assert (response.text, asked) == (f"name.test:{site.port}", ["name.test"])
