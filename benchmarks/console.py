"""How long the console takes to open a session of 3,000 turns, against one of 30.

    uv run python -m benchmarks.console

A session is open once Chromium shows its last reply and its stream is connected. The two are
opened in turn, by a server that starts with neither in memory.
"""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from retinue import App, Expert
from retinue.testing import Request, ScriptedModel, call
from tests.support.browser import chromium

SHORT, LONG = 30, 3000
ROUNDS = 15
KEY = "benchmark-key"


def look_up(question: str) -> str:
    return f"The notes on {question}."


def reply(request: Request):
    if not request.results:
        return call("look_up", question=request.prompt)
    return f"**Found it.** {request.results[0].text}\n\n- One point\n- Another, with `code`"


scribe = Expert("scribe", model=ScriptedModel(reply), tools=[look_up])


async def fill(database: str) -> None:
    async with App(database) as app:
        for name, turns in ("warm-up", SHORT), (SHORT, SHORT), (LONG, LONG):
            session = await app.create_session(scribe, session_id=str(name))
            for n in range(turns):
                await (await session.prompt(f"question {turns - n}")).result()


@contextmanager
def serving(database: str) -> Iterator[str]:
    command = [sys.executable, "-m", "retinue.cli", "serve", "--db", database, "--port", "0"]
    env = {**os.environ, "RETINUE_API_KEY": KEY}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[2]
        finally:
            server.terminate()


def time_opening(page, session: object) -> tuple[float, float]:
    """Milliseconds until it is open, and how many of those the server took over the page."""
    began = time.perf_counter()
    with page.expect_response("**/changes*"):
        timing = page.goto(f"/console/sessions/{session}").request.timing
    page.locator(".reply", has_text="question 1.").wait_for()
    return 1000 * (time.perf_counter() - began), timing["responseStart"] - timing["requestStart"]


def report(label: str, short: float, long: float) -> None:
    times = f"{SHORT} turns {short:.0f} ms, {LONG:,} turns {long:.0f} ms"
    print(f"{label}: {times}, ratio {long / short:.2f}")


def main() -> None:
    program = shutil.which("chromium") or sys.exit("This needs chromium on PATH.")
    with tempfile.TemporaryDirectory() as folder:
        database = str(Path(folder, "console.db"))
        asyncio.run(fill(database))
        with serving(database) as url, chromium(program) as browser:
            page = browser.new_page(base_url=url)
            page.goto("/console/sign-in")
            page.get_by_label("API key").fill(KEY)
            page.keyboard.press("Enter")
            page.wait_for_url("/console")
            for _ in range(3):
                time_opening(page, "warm-up")
            rounds = [
                (*time_opening(page, SHORT), *time_opening(page, LONG)) for _ in range(ROUNDS)
            ]
    short, short_served, long, long_served = zip(*rounds, strict=True)
    report("First opening", short[0], long[0])
    report(f"Opening, median of {ROUNDS}", median(short), median(long))
    report("The server's part, median", median(short_served), median(long_served))


if __name__ == "__main__":
    main()
