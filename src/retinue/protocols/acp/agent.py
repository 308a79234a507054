"""The protocol's methods, and its errors."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, cast

import acp
from acp import schema as s
from acp.core import DEFAULT_STDIO_BUFFER_LIMIT_BYTES

from retinue.core.errors import InvalidInput, NotFound, RetinueError, StorageError
from retinue.definitions.environments import Local
from retinue.protocols.acp.conversation import INTERNAL_ERROR, Conversation
from retinue.protocols.acp.editor_tools import EditorTools
from retinue.server.agent_sessions import REQUEST_ID, AgentSessions
from retinue.server.context import Call, Server
from retinue.service.session import SessionService

NOT_FOUND, INVALID_PARAMS = -32002, -32602

Servers = Sequence[Any] | None


async def serve_stdio(call: Call, agent_id: str, *, local: bool) -> None:
    """Until the editor closes our input. With `local`, new sessions work in its folder."""
    reader, writer = await acp.stdio_streams(DEFAULT_STDIO_BUFFER_LIMIT_BYTES)
    # Those hold copies, so no tool, or program that it starts, can now reach the editor's pipes.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    with Path(os.devnull).open() as nothing:
        os.dup2(nothing.fileno(), sys.stdin.fileno())
    agent = TeamAgent(call, agent_id, local)
    try:
        await acp.run_agent(cast(acp.Agent, agent), writer, reader)
    finally:
        await agent.aclose()


class TeamAgent:
    """It has only the methods that it declares in `initialize`."""

    def __init__(self, call: Call, agent_id: str, local: bool) -> None:
        self._call, self._agent_id, self._local = call, agent_id, local
        self._open: dict[str, Conversation] = {}

    def on_connect(self, editor: acp.Client) -> None:
        self._editor = editor

    async def initialize(self, **_: Any) -> s.InitializeResponse:
        able = s.AgentCapabilities(
            load_session=True,
            prompt_capabilities=s.PromptCapabilities(image=True, embedded_context=True),
            mcp_capabilities=s.McpCapabilities(http=True, sse=True),
            session_capabilities=s.SessionCapabilities(resume=s.SessionResumeCapabilities()),
        )
        info = s.Implementation(name="retinue", title=self._agent_id, version=version("retinue"))
        return s.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION, agent_capabilities=able, agent_info=info
        )

    async def new_session(self, cwd: str, mcp_servers: Servers, **_: Any) -> s.NewSessionResponse:
        with _refusals():
            session = await self._sessions_in(cwd).begin()
            await self._take_up(session, cwd, mcp_servers, replay=False)
        return s.NewSessionResponse(session_id=session.id)

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: Servers, **_: Any
    ) -> s.LoadSessionResponse:
        with _refusals():
            session = await self._sessions_in(cwd).get(session_id)
            await self._take_up(session, cwd, mcp_servers, replay=True)
        return s.LoadSessionResponse()

    async def resume_session(
        self, cwd: str, session_id: str, mcp_servers: Servers, **_: Any
    ) -> s.ResumeSessionResponse:
        with _refusals():
            session = await self._sessions_in(cwd).get(session_id)
            await self._take_up(session, cwd, mcp_servers, replay=False)
        return s.ResumeSessionResponse()

    async def prompt(self, session_id: str, prompt: list[object], **meta: Any) -> s.PromptResponse:
        with _refusals():
            if (conversation := self._open.get(session_id)) is None:
                raise NotFound(f"The session {session_id!r:.80} is not open. Load it first.")
            reason = await conversation.prompt(prompt, meta.get(REQUEST_ID))
        return s.PromptResponse(stop_reason=reason)

    async def cancel(self, session_id: str, **_: Any) -> None:
        if conversation := self._open.get(session_id):
            await conversation.cancel()

    async def aclose(self) -> None:
        for conversation in self._open.values():
            await conversation.tools.aclose()

    def _sessions_in(self, cwd: str) -> AgentSessions:
        if not Path(cwd).is_absolute():
            raise InvalidInput(f"cwd must be an absolute path, not {cwd!r:.200}.")
        call, server = self._call, self._call.server
        if self._local:
            options = {**server.declared.session_options, "environment": Local(cwd)}
            declared = replace(server.declared, session_options=options)
            call = replace(call, server=Server(server.host, server.settings, declared))
        return AgentSessions(call, self._agent_id)

    async def _take_up(
        self, session: SessionService, cwd: str, servers: Servers, *, replay: bool
    ) -> None:
        if earlier := self._open.pop(session.id, None):
            await earlier.tools.aclose()
        tools = EditorTools(servers or (), cwd, self._call.server.limits)
        self._open[session.id] = opened = Conversation(self._editor, self._call, session, tools)
        await opened.catch_up(replay=replay)


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except RetinueError as error:
        code = NOT_FOUND if isinstance(error, NotFound) else INVALID_PARAMS
        code = INTERNAL_ERROR if isinstance(error, StorageError) else code
        raise acp.RequestError(code, str(error), {"code": error.code}) from None
