"""What the six tools say of a flow, and do with its threads."""

import json

import pytest

from retinue import App, Expert, Flow, Team, flow
from retinue.testing import ScriptedModel, call
from tests.app.support import results
from tests.flows.support import started

pytestmark = pytest.mark.sqlite


async def test_the_listing_does_not_offer_to_steer_it(database):
    @flow
    async def asking(flow: Flow) -> str:
        return await flow.ask("name", "Who?")

    spawn = call("spawn_expert", expertId="asking", task="Ask.")
    lead = Expert("lead", model=ScriptedModel(spawn, call("list_agents"), "Soon."))
    async with App(database) as app:
        session, turn = await started(app, Team("team", lead, [asking]))
        assert await turn.settled() == "awaiting"
        [listed] = json.loads((await results(session))[1].text)["contexts"]
    flags = "canSteerNextBoundary", "canQueueAfterCurrent", "canInterrupt"
    assert [listed[flag] for flag in flags] == [False, False, True]


async def test_a_run_behind_one_that_waits_for_the_flow_fails_it(database):
    threads = {}

    def follow(request):
        """A prompt is `spawn`, or the id of the expert whose thread to continue."""
        if request.results or request.prompt not in ("spawn", "clerk", "routine"):
            return "Done."
        if request.prompt == "spawn":
            return call("spawn_expert", expertId="routine", task="Go.")
        return call("continue_expert", contextId=threads[request.prompt], task="routine")

    lead, clerk = (Expert(id, model=ScriptedModel(follow)) for id in ("lead", "clerk"))

    @flow
    async def routine(flow: Flow) -> str:
        return await flow.run("file", clerk, "File it.", thread="desk")

    rights = {"spawn": {"routine": ["clerk"]}, "interact": {"clerk": ["routine"]}}
    async with App(database) as app:
        session, turn = await started(app, Team("team", lead, [routine, clerk], **rights), "spawn")
        await turn.result()
        [first] = (await turn.get_run_tree()).children
        threads |= {"routine": first.thread_id, "clerk": first.children[0].thread_id}
        turn = await session.prompt("clerk")
        assert await turn.settled() == "succeeded"
        [second] = (await turn.get_run_tree()).children[0].children
    assert second.error.code == "would_deadlock"
    assert "'file' could never start" in second.error.message
