"""Real `retinue worker` and `retinue serve` processes."""

import asyncio
import os
import sys
from contextlib import suppress
from pathlib import Path
from signal import SIGKILL

ROOT = Path(__file__).parents[2]
READY = ("Driving ", "Listening on ")


class Process:
    """Runs inside `async with`. Keywords are settings, such as `heartbeat_timeout=2`."""

    def __init__(self, *arguments, log, **settings):
        self.command = arguments[0]
        self.url = None  # a server's, while it is up
        self.folder = settings.get("folder")
        self._arguments = [str(argument) for argument in arguments]
        self._log = log
        self._settings = {f"RETINUE_{name.upper()}": str(v) for name, v in settings.items()}
        self._process = None

    async def __aenter__(self):
        try:
            assert await self.start(), self._log.read_text()
        except BaseException:
            await self.stop()
            raise
        return self

    async def __aexit__(self, *_):
        await self.stop()

    @property
    def pid(self):
        return self._process.pid

    @property
    def alive(self):
        return self._process.returncode is None

    async def start(self):
        """Says whether it came up."""
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("RETINUE_")}
        with self._log.open("a") as log:
            self._process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-m", "retinue.cli", *self._arguments),
                cwd=ROOT,
                env=inherited | self._settings,
                stdout=asyncio.subprocess.PIPE,
                stderr=log,
            )
        if line := await self.printed(READY):
            self.url = line.split()[2] if self.command == "serve" else None
        return bool(line)

    async def printed(self, beginning):
        """The next line that begins so, or None if the process ends first."""
        async for line in self._process.stdout:
            if line.decode().startswith(beginning):
                return line.decode()
        return None

    def signal(self, number):
        with suppress(ProcessLookupError):
            self._process.send_signal(number)

    async def stop(self, number=SIGKILL):
        """Its exit code."""
        self.url = None
        self.signal(number)
        return await self.wait()

    async def wait(self):
        await self._process.communicate()
        return self._process.returncode
