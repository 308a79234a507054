"""`App`, `Session` and `Turn`, blocking.

A member is one line that names its async original, whose types carry over. Only where a mirrored
handle or the output type comes back is the signature spelled out.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, Self, cast

from retinue.app.app import App as AsyncApp
from retinue.app.session import Session as AsyncSession
from retinue.app.turn import Turn as AsyncTurn
from retinue.core.acceptance import PromptContent
from retinue.core.errors import InvalidInput
from retinue.core.manifest import Manifest
from retinue.core.outcome import Outcome
from retinue.core.serialisable import Serialisable
from retinue.core.status import OnBusy
from retinue.definitions.expert import Expert, Output
from retinue.definitions.team import Team
from retinue.sync.loop import Loop
from retinue.sync.mirror import Attribute, Mirror, blocking, iterating
from retinue.sync.resources import (
    Credentials,
    Files,
    Listeners,
    Memories,
    Schedules,
    SessionWorkspace,
    Skills,
)

P = ParamSpec("P")


class Turn(Mirror, Serialisable, Generic[Output], of=AsyncTurn):
    """`retinue.Turn`, blocking. Ctrl-C ends a wait, and leaves the turn running."""

    id = Attribute[str]()
    request_id = Attribute[str]()
    session_id = Attribute[str]()
    get_status = blocking(AsyncTurn.get_status)
    subscribe_output = iterating(AsyncTurn.subscribe_output)
    settled = blocking(AsyncTurn.settled)
    usage = blocking(AsyncTurn.usage)
    get_usage = blocking(AsyncTurn.get_usage)
    get_run_tree = blocking(AsyncTurn.get_run_tree)
    steer = blocking(AsyncTurn.steer)
    interrupt = blocking(AsyncTurn.interrupt)
    list_evaluations = blocking(AsyncTurn.list_evaluations)
    list_requests = blocking(AsyncTurn.list_requests)

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        yield from self._mirrored

    def result(self, *, timeout: float | None = None) -> Output:
        """Wait for the end, and return the answer. Raises `TurnFailed` or `TurnInterrupted`."""
        return cast(Output, self._call(AsyncTurn.result, timeout=timeout))

    def retry(self, *, request_id: str | None = None) -> Self:
        """A new turn that goes on from where this one failed or was interrupted."""
        return cast(Self, self._call(AsyncTurn.retry, request_id=request_id))


class Session(Mirror, Generic[Output], of=AsyncSession):
    """`retinue.Session`, blocking."""

    id = Attribute[str]()
    expert_id = Attribute[str]()
    metadata = Attribute[dict[str, Any]]()
    title = Attribute[str | None]()
    manifest = Attribute[Manifest]()
    workspace = Attribute[SessionWorkspace]()
    attach = blocking(AsyncSession.attach)
    detach = blocking(AsyncSession.detach)
    list_outputs = blocking(AsyncSession.list_outputs)
    read_output = blocking(AsyncSession.read_output)
    save_outputs = blocking(AsyncSession.save_outputs)
    get_status = blocking(AsyncSession.get_status)
    get_speaker = blocking(AsyncSession.get_speaker)
    update = blocking(AsyncSession.update)
    get_message_history = blocking(AsyncSession.get_message_history)
    list_events = blocking(AsyncSession.list_events)
    subscribe_events = iterating(AsyncSession.subscribe_events)
    get_usage = blocking(AsyncSession.get_usage)
    get_budget = blocking(AsyncSession.get_budget)
    set_budget = blocking(AsyncSession.set_budget)
    list_tickets = blocking(AsyncSession.list_tickets)
    approve = blocking(AsyncSession.approve)
    deny = blocking(AsyncSession.deny)
    submit_result = blocking(AsyncSession.submit_result)
    close = blocking(AsyncSession.close)

    def prompt(
        self,
        content: PromptContent,
        *,
        request_id: str | None = None,
        context: Mapping[str, Any] | None = None,
        on_busy: OnBusy = "queue",
        outcome: Outcome | None = None,
    ) -> Turn[Output]:
        """Returns the turn once the prompt is durable. Raises `Rejected` if a hook stops it."""
        turn = self._call(
            AsyncSession.prompt,
            content,
            request_id=request_id,
            context=context,
            on_busy=on_busy,
            outcome=outcome,
        )
        return cast(Turn[Output], turn)

    def rewind(self, *, before: str | Turn[Any]) -> None:
        """Hide a turn and later ones from the model. The log keeps them."""
        self._call(AsyncSession.rewind, before=before.id if isinstance(before, Turn) else before)

    def get_turn(self, turn_id: str) -> Turn[Output]:
        """Raises `TurnNotFound` if the session has no such turn."""
        return cast(Turn[Output], self._call(AsyncSession.get_turn, turn_id))

    def list_turns(self) -> list[Turn[Output]]:
        """Every turn, oldest first."""
        return cast(list[Turn[Output]], self._call(AsyncSession.list_turns))

    def branch(self, *, after_turn: str | Turn[Any] | None = None, workspace: bool = False) -> Self:
        """A new session with the root thread's messages as of an ended turn."""
        turn_id = after_turn.id if isinstance(after_turn, Turn) else after_turn
        return cast(Self, self._call(AsyncSession.branch, after_turn=turn_id, workspace=workspace))


