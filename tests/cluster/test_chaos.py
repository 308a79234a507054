"""One short chaos run, with each kind of fault once."""

import asyncio
from dataclasses import replace

import pytest
from msgspec import structs

from retinue.core import facts as f
from retinue.core.usage import Usage
from tests.cluster.chaos.checker import schedule_violations, violations
from tests.cluster.chaos.run import Plan, run
from tests.support.postgres import Server
from tests.support.programs import require

pytestmark = [pytest.mark.xdist_group("s3"), pytest.mark.timeout(400)]

PLAN = Plan(sessions=12, faults=15, gap=0.5, pause=0.5, outage=0, seed=1)


@pytest.fixture(scope="module")
def outcome(tmp_path_factory, s3_server):
    require("bwrap")
    with Server(durable=True) as postgres:
        return asyncio.run(run(PLAN, postgres, s3_server, tmp_path_factory.mktemp("chaos")))


def test_nothing_is_lost_or_repeated(outcome):
    assert [violation for session in outcome.sessions for violation in violations(session)] == []
    assert list(schedule_violations(outcome.stocktakes)) == []
    assert outcome.figures["scheduled flows"] and outcome.figures["collections"]
    assert len(outcome.faults) == PLAN.faults
    assert (outcome.figures["sessions"], outcome.figures["jobs left"]) == (PLAN.sessions, 0)


def without_last(facts, kind):
    last = [fact for fact in facts if isinstance(fact, kind)][-1]
    return [fact for fact in facts if fact is not last]


TAMPERING = {
    "not the acknowledged prompts": lambda e: {"acknowledged": [*e.acknowledged, "lost"]},
    "succeed exactly once": lambda e: {"facts": without_last(e.facts, f.RunEnded)},
    "times for order-0": lambda e: {"ledger": [*e.ledger, *[("call", "ship", "order-0")] * 2]},
    "no start or approval": lambda e: {"ledger": [*e.ledger, ("call", "charge", "other")]},
    "not what happened": lambda e: {"ledger": []},
    "exactly one result": lambda e: {"facts": without_last(e.facts, f.CallFinished)},
    "gap or a repeat": lambda e: {"facts": e.facts[1:]},
    "does not replay": lambda e: {"stored": structs.replace(e.stored, usage=Usage())},
    "does not agree with the log": lambda e: {"files": {"outputs/orders": ["a fenced write"]}},
    "webhook was not told": lambda e: {"posted": set()},
    "every event once": lambda e: {"seen": e.seen[1:]},
}


@pytest.mark.parametrize("complaint", TAMPERING)
def test_the_checker_notices(outcome, complaint):
    evidence = outcome.sessions[0]
    assert complaint in " ".join(violations(replace(evidence, **TAMPERING[complaint](evidence))))


def test_it_notices_a_schedule_that_fires_twice_or_a_flow_that_repeats_an_effect(outcome):
    runs, [first, *others] = outcome.stocktakes.runs, outcome.stocktakes.sessions
    twice = replace(first, ledger=[*first.ledger, *[("call", "ship", "shelf")] * 2])
    tampered = replace(outcome.stocktakes, runs=[*runs, runs[0]], sessions=[twice, *others])
    assert len(list(schedule_violations(tampered))) == 3
