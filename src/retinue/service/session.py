"""The one way into a session: commands, which commit whole or not at all."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from retinue.core.acceptance import accept_metadata
from retinue.core.commands import Answer, Batch, Command, Prompt, Screening, Tick, UpdateSession
from retinue.core.errors import RequestConflict
from retinue.core.facts import Fact, RunQueued, SteerAccepted
from retinue.core.rules.prompts import apart
from retinue.core.rules.scheduling import parked, session_phase
from retinue.core.rules.tickets import digest_of
from retinue.core.status import SessionStatus
from retinue.engine.engine import Engine
from retinue.engine.live import Also, LiveSession
from retinue.service import going_back
from retinue.service.checksums import is_checksum_of
from retinue.service.reading import SessionReader
from retinue.service.screening import Screen
from retinue.store.database import Statement
from retinue.store.index import RunEntry

Writes = Sequence[Statement]
"""What an edge has written in the transaction of a commit. It need not look inside."""

Build = Callable[[], Awaitable[Sequence[Command]]]
"""Makes commands of the latest state. It is called again if another process commits first, and
once hooks have seen its commands, so it must not make new ids each time."""

TurnAlso = Callable[[str], Writes]
"""What to write along with a prompt, given the id of the turn that takes it."""


class _Unscreened(Exception):
    """Leaves the session's lock, so that hooks can see these commands."""

    def __init__(self, commands: Sequence[Command]) -> None:
        self.commands = commands


class SessionService(SessionReader):
    def __init__(self, live: LiveSession, engine: Engine) -> None:
        super().__init__(live)
        self._engine = engine

    @property
    def _screen(self) -> Screen:
        return Screen(self.live, self._engine.registry, self._engine.limits)

    async def submit(
        self, commands: Sequence[Command] | Build, also: Also | None = None
    ) -> list[Fact]:
        """Durable on return. To repeat an answer is harmless."""
        screened: list[tuple[Command, Command]] = []

        async def batch() -> Command:
            ready, waiting = list[Command](), list[Command]()
            for command in await commands() if callable(commands) else commands:
                command = await self._looked_up(command)
                if passed := [after for before, after in screened if before == command]:
                    command = passed[0]
                elif await self._screen.applies_to(command):
                    waiting.append(command)
                ready.append(command)
            if waiting:
                raise _Unscreened(waiting)
            return Batch(tuple(ready))

        while True:
            try:
                return await self.live.commit(batch, also=also)
            except _Unscreened as unscreened:
                waiting = unscreened.commands
            screened += [(command, await self._screen.passed(command)) for command in waiting]

    async def prompt(
        self, given: Prompt, *, may_repeat: bool, also: TurnAlso | None = None
    ) -> RunEntry:
        """The turn that takes it or, if `may_repeat`, that has had the same request id."""
        prompt = given
        if await self._screen.applies_to(given):
            if may_repeat and (earlier := await self._earlier_turn(given)):
                return earlier
            prompt = await self._screen.prompt(given)
        if not may_repeat and also is None:  # The usual case, which needs no look-up.
            return await self._turn_of(await self.live.commit(prompt))

        async def build() -> Command:
            return prompt

        return await self._unless_repeated(given, build, also)

    async def retry(self, turn_id: str, new: Prompt, also: TurnAlso | None = None) -> RunEntry:
        async def build() -> Command:
            return Batch(tuple(await going_back.retry(self, turn_id, new)))

        return await self._unless_repeated(replace(new, retry_of=turn_id), build, also)

    async def rewind(self, before: str, also: Also | None = None) -> None:
        turn = await self.find_turn(before)

        async def build() -> list[Command]:
            return [await going_back.rewind(self, turn)]

        await self.submit(build, also)

    async def update(self, metadata: Mapping[str, Any], title: str | None) -> None:
        """A key whose value is None goes, as does a title that is empty."""

        async def build() -> list[Command]:
            merged = {**self.binding.metadata_at(self.state), **metadata}
            kept = {k: v for k, v in merged.items() if v is not None or k not in metadata}
            new_title = self.state.title if title is None else title or None
            return [UpdateSession(new_title, accept_metadata(kept, self._engine.limits))]

        await self.submit(build)

    async def status(self) -> SessionStatus:
        phase = session_phase(self.state)
        if (wait := parked(self.state)) and wait.until > self.now():
            return SessionStatus(phase, wait.waiting_for, wait.until)
        if phase == "running":
            return SessionStatus(phase, await self._engine.waiting_for(self.live))
        paused = any(run.paused for run in self.state.active())
        return SessionStatus(phase, "a higher budget" if paused else None)

    async def _unless_repeated(
        self, given: Prompt, build: Callable[[], Awaitable[Command]], also: TurnAlso | None
    ) -> RunEntry:
        earlier: RunEntry | None = None

        async def command() -> Command:
            nonlocal earlier
            earlier = await self._earlier_turn(given)
            return await build() if earlier is None else Tick()

        def beside(facts: list[Fact]) -> Writes:
            return also(earlier.id if earlier else _acceptance(facts).turn_id) if also else ()

        facts = await self.live.commit(command, also=beside if also else None)
        return earlier or await self._turn_of(facts)

    async def _turn_of(self, facts: Sequence[Fact]) -> RunEntry:
        if isinstance(taken := _acceptance(facts), RunQueued):
            return RunEntry(taken.turn_id, taken.thread_id, taken.request_id, taken.cursor)
        return await self.find_turn(taken.turn_id)

    async def _looked_up(self, command: Command) -> Command:
        if not isinstance(command, Answer):
            return command
        earlier = await self.ticket_closing(command.ticket_id)
        if earlier and await is_checksum_of(self.live, digest_of(command), earlier.digest):
            command = replace(command, screening=Screening(checksum=earlier.digest))
        return replace(command, earlier=earlier)

    async def _earlier_turn(self, prompt: Prompt) -> RunEntry | None:
        first = await self._store.index.request(self.id, prompt.request_id)
        if not isinstance(first, RunQueued | SteerAccepted):
            return None
        if not await _is_repeat(self.live, prompt, first):
            raise RequestConflict(
                f"The request id {prompt.request_id!r} was used for another prompt, in turn "
                f"{first.turn_id}. Send the same content again, or use a new id."
            )
        return await self.find_turn(first.turn_id)


def _acceptance(facts: Sequence[Fact]) -> RunQueued | SteerAccepted:
    return next(fact for fact in facts if isinstance(fact, RunQueued | SteerAccepted))


async def _is_repeat(live: LiveSession, prompt: Prompt, first: RunQueued | SteerAccepted) -> bool:
    retry_of = first.retry_of if isinstance(first, RunQueued) else None
    if prompt.retry_of or retry_of:
        return prompt.retry_of == retry_of
    if first.checksum:
        return await is_checksum_of(live, prompt.content, first.checksum)
    if isinstance(first, SteerAccepted):
        return (first.instruction, first.attachments) == apart(prompt.content)
    return first.content == prompt.content
