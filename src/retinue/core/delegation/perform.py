"""Turns a verb's outcome into its call's result. A verb refuses before it emits anything."""

import msgspec

from retinue.core.content import Text, ToolCall, ToolResult
from retinue.core.decision import Decision
from retinue.core.delegation import verbs as v
from retinue.core.delegation.authority import Role
from retinue.core.delegation.consult import consult
from retinue.core.delegation.continue_expert import continue_expert
from retinue.core.delegation.hand_off import hand_off
from retinue.core.delegation.interrupt_expert import interrupt_expert
from retinue.core.delegation.list_agents import list_agents
from retinue.core.delegation.results import refusal
from retinue.core.delegation.spawn_expert import spawn_expert
from retinue.core.delegation.steer_expert import steer_expert
from retinue.core.delegation.wait_experts import wait_experts
from retinue.core.errors import Refused
from retinue.core.state import Run


def perform(
    d: Decision, caller: Run, role: Role, call: ToolCall, verb: v.Verb, *, hooked: bool
) -> None:
    try:
        match verb:
            case v.SpawnExpert():
                result = spawn_expert(d, caller, role, verb, call.id)
            case v.ContinueExpert():
                result = continue_expert(d, caller, role, verb, call.id)
            case v.ListAgents():
                result = list_agents(d, caller, role, verb)
            case v.SteerExpert():
                result = steer_expert(d, caller, role, verb)
            case v.InterruptExpert():
                result = interrupt_expert(d, caller, role, verb)
            case v.HandOff():
                result = hand_off(d, caller, role, verb)
            case v.WaitExperts():
                wait_experts(d, caller, call, verb, hooked)
                return  # Its result comes when the join closes.
            case v.Consult():
                consult(d, caller, role, call, verb, hooked)
                return
    except Refused as refused:
        d.finish_call(caller, call, refusal(refused.code, str(refused)), "error")
    else:  # Never clipped: these results are bounded, and must stay whole JSON.
        content = (Text(msgspec.json.encode(result).decode()),)
        d.answer_call(caller, ToolResult(call.id, call.name, content), hooked=hooked)
