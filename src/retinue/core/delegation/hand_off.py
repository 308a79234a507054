"""`hand_off`: another expert takes the root thread over, with the run that is on it."""

from retinue.core.decision import Decision
from retinue.core.delegation.authority import Role
from retinue.core.delegation.results import Result
from retinue.core.delegation.verbs import HandOff
from retinue.core.errors import Refused
from retinue.core.facts import HandedOff
from retinue.core.state import Run

MOST_HANDOFFS = 10


def hand_off(d: Decision, caller: Run, role: Role, verb: HandOff) -> Result:
    if verb.expert_id not in role.handoff:
        raise Refused(
            f"You may not hand off to {verb.expert_id!r}. You may to: {', '.join(role.handoff)}.",
            code="not_authorized",
        )
    if caller.next_expert:
        raise Refused(f"You have just handed off to {caller.next_expert}.", code="too_late")
    if caller.handoffs >= MOST_HANDOFFS:
        raise Refused(
            f"This turn has had {MOST_HANDOFFS} hand-offs, and can have no more. Answer yourself.",
            code="handoff_limit",
        )
    d.emit(caller, HandedOff(verb.expert_id, verb.reason))
    return {"from": role.speaker, "to": verb.expert_id, "status": "handed_off"}
