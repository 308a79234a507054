"""Puts what a team file or an option names into the catalog. Doing so again adds nothing."""

import os
from collections.abc import Mapping, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any

from retinue import A2A, ACP, App, InvalidInput
from retinue.definitions.programs import Command


class CatalogSupplier:
    """Opens the database only once something has to go into it."""

    def __init__(self, database: str) -> None:
        self._database = database
        self._app: App | None = None

    async def file(self, path: Path) -> str:
        return (await (await self._open()).files.add(path, exist_ok=True)).id

    async def skill(self, path: Path) -> str:
        return (await (await self._open()).skills.add(path, if_changed=True)).id

    async def memory(self, name: str) -> str:
        return (await (await self._open()).memories.create(name, exist_ok=True)).id

    async def credential(self, variable: str, user: str) -> str:
        secret = self.variable(variable)
        # A name is stored in the clear, and a URL that is about to be refused may hold a secret.
        name = f"{variable} ({sha256(os.fsencode(user)).hexdigest()[:8]})"
        return (await (await self._open()).credentials.add(name, secret, exist_ok=True)).id

    def variable(self, name: str) -> str:
        if not (value := os.environ.get(name)):
            raise InvalidInput(f"The environment variable {name} is not set.")
        return value

    def check_schema(self, schema: Mapping[str, Any], what: str) -> None:
        from retinue.tools.schema import Schema  # jsonschema is slow to import.

        Schema(schema, what)

    def harness(
        self, command: Command, env: Mapping[str, str], sandboxed: bool, readable: Sequence[Path]
    ) -> ACP:
        return ACP(command, env=env, sandboxed=sandboxed, readable=readable)

    def remote_agent(self, url: str, headers: Mapping[str, str]) -> A2A:
        return A2A(url, headers=headers)

    async def aclose(self) -> None:
        app, self._app = self._app, None
        if app:
            await app.aclose()

    async def _open(self) -> App:
        self._app = self._app or await App.open(self._database, drive=False)
        return self._app
