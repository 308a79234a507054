"""`wait_experts`: join the caller's own children. It waits on them already, so no cycle forms."""

from retinue.core.content import ToolCall
from retinue.core.decision import Decision
from retinue.core.delegation.verbs import WaitExperts
from retinue.core.errors import Refused
from retinue.core.facts import JoinOpened
from retinue.core.state import Run


def wait_experts(d: Decision, caller: Run, call: ToolCall, verb: WaitExperts, hooked: bool) -> None:
    own = set(caller.children)
    if foreign := [id for id in verb.run_ids if id not in own]:
        untold = ", ".join([id for id in caller.children if id not in caller.told][:20])
        raise Refused(
            f"You did not start {foreign[0]!r} during your current task, so you may not wait for "
            "it. Pass invocationIds that spawn_expert or continue_expert gave you. "
            + (f"You have yet to hear from: {untold}." if untold else "None is outstanding."),
            code="not_authorized",
        )
    run_ids = tuple(dict.fromkeys(verb.run_ids))
    d.emit(caller, JoinOpened(call.id, run_ids, verb.when, verb.timeout, hooked))
