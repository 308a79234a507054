"""A new session that is checked and resolved, and not yet stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from dataclasses import replace as with_fields

from msgspec.structs import replace

from retinue.core.binding import Binding
from retinue.core.commands import Command
from retinue.core.errors import (
    InvalidInput,
)
from retinue.core.facts import (
    FLOW,
    AsyncToolsEnabled,
    Fact,
)
from retinue.core.manifest import Manifest
from retinue.core.state import State
from retinue.store.database import Statement


@dataclass(frozen=True)
class Opening:
    """`state` is how the session will begin. `also` is written with it."""

    binding: Binding
    manifest: Manifest
    facts: Sequence[Fact]
    state: State
    command: Command | None = None
    also: Sequence[Statement] = ()

    def with_async_tools(self) -> "Opening":
        root = self.state.root
        if root.stateful or root.runtime == FLOW:
            why = f"The {root.runtime} runtime runs its own calls, so it cannot have async tools."
            raise InvalidInput(why, code="runtime_unsupported")
        state = replace(self.state, head=self.state.head + 1, async_tools=True)
        return with_fields(self, facts=[*self.facts, AsyncToolsEnabled()], state=state)
