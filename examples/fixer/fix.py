"""A coding agent. It fixes the failing test in shop/, tries the running app, and leaves fix.patch.

It works on a copy, in a sandbox with no network. The program believes the tests, not the model.
"""

import asyncio
import os
import sys
from pathlib import Path

from retinue import App, Expert, Sandbox, workspace_tools

SHOP = Path(__file__).with_name("shop")

fixer = Expert(
    "fixer",
    instructions="""The web app in shop/ has a failing test: run `python3 -m unittest` there.
Fix the app, and not the test. Then start it in the background, and check it with curl.
Write `git diff` to /workspace/outputs/fix.patch, and say in two lines what was wrong.""",
    tools=workspace_tools(persistent=True, without=["web_fetch"]),
)


async def main() -> int:
    async with App("retinue.db", model=os.environ["RETINUE_MODEL"]) as app:
        session = await app.create_session(fixer, environment=Sandbox(memory="1G", processes=128))
        workspace = session.workspace
        for source in SHOP.glob("*.py"):
            await workspace.write(f"shop/{source.name}", source.read_bytes())
        await workspace.run("cd shop && git init -q && git add .")

        print(await (await session.prompt("Fix it.")).result())

        tests = await workspace.run("git diff --exit-code test_app.py && python3 -m unittest")
        if tests.status != 0:
            print(f"It is not fixed.\n{tests.output}", file=sys.stderr)
            return 1
        print(*await session.save_outputs("."))
        return 0


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
