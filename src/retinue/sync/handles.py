"""`App`, `Session` and `Turn`, blocking. Each member is one line that names its async original."""

import os
from collections.abc import Awaitable, Callable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self

from retinue.app.app import App as AsyncApp
from retinue.app.session import Session as AsyncSession
from retinue.app.turn import Turn as AsyncTurn
from retinue.core.errors import InvalidInput
from retinue.sync.loop import Loop
from retinue.sync.mirror import Attribute, Mirror, blocking, iterating

P = ParamSpec("P")

# These differ from `blocking` only in telling a type checker that a handle comes back mirrored.
_Original = Callable[Concatenate[Any, P], Awaitable[Any]]


def _giving_session(method: _Original[P]) -> Callable[Concatenate[Any, P], "Session"]:
    return blocking(method)


def _giving_turn(method: _Original[P]) -> Callable[Concatenate[Any, P], "Turn"]:
    return blocking(method)


def _giving_turns(method: _Original[P]) -> Callable[Concatenate[Any, P], list["Turn"]]:
    return blocking(method)


def _like(
    original: Callable[Concatenate[Any, P], None],
) -> Callable[[Callable[..., None]], Callable[Concatenate["App", P], None]]:
    return wraps(original)


class Turn(Mirror, of=AsyncTurn):
    """`retinue.Turn`, blocking. Ctrl-C ends a wait, and leaves the turn running."""

    id = Attribute[str]()
    request_id = Attribute[str]()
    session_id = Attribute[str]()
    get_status = blocking(AsyncTurn.get_status)
    subscribe_output = iterating(AsyncTurn.subscribe_output)
    result = blocking(AsyncTurn.result)
    settled = blocking(AsyncTurn.settled)
    usage = blocking(AsyncTurn.usage)
    get_usage = blocking(AsyncTurn.get_usage)
    get_run_tree = blocking(AsyncTurn.get_run_tree)
    steer = blocking(AsyncTurn.steer)
    interrupt = blocking(AsyncTurn.interrupt)


class Session(Mirror, of=AsyncSession):
    """`retinue.Session`, blocking."""

    id = Attribute[str]()
    expert_id = Attribute[str]()
    metadata = Attribute[dict[str, Any]]()
    get_status = blocking(AsyncSession.get_status)
    prompt = _giving_turn(AsyncSession.prompt)
    get_turn = _giving_turn(AsyncSession.get_turn)
    list_turns = _giving_turns(AsyncSession.list_turns)
    get_message_history = blocking(AsyncSession.get_message_history)
    list_events = blocking(AsyncSession.list_events)
    subscribe_events = iterating(AsyncSession.subscribe_events)
    get_usage = blocking(AsyncSession.get_usage)
    list_tickets = blocking(AsyncSession.list_tickets)
    approve = blocking(AsyncSession.approve)
    deny = blocking(AsyncSession.deny)
    submit_result = blocking(AsyncSession.submit_result)
    close = blocking(AsyncSession.close)

    def branch(self, *, after_turn: str | Turn | None = None) -> Self:
        """A new session with the root thread's messages as of an ended turn, and nothing else."""
        turn_id = after_turn.id if isinstance(after_turn, Turn) else after_turn
        branch: Self = self._call(lambda: self._mirrored.branch(after_turn=turn_id))
        return branch


class App(Mirror, of=AsyncApp):
    """`retinue.App`, blocking, with the same arguments. Use it with `with`, or `open` and `close`.

    Its sessions run on a thread of its own, also between calls. Any thread may use it.
    """

    @_like(AsyncApp.__init__)
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._mirrored = AsyncApp(*args, **kwargs)

    @classmethod
    def open(cls, database: str | os.PathLike[str], **options: Any) -> Self:
        """An open app, for where `with` is awkward. It takes the same arguments."""
        return cls(database, **options).__enter__()

    def close(self) -> None:
        """Let started tools finish, and close. Ctrl-C gives up on those tools."""
        if (loop := self._loop) is not None:
            loop.check_caller()
            try:
                self._loop = None
                loop.call(self._mirrored.aclose)
            finally:
                loop.stop()

    def __enter__(self) -> Self:
        if self._loop is not None:
            raise InvalidInput("The app is already open.")
        self._loop = Loop()
        try:
            self._call(self._mirrored.__aenter__)
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    create_session = _giving_session(AsyncApp.create_session)
    resume_session = _giving_session(AsyncApp.resume_session)
    get_session = _giving_session(AsyncApp.get_session)
    list_sessions = blocking(AsyncApp.list_sessions)
    list_tickets = blocking(AsyncApp.list_tickets)
    run = blocking(AsyncApp.run)
    delete_session = blocking(AsyncApp.delete_session)