def _opening(
    method: Callable[Concatenate[Any, Any, P], Any],
) -> Callable[Concatenate[Any, Expert[Output] | Team[Output], P], Session[Output]]:
    return blocking(method)


def _with_arguments_of(
    original: Callable[Concatenate[Any, P], None],
) -> Callable[[Callable[..., None]], Callable[Concatenate["App", P], None]]:
    return wraps(original)


class App(Mirror, of=AsyncApp):
    """`retinue.App`, blocking, with the same arguments. Use it with `with`, or `open` and `close`.

    Its sessions run on a thread of its own, also between calls. Any thread may use it.
    """

    files = Attribute[Files]()
    skills = Attribute[Skills]()
    memories = Attribute[Memories]()
    credentials = Attribute[Credentials]()
    schedules = Attribute[Schedules]()
    listeners = Attribute[Listeners]()
    create_session = _opening(AsyncApp.create_session)
    open_session = _opening(AsyncApp.open_session)
    resume_session = _opening(AsyncApp.resume_session)
    list_sessions = blocking(AsyncApp.list_sessions)
    list_tickets = blocking(AsyncApp.list_tickets)
    delete_session = blocking(AsyncApp.delete_session)

    @_with_arguments_of(AsyncApp.__init__)
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._mirrored = AsyncApp(*args, **kwargs)

    @classmethod
    def open(cls, database: str | os.PathLike[str], **options: Any) -> Self:
        """An open app, for where `with` is awkward. It takes the same arguments."""
        return cls(database, **options).__enter__()

    def close(self) -> None:
        """Let started tools finish, and close. Ctrl-C gives up on those tools."""
        if (loop := self._loop) is not None and loop.origin.is_here:
            loop.check_caller()
            try:
                self._call(AsyncApp.aclose)
            finally:
                self._loop = None
                loop.stop()

    def __enter__(self) -> Self:
        if self._loop is not None:
            raise InvalidInput("The app is already open.")
        self._loop = Loop()
        try:
            self._call(AsyncApp.__aenter__)
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def get_session(self, session_id: str) -> Session[Any]:
        """A handle that needs no definitions: it reads, follows and commits, and never drives."""
        return cast(Session[Any], self._call(AsyncApp.get_session, session_id))

    def run(self, expert: Expert[Output] | Team[Output], content: PromptContent) -> Output:
        """The result of one turn in a new session."""
        return cast(Output, self._call(AsyncApp.run, expert, content))
