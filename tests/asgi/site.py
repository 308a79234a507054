"""An app with users of its own, served by uvicorn on the test's event loop."""

import socket
from contextlib import AsyncExitStack, asynccontextmanager

import httpx2
import uvicorn

from retinue import Expert, ExternalTool, ToolContext, tool
from retinue.testing import ScriptedModel, call
from tests.support.plain_http import PLAIN

SECRET = "the-safe-opens-with-1234"


@tool(approval=True)
def book(context: ToolContext, note: str) -> str:
    """Book a hotel."""
    return f"Booked for {context.metadata['user']}."


def _reply(request):
    if request.results:
        return request.results[0].text
    return call("book", note=request.prompt) if request.prompt.startswith("Book") else "Hello."


ask = ExternalTool("ask", "Ask the user.", {"type": "object"})
clerk = Expert("clerk", model=ScriptedModel(_reply), tools=[book, ask])
porter = Expert("porter", model=ScriptedModel(lambda request: "Hello."))


@asynccontextmanager
async def serving(api, prefix=""):
    """Gives a function from headers to a client that sends them."""
    server = uvicorn.Server(uvicorn.Config(api, lifespan="off", ws="none", log_config=None))
    server.config.load()
    server.lifespan = server.config.lifespan_class(server.config)
    listener = socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}{prefix}"
    await server.startup([listener])  # `serve` would take over the process's signals.
    async with AsyncExitStack() as stack:
        stack.push_async_callback(server.shutdown, [listener])

        def client(**headers):
            made = httpx2.AsyncClient(base_url=url, headers=headers, **PLAIN)
            stack.push_async_callback(made.aclose)
            return made

        yield client


async def awaiting(app, **options):
    """A session with an ended turn and one that awaits approval, the latter, and its ticket."""
    session = await app.create_session(clerk, **options)
    await (await session.prompt(SECRET)).result()
    turn = await session.prompt(f"Book {SECRET}")
    await turn.settled()
    [ticket] = await session.list_tickets()
    return session, turn, ticket
