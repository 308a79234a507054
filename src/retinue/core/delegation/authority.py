"""Who may do what to whom. Teams and launchers compile to one `Role` for each expert."""

from typing import Literal

from msgspec import Struct

from retinue.core.errors import Refused
from retinue.core.facts import Thread

Action = Literal["continue", "steer", "interrupt"]


class Role(Struct, frozen=True):
    """One expert's row in the authority table."""

    directory: dict[str, str] = {}  # the experts it can see, with their descriptions
    spawn: frozenset[str] = frozenset()
    interact: frozenset[str] = frozenset()
    coordinates: bool = False  # it has authority over every thread below its own
    max_concurrency: int = 4
    max_depth: int = 3
    speaker: str | None = None  # its id, if it is on the root thread of a team that hands off
    handoff: dict[str, str] = {}  # those to whom it may, with their descriptions


def may(role: Role, caller_thread_id: str, action: Action, target: Thread) -> bool:
    if not target.owners or target.purpose or target.id == caller_thread_id:
        return False
    if target.owners[-1] == caller_thread_id:
        return True
    if role.coordinates and caller_thread_id in target.owners:
        return True
    return action != "interrupt" and target.expert_id in role.interact


def authorise(role: Role, caller_thread_id: str, action: Action, target: Thread) -> None:
    if may(role, caller_thread_id, action, target):
        return
    if target.id == caller_thread_id:
        why = "that is your own context"
    elif not target.owners:
        why = "that is the root context"
    elif target.purpose:
        why = f"that context served once, as {target.purpose}"
    else:
        why = "you did not spawn that context, and have no authority over it"
    raise Refused(
        f"You may not {action} {target.expert_id} in {target.id}: {why}. "
        "list_agents shows what you may do.",
        code="not_authorized",
    )
