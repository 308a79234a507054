import os
import re
import subprocess
import sys
from collections import Counter
from contextlib import closing

import pytest

from tests.simulation.faults import FAULTS
from tests.simulation.postgres import Postgres
from tests.simulation.seeds import simulate

SEEDS = range(280)
REPLAY = "python -m tests.simulation --replay"

# If the seeds stopped reaching one of these, they would pass without proving much.
MUST_HAPPEN = [
    "barrier: timed out",
    "continue_expert: not_authorized",
    "continue_expert: would_deadlock",
    "crash",
    "deploy",
    "ended: budget_reached",
    "ended: restarted",
    "failed write: landed",
    "failed write: lost",
    "harness: recovered",
    "interrupt_expert: ok",
    "list_agents: ok",
    "model.request_cut",
    "run.parked",
    "run.recovered",
    "spawn_expert: depth_limit",
    "spawn_expert: run_limit",
    "steer.delivered",
    "steer.undelivered",
    "steer_expert: runtime_unsupported",
    "thread.content_withheld",
    "thread.summarised",
    "ticket: approved",
    "ticket: expired",
    "ticket: revoked",
    "wait: timed out",
]
MUST_HAPPEN_IN_FLOWS = [
    "flow.ask: denied",
    "flow.ask: ok",
    "flow.first",
    "flow.gather",
    "flow.run: a flow",
    "flow.run: cancelled",
    "flow.run: error",
    "flow.sleep: ok",
    "flow.step: idempotent, again",
    "flow.step: indeterminate",
    "flow.step: not idempotent",
    "flow: a hook asked",
    "flow: as a member",
    "flow: as a root",
    "flow: ended after a recovery",
    "flow: failed",
    "flow: read ahead",
    "schedule: in a new session",
    "schedule: skipped",
    "schedule: started",
]
MUST_HAPPEN_UNDER_CONTROL = [
    "after_model: rejected",
    "after_model: retry",
    "after_tool: replaced",
    "before_model: failed",
    "before_tool: asked",
    "before_tool: replaced",
    "call.result_held",
    "changed",
    "fell back",
    "limited",
    "on_input: replaced",
    "retry",
    "steer.delivered",
    "thread.handed_off",
    "thread.rewound",
]


def sweep(seeds, flags="", **options):
    seen = Counter()
    for seed in seeds:
        outcome = simulate(seed, **options)
        if outcome.failure:
            raise AssertionError(f"See `{REPLAY} {seed}{flags}`.") from outcome.failure
        seen += outcome.seen
    return seen


@pytest.mark.timeout(600)
def test_the_invariants_hold_after_every_commit():
    seen = sweep(SEEDS)
    expected = MUST_HAPPEN + MUST_HAPPEN_IN_FLOWS + MUST_HAPPEN_UNDER_CONTROL
    assert [what for what in expected if not seen[what]] == []


def test_they_hold_on_postgresql(postgres):
    with closing(Postgres(postgres.url(postgres.create()))) as databases:
        seen = sweep(range(32), " --postgres", databases=databases)
    assert seen["flow.advanced"] and seen["schedule: started"] and seen["thread.handed_off"]
    assert seen["crash"] and seen["cut off"] and seen["run.recovered"]


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.__name__)
def test_a_fault_is_caught_and_its_seed_replays(fault):
    with fault():
        outcomes = map(simulate, SEEDS)
        caught = next((o for o in outcomes if re.search(FAULTS[fault], str(o.failure))), None)
        assert caught, "no seed noticed"
        again = simulate(caught.seed)
    assert (again.digest, str(again.failure)) == (caught.digest, str(caught.failure))
    assert simulate(caught.seed).failure is None


def test_a_seed_gives_the_same_facts_in_another_process(pytestconfig):
    outcome = max(map(simulate, range(5)), key=lambda o: (o.seen["crash"] > 0, len(o.commits)))
    replayed = subprocess.run(
        [sys.executable, *REPLAY.split()[1:], str(outcome.seed)],
        cwd=pytestconfig.rootpath,
        env=os.environ | {"PYTHONHASHSEED": "1234"},
        capture_output=True,
        text=True,
    )
    assert replayed.stdout.endswith(f"digest {outcome.digest}\n"), replayed.stderr
