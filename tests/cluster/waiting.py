import asyncio
import inspect


async def until(condition, timeout=60):
    """The first true value of a function, sync or async, that nothing can be awaited for."""
    async with asyncio.timeout(timeout):
        while True:
            value = condition()
            if value := (await value if inspect.isawaitable(value) else value):
                return value
            await asyncio.sleep(0.02)


class Gate:
    """An async tool that waits until it is opened, and counts its calls."""

    def __init__(self):
        self.calls = 0
        self.cancelled = asyncio.Event()
        self.opened = asyncio.Event()

        async def work() -> str:
            """Do the work."""
            self.calls += 1
            try:
                await self.opened.wait()
            except asyncio.CancelledError:
                self.cancelled.set()
                raise
            return "worked"

        self.tool = work

    async def reached(self, calls=1):
        await until(lambda: self.calls >= calls)
