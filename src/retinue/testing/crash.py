"""Stopping an app as `kill -9` would, at a chosen commit, without ending the test's process."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import ParamSpec

from retinue.app.app import App
from retinue.app.edge import wiring_of
from retinue.core.errors import AppClosed, InvalidInput

P = ParamSpec("P")


class Crash:
    """Crashes an open app at its `at`th commit from now, or else when `now` is called.

    With `landed`, that commit is durable and nobody is told; without, it is lost. From then on the
    app commits nothing, its model calls and async tools are cancelled, and whoever uses or waits on
    it gets `AppClosed`. A sync tool's thread cannot be stopped, but its result is lost. Close the
    app as usual, and another can take its sessions over.

    `commits` counts the commits that the app has attempted since, and `happened` says whether it
    has crashed.
    """

    def __init__(self, app: App, *, at: int | None = None, landed: bool = False) -> None:
        if not isinstance(app, App):
            raise InvalidInput("Crash takes an async App, from `from retinue import App`.")
        if at is not None and (type(at) is not int or at < 1):
            raise InvalidInput(f"Commits are counted from 1, so there is no commit {at!r:.80}.")
        self.commits = 0
        self._at, self._landed = at, landed
        self._crashed = asyncio.Event()
        wiring = wiring_of(app)
        self._engine = wiring.engine
        for name in ("create", "append", "delete"):
            setattr(wiring.store, name, self._counted(getattr(wiring.store, name)))

    @property
    def happened(self) -> bool:
        return self._crashed.is_set()

    def now(self) -> None:
        """Crash at once, such as from inside an async tool."""
        self._crashed.set()
        self._engine.halt()

    async def wait(self) -> None:
        """Wait until the app has crashed."""
        await self._crashed.wait()

    def _counted(self, commit: Callable[P, Awaitable[None]]) -> Callable[P, Awaitable[None]]:
        async def counted(*args: P.args, **kwargs: P.kwargs) -> None:
            self._check()
            self.commits += 1
            fatal = self.commits == self._at
            try:
                if self._landed or not fatal:
                    await commit(*args, **kwargs)
            finally:
                if fatal:
                    self.now()
                self._check()

        return counted

    def _check(self) -> None:
        if self.happened:
            raise AppClosed("The app has crashed. Close it, and open another on the same database.")
