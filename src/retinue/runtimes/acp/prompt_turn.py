"""One step: start the harness, give it its session back, prompt it, and end it."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from hashlib import sha256
from typing import Any, Literal, cast

from acp import PROTOCOL_VERSION, Client, RequestError
from acp import schema as s
from acp.client.connection import ClientSideConnection
from msgspec.structs import replace
from pydantic import ValidationError

from retinue.core.content import Message, Text, storable
from retinue.core.step import Fault, Host, Reply, Workplace
from retinue.runtimes.acp.observer import Observer
from retinue.runtimes.acp.process import GRACE, Exited, HarnessProcess, start
from retinue.runtimes.acp.program import Program
from retinue.runtimes.acp.prompts import Block, prompt_for
from retinue.runtimes.acp.snapshot import HarnessState, last_snapshot
from retinue.runtimes.acp.tool_server import serve_tools
from retinue.runtimes.acp.usage import Meter

log = logging.getLogger(__name__)

_STOPS: dict[str, Literal["done", "length", "refusal"]] = {
    "end_turn": "done",
    "max_tokens": "length",
    "max_turn_requests": "length",
    "refusal": "refusal",
}


async def take_step(
    program: Program, place: Workplace, messages: Sequence[Message], host: Host
) -> Reply | Fault:
    observer, meter = Observer(host, program.redact), Meter()
    try:
        async with AsyncExitStack() as stack:
            servers = await stack.enter_async_context(serve_tools(host, observer.call_ours))
            bridge = [word for server in servers for word in (server.command, *server.args)]
            process = await stack.enter_async_context(start(program, place, bridge))
            # It has only the client's methods that every harness may use.
            agent = ClientSideConnection(
                cast(Client, observer), process.stdin, process.stdout, observers=[meter.see]
            )
            stack.push_async_callback(_close, agent)
            session = _Session(program.name, agent, process, program.folder_in(place), servers)
            return await session.answer(messages, host, observer, meter)
    except Exited as error:
        why = str(error)
    except RequestError as error:
        why = program.redact(f"It reported: {error} {error.data or ''}".strip())[:2000]
    except ValidationError as error:
        why = f"Its {error.title} does not follow the Agent Client Protocol."
    return Fault("harness_failed", storable(f"The harness {program.name} failed. {why}"))


async def _close(agent: ClientSideConnection) -> None:
    with suppress(ConnectionError):
        await agent.close()


class _Session:
    def __init__(
        self,
        name: str,
        agent: ClientSideConnection,
        process: HarnessProcess,
        folder: str,
        servers: list[Any],
    ) -> None:
        self._name, self._agent, self._process = name, agent, process
        self._where: dict[str, Any] = {"cwd": folder, "mcp_servers": servers}

    async def answer(
        self, messages: Sequence[Message], host: Host, observer: Observer, meter: Meter
    ) -> Reply | Fault:
        alive = self._process.while_alive
        greeting = await alive(self._agent.initialize(PROTOCOL_VERSION))
        if greeting.protocol_version != PROTOCOL_VERSION:
            raise Exited(f"It speaks version {greeting.protocol_version}, not {PROTOCOL_VERSION}.")
        able = greeting.agent_capabilities or s.AgentCapabilities()
        loaded = await alive(self._load(last_snapshot(messages), able))
        snapshot = loaded or HarnessState(
            (await alive(self._agent.new_session(**self._where))).session_id
        )

        digest = sha256(host.instructions.encode()).hexdigest()[:16]
        instructions = "" if digest == snapshot.instructions else host.instructions
        takes = able.prompt_capabilities or s.PromptCapabilities()
        noted = [*messages, Message("user", (Text(f"\n\n{host.note}"),))] if host.note else messages
        prompt = prompt_for(noted, instructions, takes, recap=loaded is None)
        snapshot = replace(snapshot, instructions=digest)
        observer.listen(await host.open(), snapshot.encode())
        response = await self._prompt(snapshot.session_id, prompt, observer)

        if response.stop_reason not in _STOPS:
            return Fault("harness_failed", f"The harness {self._name} cancelled its own work.")
        usage = meter.usage(snapshot.cost, observer.cost)
        snapshot = replace(snapshot, cost=snapshot.cost if observer.cost is None else observer.cost)
        stop = _STOPS[response.stop_reason]
        return Reply(tuple(observer.take_draft()), usage, self._name, stop, snapshot.encode())

    async def _load(
        self, snapshot: HarnessState | None, able: s.AgentCapabilities
    ) -> HarnessState | None:
        """None if the harness does not have the session. Resuming is loading with no replay."""
        resumes = able.session_capabilities and able.session_capabilities.resume
        if snapshot is None or not (resumes or able.load_session):
            return None
        load = self._agent.resume_session if resumes else self._agent.load_session
        try:
            await load(session_id=snapshot.session_id, **self._where)
        except RequestError as error:
            log.warning("%s lost its session (error %s), and gets a recap", self._name, error.code)
            return None
        return snapshot

    async def _prompt(
        self, session_id: str, prompt: list[Block], observer: Observer
    ) -> s.PromptResponse:
        """If interrupted, give the harness a moment to stop its tools and save its session."""
        asked = self._agent.prompt(session_id=session_id, prompt=prompt)
        answer = asyncio.create_task(self._process.while_alive(asked))
        try:
            return await asyncio.shield(answer)
        except asyncio.CancelledError:
            with suppress(Exception):
                async with asyncio.timeout(GRACE):
                    await self._agent.cancel(session_id=session_id)
                    observer.withdraw()
                    await answer
            raise
        finally:
            answer.cancel()
