"""One connection to an MCP server."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import Tool

from retinue.catalog.redaction import redact
from retinue.core.content import storable
from retinue.core.errors import LimitExceeded, RetinueError
from retinue.core.limits import Limits
from retinue.definitions.mcp import MCPServer
from retinue.threads import to_thread
from retinue.tools.mcp import failures
from retinue.tools.mcp.secrets import secrets_of
from retinue.tools.user_code import describe
from retinue.workspace.addresses import AddressGuard
from retinue.workspace.processes import stderr_tail

_NOT_STREAMABLE = 404, 405  # How a server of the older HTTP+SSE transport answers a POST


class Unreachable(Exception):
    """The server could not be connected to, or gave no list of tools. No tool was called."""


class MCPConnection:
    """The SDK's cancel scopes must be left by the task that entered them, and runs come and go.
    So one task of its own holds the connection from open to close, and others only send on it."""

    def __init__(
        self, server: MCPServer, secret: str | None, guard: AddressGuard | None, limits: Limits
    ) -> None:
        self.secret = secret
        self._server, self._guard, self._limits = server, guard, limits
        self._secrets = [secret, *secrets_of(server)]
        self._client: Client | None = None
        self._status: int | None = None
        self._failure = "The connection was closed."
        self._hint = ""
        self._settled = asyncio.Event()
        self._scope = anyio.CancelScope()
        self._owner = asyncio.create_task(self._own(), name=f"retinue-mcp-{server.name}")

    async def client(self) -> Client:
        await self._settled.wait()
        if self._client is None:
            raise Unreachable(self.redact(f"{self._failure} {self._hint}".strip()))
        return self._client

    async def list_tools(self) -> list[Tool]:
        """Raises `TimeoutError` if the server is silent, which a busy one may be."""
        async with asyncio.timeout(self._limits.mcp_answer):
            client = await self.client()
            try:
                return await self._every_page(client)
            except Exception as error:
                raise Unreachable(self.redact(f"{explain(error)} {self._hint}".strip())) from None

    @property
    def instructions(self) -> str:
        """What the server says of how to use its tools."""
        text = storable(self.redact((self._client and self._client.instructions) or ""))
        return (
            text.encode()[: self._limits.added_instructions_bytes].decode(errors="ignore").strip()
        )

    async def aclose(self) -> None:
        # The SDK shields the ending of a process from this, but not from `Task.cancel`.
        self._scope.cancel()
        await asyncio.shield(self._owner)

    def redact(self, text: str) -> str:
        return redact(text, self._secrets)

    async def _every_page(self, client: Client) -> list[Tool]:
        tools: list[Tool] = []
        cursor, most = None, self._limits.mcp_tools
        if client.server_capabilities.tools is None:
            return tools
        for _ in range(most):
            page = await client.list_tools(cursor=cursor)
            tools += page.tools
            if len(tools) > most:
                break
            if not (cursor := page.next_cursor):
                return tools
        raise LimitExceeded(f"The list of tools is longer than {most} (Limits.mcp_tools).")

    async def _own(self) -> None:
        try:
            with self._scope:
                url = self._server.url
                await (self._hold_http(url) if url else self._hold(self._stdio()))
        except Exception as error:
            self._failure = explain(error)
        finally:
            self._client = None
            self._settled.set()

    async def _hold_http(self, url: str) -> None:
        try:
            await self._hold(self._streamable(url))
        except Exception:
            if not self._settled.is_set() and self._status in _NOT_STREAMABLE:
                with suppress(Exception):  # If this fails too, the first error says more.
                    await self._hold(self._sse(url), mode="legacy")
            raise

    async def _hold(self, transport: AbstractAsyncContextManager[Any], mode: str = "auto") -> None:
        # A result is checked where it can be kept: the SDK's check would throw it away.
        client = Client(transport, mode=mode, cache=None, validate_tool_results=False)
        async with client as self._client:
            self._settled.set()
            await anyio.sleep_forever()

    @asynccontextmanager
    async def _stdio(self) -> AsyncIterator[Any]:
        server = self._server
        program, *arguments = map(str, (*(server.command or ()), *server.args))
        env = dict(server.env)
        if server.credential_env and self.secret:
            env[server.credential_env] = self.secret
        cwd = None if server.cwd is None else os.fspath(server.cwd)
        parameters = StdioServerParameters(command=program, args=arguments, env=env, cwd=cwd)
        with tempfile.TemporaryFile("a+", errors="replace") as stderr:
            try:
                async with stdio_client(parameters, stderr) as streams:
                    yield streams
            finally:
                self._hint = stderr_tail(stderr, self.redact)

    @asynccontextmanager
    async def _streamable(self, url: str) -> AsyncIterator[Any]:
        http = await self._http_client()
        transport = streamable_http_client(
            url,
            http_client=http,
            max_sse_event_size=self._limits.mcp_event_bytes,
            keep_open_on_network_error=True,
        )
        async with http, transport as streams:
            yield streams

    @asynccontextmanager
    async def _sse(self, url: str) -> AsyncIterator[Any]:
        http = await self._http_client(answers_apart=True)
        async with sse_client(
            url,
            httpx_client_factory=lambda headers=None, timeout=None, auth=None: http,
            max_sse_event_size=self._limits.mcp_event_bytes,
        ) as streams:
            yield streams

    async def _http_client(self, *, answers_apart: bool = False) -> httpx2.AsyncClient:
        """With `answers_apart`, a POST that succeeds says nothing: its answer is on a stream."""

        async def note(response: httpx2.Response) -> None:
            if response.request.method == "POST":
                self._status, self._hint = response.status_code, failures.hint_from(response)
                if not (answers_apart and response.is_success):
                    failures.note(response)
                if answers_apart and response.is_error:
                    self._scope.cancel()  # The SDK would send no more, and leave callers waiting.

        bearer = {"Authorization": f"Bearer {self.secret}"} if self.secret else {}
        return await to_thread(  # It reads the system's certificates.
            self._guard.client if self._guard else httpx2.AsyncClient,
            headers={**self._server.headers, **bearer},
            timeout=httpx2.Timeout(self._limits.mcp_answer, read=None),
            event_hooks={"response": [note]},
        )


def explain(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) if isinstance(error, RetinueError) else f"{describe(error).rstrip('.')}."
