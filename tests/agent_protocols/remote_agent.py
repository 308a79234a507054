"""An agent on the official SDK's server. What it does depends on what it is told."""

import asyncio
import socket
from contextlib import asynccontextmanager

import uvicorn
from a2a import types as a2a
from a2a.helpers import new_task_from_user_message, new_text_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from starlette.applications import Starlette


class Agent(AgentExecutor):
    """A task that is told to wait is `working` until `go` is set."""

    def __init__(self):
        self.messages, self.headers = [], []
        self.working, self.go, self.cancelled = asyncio.Event(), asyncio.Event(), asyncio.Event()

    async def execute(self, context, event_queue):
        self.messages.append(context.message)
        self.headers.append(context.call_context.state["headers"])
        said = context.message.parts[-1].text
        if said == "Chat":
            return await event_queue.enqueue_event(new_text_message("Hello."))
        if said == "Dawdle":  # before there is a task
            self.working.set()
            await self.go.wait()
        if not context.current_task:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        await task.start_work()
        if said == "Ask":
            return await task.requires_input(task.new_agent_message([a2a.Part(text="Where?")]))
        if said == "Fail":
            return await task.failed(task.new_agent_message([a2a.Part(text="Bad key-12345.")]))
        await task.add_artifact([a2a.Part(text="You said ")], "answer")
        if said == "Wait":
            self.working.set()
            await self.go.wait()
        await task.add_artifact([a2a.Part(text=said)], "answer", append=True)
        if files := [part for part in context.message.parts if part.raw]:
            await task.add_artifact(files)
        return await task.complete()

    async def cancel(self, context, event_queue):
        self.cancelled.set()
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


@asynccontextmanager
async def serving(binding="JSONRPC", version="1.0", streaming=True, named_host="127.0.0.1"):
    agent = Agent()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        agent.url, url = f"http://127.0.0.1:{port}", f"http://{named_host}:{port}"
        card = a2a.AgentCard(
            name="Echo",
            description="Repeats what it is told.",
            version="1",
            supported_interfaces=[
                {"url": url, "protocol_binding": binding, "protocol_version": version}
            ],
            capabilities={"streaming": streaming},
            default_input_modes=["text/plain"],
            default_output_modes=["text/plain"],
            skills=[{"id": "echo", "name": "Echo", "description": "Repeats.", "tags": ["test"]}],
        )
        handler = DefaultRequestHandler(agent, InMemoryTaskStore(), card)
        routes = create_agent_card_routes(card)
        routes += create_jsonrpc_routes(handler, "/", enable_v0_3_compat=True)
        routes += create_rest_routes(handler)
        config = uvicorn.Config(Starlette(routes=routes), lifespan="off", log_config=None)
        config.load()
        http = uvicorn.Server(config)
        http.lifespan = config.lifespan_class(config)
        await http.startup([listener])
        try:
            yield agent
        finally:
            agent.go.set()
            await http.shutdown()
