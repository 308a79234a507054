import asyncio
import threading

from retinue.cli.ui.exits import execute


def test_tools_that_block_on_threads_leave_one_for_looking_up_a_host():
    release = threading.Event()

    async def command():
        blocked = [asyncio.create_task(asyncio.to_thread(release.wait)) for _ in range(40)]
        await asyncio.sleep(0)
        try:
            async with asyncio.timeout(20):
                assert await asyncio.get_running_loop().getaddrinfo("localhost", 80)
        finally:
            release.set()
        await asyncio.gather(*blocked)

    execute(command())
