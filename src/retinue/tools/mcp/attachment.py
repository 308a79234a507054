"""An MCP server as one session has it: its state, and a connection that is kept working."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Literal

from mcp.types import Tool

from retinue.core.content import storable
from retinue.core.facts import AttachmentMoved
from retinue.core.limits import Limits
from retinue.definitions.mcp import MCPServer
from retinue.tools.bound import RunContext
from retinue.tools.mcp.connection import MCPConnection, Unreachable, explain
from retinue.workspace.addresses import AddressGuard

log = logging.getLogger(__name__)

# A server that took t seconds to fail is not waited for again until this many times t have passed.
REST_PER_FAILURE = 5

AttachmentState = Literal["requested", "connecting", "active", "draining", "removed", "failed"]


@dataclass(frozen=True)
class Means:
    """What an app gives all its attachments. `secret` reveals a credential, by its id."""

    limits: Limits
    guard: AddressGuard
    secret: Callable[[RunContext, str], Awaitable[str]]


class Attachment:
    """Every step and every call begins with a fresh list of tools. That finds a changed list with
    any version of the protocol, and a dead connection before a call is entrusted to it."""

    def __init__(
        self, server: MCPServer, means: Means, context: RunContext, leave: Callable[[], object]
    ) -> None:
        self.tools: list[Tool] = []
        self.instructions = ""
        self.context = context
        self._server, self._means, self._limits = server, means, means.limits
        self._leave = leave
        self._connection: MCPConnection | None = None
        self._failure = ""
        self._calls = 0
        self._rests_until = 0.0
        self._asked = asyncio.Event()
        self._answer = asyncio.Event()
        self._keeper = asyncio.create_task(self._keep(), name=f"retinue-mcp-{server.name}")
        self.removed = asyncio.create_task(self._remove())

    async def refresh(self, context: RunContext) -> None:
        """Bring `tools` up to date. There are none while the server is down."""
        if time.monotonic() >= self._rests_until:
            await self._ask(context)

    @asynccontextmanager
    async def connection(self, context: RunContext) -> AsyncIterator[MCPConnection]:
        """A connection that has just been seen to work."""
        await self._ask(context)
        if self._connection is None:
            raise Unreachable(self._failure)
        self._calls += 1
        try:
            yield self._connection
        finally:
            self._calls -= 1

    def close(self) -> None:
        self._leave()
        self._keeper.cancel()

    async def _ask(self, context: RunContext) -> None:
        """Those who ask at the same time share one answer."""
        if not self._keeper.done():
            self.context = context
            self._asked.set()
            await self._answer.wait()

    async def _keep(self) -> None:
        await self._enter("requested")
        while await self._wanted():
            await self._update()
            self._asked.clear()
            self._answer.set()
            self._answer = asyncio.Event()
        self._leave()

    async def _wanted(self) -> bool:
        """Wait to be asked, but not once the session has been seen idle twice running."""
        idle = 0
        while idle < 2 and not self._asked.is_set():
            with suppress(TimeoutError):
                async with asyncio.timeout(self._limits.mcp_idle / 2):
                    await self._asked.wait()
            idle = 0 if self.context.driven() else idle + 1
        return self._asked.is_set()

    async def _update(self) -> None:
        began = time.monotonic()
        try:
            secret = await self._secret()
            if not await self._still_works(secret):
                await self._reopen(secret)
            self._rests_until = 0
        except TimeoutError:
            waited = self._limits.mcp_answer
            await self._fail(f"It gave no answer in {waited:g} s (Limits.mcp_answer).", began)
        except Unreachable as error:
            await self._fail(storable(str(error)), began)
        except Exception as error:  # The credential could not be had.
            await self._fail(explain(error), began)

    async def _secret(self) -> str | None:
        """Read each time, so that a rotated credential is used, and a revoked one is not."""
        if self._server.credential is None:
            return None
        return await self._means.secret(self.context, self._server.credential)

    async def _still_works(self, secret: str | None) -> bool:
        if self._connection is None:
            return False
        try:
            self.tools = await self._connection.list_tools()
        except TimeoutError:
            return self._calls > 0  # Many servers do one thing at a time.
        except Unreachable:
            return False
        return self._connection.secret == secret or self._calls > 0

    async def _reopen(self, secret: str | None) -> None:
        await self._disconnect()
        await self._enter("connecting")
        guard = self._means.guard if self._server.guarded else None
        self._connection = MCPConnection(self._server, secret, guard, self._limits)
        self.tools = await self._connection.list_tools()
        self.instructions = self._connection.instructions
        await self._enter("active")

    async def _fail(self, why: str, began: float) -> None:
        log.warning("The MCP server %r is down: %r", self._server.name, why)
        self._failure = why
        self._rests_until = time.monotonic() + REST_PER_FAILURE * (time.monotonic() - began)
        self.tools = []
        await self._disconnect()
        await self._enter("failed", why)

    async def _remove(self) -> None:
        await asyncio.wait([self._keeper])
        self.tools, self._failure = [], "It was detached."
        if self._connection is not None:
            await self._enter("draining")
            await self._disconnect()
        self._answer.set()
        await self._enter("removed")

    async def _disconnect(self) -> None:
        if self._connection is not None:
            await self._connection.aclose()
            self._connection = None

    async def _enter(self, state: AttachmentState, error: str | None = None) -> None:
        await self.context.record(AttachmentMoved(self._server.name, state, error))
