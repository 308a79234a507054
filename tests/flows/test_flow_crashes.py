"""Generated flows, crashed at every commit, end as they do without a crash."""

import asyncio
import os
import random
from collections import Counter
from contextlib import AsyncExitStack, suppress
from itertools import count

import pytest

from retinue import App, AppClosed, Flow, StepFailed, StepIndeterminate, TicketError, flow
from retinue.testing import Crash
from tests.flows.support import echo

MEMBER = echo("member")
LEAVES = "once", "again", "fail", "run", "thread", "ask", "sleep"


def generate(rng, keys, depth=0):
    """A tree of (kind, key, parts). Each operation's input is what came before it."""
    if depth == 2 or (depth and rng.random() < 0.6):
        return rng.choice(LEAVES), f"k{next(keys)}", []
    parts = [generate(rng, keys, depth + 1) for _ in range(rng.randint(2, 3))]
    return rng.choice(["sequence", "gather", "first"][: 2 + depth]), f"k{next(keys)}", parts


class Generated:
    def __init__(self, seed):
        self.tree, self.effects = generate(random.Random(seed), count()), Counter()

        @flow(id=f"generated{seed}", experts=[MEMBER])
        async def function(flow: Flow, prompt: str) -> str:
            return await self.walk(flow, self.tree, prompt)

        self.flow = function

    async def effect(self, session_id: str, key: str, text: str) -> str:
        self.effects[session_id, key] += 1
        await asyncio.sleep(0)
        return text

    async def walk(self, flow, node, given):
        kind, key, parts = node
        text, id = f"{key}({given[-12:]})", flow.context.session_id
        match kind:
            case "sequence":
                for part in parts:
                    given = await self.walk(flow, part, given)
                return given
            case "gather":
                return ",".join(await flow.gather(*(self.walk(flow, x, given) for x in parts)))
            case "first":  # Any may win, so a later step's arguments hold the replay to the winner.
                winner = await flow.first(*(self.walk(flow, x, given) for x in parts))
                assert await flow.step(key, repr, winner, idempotent=True) == repr(winner)
            case "once":
                with suppress(StepIndeterminate):
                    return await flow.step(key, self.effect, id, key, text)
            case "again":
                return await flow.step(key, self.effect, "", key, text, idempotent=True)
            case "fail":
                with pytest.raises(StepFailed):
                    await flow.step(key, divmod, 1, 0, idempotent=True)
            case "run" | "thread":
                return await flow.run(key, MEMBER, text, thread="t" if kind == "thread" else None)
            case "ask":
                return await flow.ask(key, text)
            case "sleep":
                await flow.sleep(key, 0.001)
        return text

    async def tell(self, app, key):
        """Safe to repeat."""
        session = await app.open_session(self.flow, key)
        turn = await session.prompt("go", request_id="go")
        while await turn.settled() == "awaiting":
            for ticket in await session.list_tickets():
                with suppress(TicketError):  # It has lost a race.
                    await session.submit_result(ticket.id, ticket.arguments["question"])
        return await turn.result()


async def crash_everywhere(database, seed, workers):
    """Each worker crashes at its own nth commit, so one that takes over may crash too."""
    generated = Generated(seed)
    options = {"experts": [generated.flow], "heartbeat_timeout": 1}
    async with App(database, **options) as app:
        expected = await generated.tell(app, "whole")
    for commit in count(1):
        async with AsyncExitStack() as stack:
            apps = [
                await stack.enter_async_context(App(database, **options)) for _ in range(workers)
            ]
            crashes = [Crash(app, at=commit, landed=(commit + seed) % 2 == 0) for app in apps]
            for app in apps:
                with suppress(AppClosed):
                    assert await generated.tell(app, str(commit)) == expected
                await app.aclose()
        async with App(database, **options) as app:
            assert await generated.tell(app, str(commit)) == expected, (commit, generated.tree)
        if not any(crash.happened for crash in crashes):
            break
    assert commit > 3
    assert [key for key, times in generated.effects.items() if key[0] and times > 1] == []


@pytest.mark.parametrize("seed", range(int(os.environ.get("FLOW_SEEDS", "12"))))
async def test_a_crash_at_every_commit(tmp_path, seed):
    await crash_everywhere(tmp_path / "db", seed, workers=1)


@pytest.mark.postgres
@pytest.mark.parametrize("seed", range(int(os.environ.get("FLOW_SEEDS", "12")) // 6))
async def test_a_crash_at_every_commit_with_two_workers(database, seed):
    await crash_everywhere(database, 1000 + seed, workers=2)
