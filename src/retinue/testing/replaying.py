"""A model that gives a stored session's replies again."""

import os
from collections.abc import Generator
from pathlib import Path
from typing import Any, Self

from msgspec.structs import replace
from pydantic_ai import exceptions as ai

from retinue import sync
from retinue.app.session import Session
from retinue.core.content import Content, Text, Thinking, ToolCall
from retinue.core.errors import InvalidInput
from retinue.core.facts import Fact, Failure
from retinue.core.step import OVERFLOW, REFUSAL, REJECTED
from retinue.core.usage import Usage
from retinue.testing.recording import Recording, Wording, step_of
from retinue.testing.scripted import Request, ScriptedModel
from retinue.transcripts.export import read_export

_Said = Text | Thinking | ToolCall  # Not what a provider did with tools of its own.

# The faults that a provider would give again. An outage would only make a test wait.
_STATUSES = {REJECTED: 400, "model_unauthorized": 401, "model_quota_exceeded": 402, REFUSAL: 451}


class ReplayModel(ScriptedModel):
    """What `replay` returns.

    `differences` says, for each request that departed from the recording, where it first did.
    """

    def __init__(self, source: Session[Any] | list[Fact], *, strict: bool) -> None:
        super().__init__()
        self.differences: list[str] = []
        self._strict = strict
        self._source = source if isinstance(source, Session) else Recording(source)

    def __await__(self) -> Generator[Any, None, Self]:
        yield from self._read().__await__()
        return self

    @property
    def prompts(self) -> list[Content]:
        """What began each recorded turn, to send again."""
        if isinstance(self._source, Session):
            raise InvalidInput("The session has yet to be read. Write `await replay(session)`.")
        return self._source.prompts

    @property
    def model_name(self) -> str:
        return "replay"

    @property
    def context_window(self) -> int | None:
        return None if isinstance(self._source, Session) else self._source.window

    async def _read(self) -> Recording:
        if isinstance(session := self._source, Session):
            facts = await session.list_events()
            if self._source is session:
                self._source = Recording(facts)
        assert isinstance(self._source, Recording)
        return self._source

    async def _answer(self, request: Request) -> tuple[list[str | ToolCall | Thinking], Usage]:
        asked = Wording.of(request.instructions, request.tools, request.messages)
        step = step_of(request.messages)
        exchange = (await self._read()).nearest(asked, step)
        if exchange is None:
            last = asked.messages[-1] if asked.messages else ""
            self.differences.append(
                f"Request {step + 1} goes past the end of the recording, after {last!r:.200}."
            )
        elif difference := exchange.difference(asked):
            self.differences.append(difference)
        if exchange is None or (self._strict and difference):
            # A member's failure changes its parent's next request, which is then not the cause.
            raise ai.UserError(self.differences[0 if self._strict else -1])
        sent, recorded = exchange.sent, exchange.wording
        if sent.reply is None:
            assert sent.fault is not None
            raise _error(sent.fault)
        parts = (part for part in sent.reply.parts if isinstance(part, _Said))
        return [_piece(part, recorded, asked) for part in parts], sent.usage


def replay(
    session: Session[Any] | sync.Session[Any] | str | os.PathLike[str], *, strict: bool = True
) -> ReplayModel:
    """A model that gives a stored session's replies again, with their usage, to all its experts.

    Tools, hooks and delegation run anew, and ids in the replies become the new session's.

    Args:
        session: A session, or the path of its export in JSON Lines. An async session is read at the
            first request or, with `await replay(session)`, at once, so that its app may close.
        strict: A request that differs from the recording fails its run, and says where. If false,
            it gets the reply of the nearest recorded request.
    """
    match session:
        case Session():
            return ReplayModel(session, strict=strict)
        case sync.Session():
            return ReplayModel(session.list_events(), strict=strict)
        case str() | os.PathLike():
            try:
                data = Path(session).expanduser().read_bytes()
            except OSError as error:
                raise InvalidInput(f"Cannot read {session}: {error.strerror}.") from None
            return ReplayModel(read_export(data, str(session)).facts, strict=strict)
    raise InvalidInput(f"Replay a session, or the path of an export, not {session!r:.80}.")


def _piece(part: _Said, recorded: Wording, asked: Wording) -> str | ToolCall | Thinking:
    match part:
        case Text():
            return recorded.translate(part.text, asked)
        case ToolCall():
            return replace(part, arguments_json=recorded.translate(part.arguments_json, asked))
    return part


def _error(fault: Failure) -> Exception:
    if fault.code == OVERFLOW:
        return ai.ModelContextWindowExceededError("replay", fault.message)
    if status := _STATUSES.get(fault.code):
        return ai.ModelHTTPError(status, "replay", fault.message)
    return ai.UserError(f"the recorded request got no reply ({fault.code}): {fault.message}")
