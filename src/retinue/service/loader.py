"""Definitions made ready to run, and the runtimes and toolsets that an app shares among them."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from retinue.core.errors import DefinitionError
from retinue.core.step import Runtime
from retinue.definitions.expert import Expert
from retinue.definitions.team import Definition
from retinue.engine.experts.loaded import LoadedTeam
from retinue.engine.hooks.chain import HookChain
from retinue.runtimes.model import ModelConnection, ModelRuntime
from retinue.service.mcp import MCPServers
from retinue.service.options import Options
from retinue.threads import to_thread
from retinue.tools.bound import Toolset
from retinue.tools.workspace.access import Access
from retinue.tools.workspace.toolset import InputTools

if TYPE_CHECKING:
    from pydantic_ai.models import Model

_NO_MODEL = "(none)"


class ExpertLoader:
    def __init__(self, options: Options) -> None:
        self.limits = options.limits
        self.mcp = MCPServers(options)
        self.access = Access(
            options.limits, options.clock.now, lambda: options.guard, options.search
        )
        self._options = options
        self._named: dict[str, ModelConnection] = {}
        # A model that is given is its owner's to close, so it is kept only while it is in use.
        self._given: WeakValueDictionary[int, ModelConnection] = WeakValueDictionary()
        # A team keeps its definition and its runtime alive, so their ids cannot be reused.
        self._teams: WeakValueDictionary[tuple[int, int], LoadedTeam] = WeakValueDictionary()
        self._building = asyncio.Lock()

    async def load(self, definition: Definition, runtime: Runtime | None = None) -> LoadedTeam:
        key = id(definition), id(runtime)
        if (team := self._teams.get(key)) is None:
            async with self._building:
                if (team := self._teams.get(key)) is None:
                    team = await to_thread(LoadedTeam, definition, self, runtime)
                    self._teams[key] = team
        return team

    def model_of(self, expert: Expert) -> "str | Model":
        model = expert.model or self._options.model
        if model is None and self._options.drive:
            raise DefinitionError(
                f"Expert {expert.id} has no model. Give it one, such as "
                'model="anthropic:claude-haiku-4-5", or give the app a default with App(model=...).'
            )
        return model or _NO_MODEL

    def runtime_for(self, model: "str | Model", settings: Mapping[str, Any]) -> Runtime:
        if isinstance(model, str):
            connection = self._named.setdefault(model, ModelConnection(model))
        else:
            connection = self._given.setdefault(id(model), ModelConnection(model))
        return ModelRuntime(connection, settings)

    def hooks_of(self, *experts: Expert) -> HookChain:
        hooks = (*self._options.hooks, *(hook for expert in experts for hook in expert.hooks))
        return HookChain(hooks, self._options.clock, self.limits.hook_time)

    def toolsets_of(self, expert: Expert) -> Sequence[Toolset]:
        is_hooked = not {"before_tool", "after_tool"}.isdisjoint(self.hooks_of(expert).at)
        return [InputTools(expert, self.access, is_hooked), *self.mcp.toolsets_of(expert)]

    async def aclose(self) -> None:
        await self.access.sandboxes.aclose()
        await self.mcp.aclose()
        for connection in self._named.values():
            await connection.aclose()
