"""An expert for real workers, whose one tool leaves marks in a folder and waits for one."""

import asyncio
import os
from pathlib import Path

from retinue import Expert
from retinue.testing import ScriptedModel, call


async def build(site: str) -> str:
    """Build at a site, once it has a permit."""
    with Path(site, "begun").open("a") as begun:
        print(os.getpid(), file=begun)
    while not Path(site, "permit").exists():
        await asyncio.sleep(0.02)
    Path(site, "built").touch()
    return "built"


def _reply(asked):
    return asked.results[0].outcome if asked.results else call("build", site=asked.prompt)


MASON = Expert("mason", model=ScriptedModel(_reply), tools=[build])
