"""Every error that Retinue raises on purpose."""


class RetinueError(Exception):
    """The base of our errors. `code` is stable; the message says what to do next."""

    code: str = "error"

    def __init__(self, message: str, *, code: str | None = None) -> None:
        super().__init__(message)
        if code is not None:
            self.code = code


class InvalidInput(RetinueError, ValueError):
    """An argument that cannot be accepted. Nothing was stored."""

    code = "invalid_input"


class LimitExceeded(InvalidInput):
    """Input past one of the `Limits`. Nothing was stored."""

    code = "limit_exceeded"


class DefinitionError(InvalidInput):
    """A mistake in an expert, a tool, a team or a team file."""

    code = "invalid_definition"


class NotFound(RetinueError, LookupError):
    """Nothing has that id."""

    code = "not_found"


class SessionNotFound(NotFound):
    """No session has that id, or it was deleted."""

    code = "session_not_found"


class TurnNotFound(NotFound):
    """The session has no turn with that id."""

    code = "turn_not_found"


class SessionExists(RetinueError):
    """The session id is taken. A deleted session's id stays taken."""

    code = "session_exists"


class SessionClosed(RetinueError):
    """The session takes no more work. Its history is still readable."""

    code = "session_closed"


class BindingMismatch(RetinueError):
    """The session was created with another expert or runtime."""

    code = "binding_mismatch"


class RequestConflict(RetinueError):
    """The request id was already used for other content."""

    code = "request_conflict"


class TicketError(RetinueError):
    """The ticket cannot take this answer, and nothing ran. `code` says why."""

    code = "ticket_error"


class Refused(RetinueError):
    """A well-formed request that the state of the session, or authority, does not allow."""

    code = "refused"


class Rejected(RetinueError):
    """A hook did not let this through, and nothing was stored. `hook` is its name.

    `code` is `rejected`, `hook_failed` or, if this process does not have the hook, `hook_missing`.
    """

    code = "rejected"

    def __init__(self, message: str, *, code: str | None = None, hook: str = "") -> None:
        super().__init__(message, code=code)
        self.hook = hook


class OperationFailed(RetinueError):
    """Raised inside a flow, which may catch it. `key` names the operation."""

    def __init__(self, message: str, *, code: str | None = None, key: str = "") -> None:
        super().__init__(message, code=code)
        self.key = key


class StepFailed(OperationFailed):
    """A step raised, or with the code `step_denied` was not let run, or an answer was an error."""

    code = "step_failed"


class StepIndeterminate(StepFailed):
    """A crash or a timeout cut a step short, so it may or may not have taken effect."""

    code = "step_indeterminate"


class RunFailed(OperationFailed):
    """A run that a flow began ended without an answer. `code` is that run's."""

    code = "run_failed"


class TurnFailed(RetinueError):
    """The turn ended without an answer. `code` says why; the session is still usable."""

    code = "turn_failed"


class TurnInterrupted(RetinueError):
    """The turn was stopped, by request or by a restart. The session is still usable."""

    code = "interrupted"


class StorageError(RetinueError):
    """The database could not be opened, read or written. Nothing acknowledged is lost."""

    code = "storage_unavailable"


def is_damage(error: BaseException) -> bool:
    """Whether what one session stored is lost, or unreadable here, so waiting will not help."""
    codes = ("blob_lost", "unreadable_fact", "session_too_new")
    return isinstance(error, StorageError) and error.code in codes


class AppClosed(RetinueError):
    """The app is not open."""

    code = "app_closed"


def needs_extra(what: str, extra: str) -> str:
    """Retinue is on no package index, so the message must not say to install it by name."""
    return (
        f"{what} needs the {extra} extra: pip install 'PATH[{extra}]' with the path of Retinue's "
        f"clone or wheel, or 'retinue[{extra}] @ git+URL'."
    )
