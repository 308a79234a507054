import asyncio

import psutil


async def ask(session, prompt):
    return await (await session.prompt(prompt)).result()


async def event(session, type, where=lambda event: True):
    async for event in session.subscribe_events():
        if event.type == type and where(event):
            return event
    raise AssertionError(f"The session had no {type} event.")


async def working(session):
    """The harness's process and its child, once it has begun `!work`."""
    replied = await event(session, "model.replied", lambda e: "pids" in str(e.calls))
    return [psutil.Process(pid) for pid in replied.calls[0].arguments["pids"]]


async def gone(*processes):
    def alive(process):
        try:
            return process.is_running() and process.status() != "zombie"
        except psutil.NoSuchProcess:
            return False

    while any(map(alive, processes)):
        await asyncio.sleep(0.01)


async def outcomes(session):
    events = await session.list_events()
    return [event.result.outcome for event in events if event.type == "call.finished"]
