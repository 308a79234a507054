"""An approved call runs with the arguments that its ticket showed, or not at all."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from retinue.core.content import ToolCall
from retinue.tools.arguments import with_arguments
from retinue.tools.bound import RunContext, ToolError

T = TypeVar("T")


def as_approved(
    call: ToolCall,
    context: RunContext,
    validate: Callable[[ToolCall], T],
    show: Callable[[T, ToolCall], dict[str, Any]],
) -> T:
    """The validated arguments to run a call with. `show` says what a ticket shows of some.

    Validation starts from what the model wrote, since a validator may not be idempotent. Where it
    now gives another value, as a default factory or a deploy does, the approved one is put in.
    """
    arguments = validate(call)
    if context.approved is None or (fresh := show(arguments, call)) == context.approved:
        return arguments
    call = with_arguments(call, _restored(call.arguments, fresh, context.approved))
    with suppress(ToolError):
        if show(arguments := validate(call), call) == context.approved:
            return arguments
    raise ToolError(
        f"The call did not run: {call.name} would now get other arguments than were approved. "
        "Call it again, to ask for a new approval."
    )


def _restored(written: Any, fresh: Any, approved: Any) -> Any:
    match written, fresh, approved:
        case dict(), dict(), dict():
            return written | {
                key: _restored(written.get(key), fresh.get(key), value)
                for key, value in approved.items()
                if key not in fresh or fresh[key] != value
            }
        case list(), list(), list() if len(written) == len(fresh) == len(approved):
            rows = zip(written, fresh, approved, strict=True)
            return [was if now == shown else _restored(was, now, shown) for was, now, shown in rows]
    return approved
