import asyncio
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from retinue import App, Expert, MCPServer
from retinue.testing import ScriptedModel, call

SERVER = [sys.executable, str(Path(__file__).with_name("server.py"))]


class Stdio:
    """The test server as a command. Retinue starts it, and starts it again."""

    def __init__(self, env):
        self.env = env

    def server(self, **options):
        return MCPServer("t", command=[*SERVER, "stdio"], env=self.env, **options)

    def restart(self, pid):
        process = psutil.Process(int(pid))
        assert process.ppid() == os.getpid()
        process.kill()

    def stop(self):
        pass


class Http:
    """The test server on a port that it keeps across restarts."""

    def __init__(self, env):
        self.env = env
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}/mcp"
        self.start()

    def server(self, **options):
        return MCPServer("t", url=self.url, **options)

    def start(self):
        fd = self.listener.fileno()
        self.process = subprocess.Popen([*SERVER, "http", str(fd)], env=self.env, pass_fds=[fd])

    def restart(self, pid):
        assert int(pid) == self.process.pid
        self.process.kill()
        self.process.wait()
        self.start()

    def stop(self):
        self.process.kill()
        self.process.wait()
        self.listener.close()


@pytest.fixture
def serve(tmp_path):
    started = []

    def serve(transport, **env):
        env["CALLS"] = str(tmp_path / "calls")
        started.append({"stdio": Stdio, "http": Http}[transport](env))
        return started[-1]

    yield serve
    for each in started:
        each.stop()


class Gateway:
    """An HTTP server in this process. A call to its tool, `act`, says which answer it gets."""

    def __init__(self):
        self.answers, self.calls, self.headers = {}, [], []
        self.tool = {"name": "act", "inputSchema": {"type": "object"}}
        self.instructions = self.refusal = None

    def server(self, **options):
        return MCPServer("t", url=self.url, **options)

    def act(self, *answers):
        """A call that gets these in turn: a JSON-RPC reply, or a status, a type and a body."""
        self.answers[key := str(len(self.answers))] = list(answers)
        return call("mcp__t__act", key=key)

    def answer(self, message):
        match message["method"]:
            case "initialize":
                result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
                result["serverInfo"] = {"name": "t", "version": "1"}
                return {"result": result | {"instructions": self.instructions}}
            case "tools/list":
                return {"result": {"tools": [self.tool]}}
            case "tools/call":
                self.calls.append(key := message["params"]["arguments"]["key"])
                return self.answers[key].pop(0)
        return {"error": {"code": -32601, "message": "No."}} if "id" in message else (202, "", "")

    async def handle(self, reader, writer):
        lines = (await reader.readuntil(b"\r\n\r\n")).decode().splitlines()[1:-1]
        headers = {k.lower(): v for k, _, v in (line.partition(": ") for line in lines)}
        self.headers.append(headers)
        message = json.loads(await reader.readexactly(int(headers["content-length"])))
        answer = self.refusal or self.answer(message)
        if isinstance(answer, dict):
            reply = {"jsonrpc": "2.0", "id": message["id"], **answer}
            answer = 200, "application/json", json.dumps(reply)
        if answer:
            status, kind, body, *more = answer
            head = [f"HTTP/1.1 {status} X", f"Content-Type: {kind}", "Connection: close", *more]
            writer.write("\r\n".join([*head, "", body]).encode())
        writer.close()


@pytest.fixture
async def gateway():
    gateway = Gateway()
    async with await asyncio.start_server(gateway.handle, "127.0.0.1", 0) as gateway.listener:
        gateway.url = f"http://127.0.0.1:{gateway.listener.sockets[0].getsockname()[1]}/mcp"
        yield gateway


class Caller:
    """A session whose model makes the calls that it is handed."""

    def __init__(self):
        self.calls, self.results, self.tools = [], [], []

    def reply(self, request):
        self.tools = [name.removeprefix("mcp__t__") for name in request.tools]
        self.results, self.instructions = request.results, request.instructions
        calls, self.calls = self.calls, []
        return calls or "Done."

    async def start(self, *calls):
        self.calls = list(calls)
        return await self.session.prompt("Go.")

    async def make(self, *calls):
        assert await (await self.start(*calls)).result() == "Done."
        return self.results

    async def changes(self):
        return [e for e in await self.session.list_events() if e.type == "mcp.attachment_moved"]

    async def states(self):
        return [change.state for change in await self.changes()]


@pytest.fixture
def attach():
    async def attach(app, *tools):
        caller = Caller()
        caller.expert = Expert("caller", model=ScriptedModel(caller.reply), tools=tools)
        caller.session = await app.create_session(caller.expert)
        return caller

    return attach


@pytest.fixture
async def app(database):
    async with App(database) as app:
        yield app
