"""`retinue demo --console`: a server for the demo's team, and a browser that is signed in to it."""

import asyncio
import secrets
import webbrowser
from pathlib import Path
from tempfile import mkdtemp
from threading import Thread

from retinue import Session
from retinue.app.edge import host_of
from retinue.cli.demo.team import PROMPT, survey_team
from retinue.cli.setup.hosting import open_app
from retinue.cli.setup.loading import Loaded
from retinue.cli.setup.readiness import require_models
from retinue.cli.ui import display
from retinue.protocols.managed import background
from retinue.protocols.routes import ROUTERS
from retinue.server.context import Server
from retinue.server.serving import listen, serve
from retinue.server.settings import Settings

_LOOK_EVERY = 0.05


async def show(model: str | None, database: str | None) -> None:
    """Until Ctrl-C. The key lasts only as long, so the demo leaves no way into the database."""
    terminal, key = display.terminal(), secrets.token_urlsafe(32)
    folder = Path(mkdtemp(prefix="retinue-demo-"))
    team = survey_team(Path.cwd(), folder, model, paced=True)
    await require_models(declared := Loaded([team]))
    waiting: list[asyncio.Task[None]] = []

    async def ready(server: Server, url: str) -> None:
        session = await app.create_session(team)
        link = await server.sign_ins.link(url, key, f"/console/sessions/{session.id}")
        waiting.append(asyncio.create_task(_prompt_once_watched(server, session)))
        display.say(terminal, f"A team of three surveys {Path.cwd()}, and changes nothing in it.")
        display.say(terminal, f"The replies come from {model or 'a script'}. The tools are real.")
        display.say(terminal, f"If no browser opens, go to {link}", "cyan")
        display.say(terminal, "Ctrl-C stops the server.")
        Thread(target=webbrowser.open, args=(link,), daemon=True).start()  # It may block.

    settings = Settings.load(host="127.0.0.1", port=0, api_key=key, drive=True)
    with listen(settings) as listener:
        async with open_app(database or str(folder / "demo.db"), settings, declared) as app:
            background.start(server := Server(host_of(app), settings, declared))
            try:
                await serve(server, listener, ROUTERS, ready)
            finally:
                for task in waiting:
                    task.cancel()


async def _prompt_once_watched(server: Server, session: Session) -> None:
    """A browser can take longer to start than the team takes to finish."""
    while not server.quotas.streams.total():
        await asyncio.sleep(_LOOK_EVERY)
    await session.prompt(PROMPT)
