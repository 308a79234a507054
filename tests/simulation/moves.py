"""The calls that a random expert makes: mostly sensible ones, and some that are not."""

import json
from itertools import count

from retinue import ToolCall

MOVES = {
    "spawn_expert": 9,
    "continue_expert": 6,
    "wait_experts": 5,
    "steer_expert": 4,
    "interrupt_expert": 2,
    "list_agents": 2,
    "plain": 2,
    "repeatable": 1,
    "deadly": 0.2,
    "gated": 3,
    "gated_briefly": 1,
    "outside": 1,
    "malformed": 1,
}
MALFORMED = [
    ("spawn_expert", '{"expertId": "a", "task": '),
    ("spawn_expert", '{"expertId": "a", "task": " "}'),
    ("continue_expert", '{"agentId": "lane_1", "task": "x"}'),
    ("wait_experts", '{"invocationIds": []}'),
    ("steer_expert", '{"invocationId": "run_1", "instruction": "x"}'),
    ("list_agents", '{"limit": 101}'),
    ("no_such_tool", "{}"),
]


class Moves:
    def __init__(self, world):
        self._world, self._rng = world, world.rng
        self._weights = [weight * self._rng.choice([0.2, 1, 1, 3]) for weight in MOVES.values()]
        self._serial = count(1)

    def calls(self, run, how_many):
        moves = self._rng.choices(list(MOVES), self._weights, k=how_many)
        return tuple(self._call(run, move) for move in moves)

    def _call(self, run, move):
        rights = self._world.ledger.rights[run.thread.expert]
        if move == "malformed":
            return ToolCall("", *self._rng.choice(MALFORMED))
        too_soon = move == "wait_experts" or not run.parent
        if too_soon and rights.spawn and not run.children and self._rng.random() < 0.7:
            move = "spawn_expert"
        return ToolCall("", move, json.dumps(self._arguments(run, rights, move)))

    def _arguments(self, run, rights, move):
        rng, ledger, pick = self._rng, self._world.ledger, self._pick
        text = f"text {next(self._serial)}"
        others = [other for other in ledger.unfinished() if other.parent and other is not run]
        target = pick([other.id for other in others], ledger.runs)
        match move:
            case "spawn_expert":
                return {"expertId": pick(rights.spawn, ledger.rights), "task": text}
            case "continue_expert":
                members = [id for id, thread in ledger.threads.items() if thread.owner]
                busy = [other.thread.id for other in others]
                above = [other.thread.id for other in run.ancestors()[:-1]]
                thread = pick(rng.choice([members, busy, above or busy]), ledger.threads)
                return {"contextId": thread, "task": text}
            case "wait_experts":
                own = [child.id for child in run.untold or run.children]
                return {
                    "invocationIds": [pick(own, ledger.runs) for _ in range(rng.randint(1, 3))],
                    "returnWhen": rng.choice(["all", "any"]),
                    "timeoutMs": rng.choice([30_000, 600_000, 3_600_000] * 5 + [29_999]),
                }
            case "steer_expert":
                delivery = rng.choice(["next_boundary", "after_current"])
                return {"invocationId": target, "instruction": text, "delivery": delivery}
            case "interrupt_expert":
                return {"invocationId": target}
            case "list_agents":
                filters = {
                    "expertId": pick(rights.sees, ledger.rights),
                    "status": rng.choice(["running", "waiting", "queued", "idle", "resumable"]),
                    "cursor": pick([], ledger.threads),
                    "limit": rng.randint(1, 3),
                }
                return {name: value for name, value in filters.items() if rng.random() < 0.25}
        return {}

    def _pick(self, likely, possible):
        """Mostly a sensible id, sometimes any id, and now and then one that does not exist."""
        if likely and self._rng.random() < 0.85:
            return self._rng.choice(likely)
        return self._rng.choice([*possible, "nonsense"])
