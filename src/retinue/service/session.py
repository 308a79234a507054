"""The one way into a session: commands, which commit whole or not at all."""

from collections.abc import Awaitable, Callable, Sequence

from msgspec.structs import replace

from retinue.core.commands import Answer, Batch, Command, Prompt, Tick
from retinue.core.errors import RequestConflict
from retinue.core.facts import Fact, RunQueued
from retinue.engine.live import Also
from retinue.service.reading import SessionReader
from retinue.store.database import Statement
from retinue.store.index import RunEntry

Writes = Sequence[Statement]
"""What an edge has written in the transaction of a commit. It need not look inside."""

Build = Callable[[], Awaitable[Sequence[Command]]]
"""Makes commands of the latest state. It is called again if another process commits first."""


class SessionService(SessionReader):
    async def submit(
        self, commands: Sequence[Command] | Build, also: Also | None = None
    ) -> list[Fact]:
        """Durable on return. To repeat an answer is harmless."""

        async def batch() -> Command:
            built = await commands() if callable(commands) else commands
            return Batch(tuple([await self._looked_up(command) for command in built]))

        return await self.live.commit(batch, also=also)

    async def prompt(self, prompt: Prompt, *, may_repeat: bool) -> RunEntry:
        """The new turn or, if `may_repeat`, the one that has had the same request id."""
        earlier: RunEntry | None = None

        async def unless_repeated() -> Command:
            nonlocal earlier
            earlier = await self._earlier_turn(prompt)
            return prompt if earlier is None else Tick()

        facts = await self.live.commit(unless_repeated if may_repeat else prompt)
        root_id = self.state.root.id
        return earlier or RunEntry(prompt.run_id, root_id, prompt.request_id, facts[0].cursor)

    async def _looked_up(self, command: Command) -> Command:
        if not isinstance(command, Answer):
            return command
        return replace(command, earlier=await self.ticket_closing(command.ticket_id))

    async def _earlier_turn(self, prompt: Prompt) -> RunEntry | None:
        entry = await self._store.index.request(self.id, prompt.request_id)
        if entry is not None:
            queued = await self.fact(entry.opened)
            if not isinstance(queued, RunQueued) or queued.content != prompt.content:
                raise RequestConflict(
                    f"The request id {prompt.request_id!r} was used for another prompt, in turn "
                    f"{entry.id}. Send the same content again, or use a new id."
                )
        return entry
