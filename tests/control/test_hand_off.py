"""`Team(handoff=)`."""

import json

import pytest
from pydantic import BaseModel

from retinue import ACP, App, DefinitionError, Expert, Scope, Team, ToolContext
from retinue.testing import ScriptedModel, call
from tests.app.support import ask, begin, messages, results
from tests.control.support import echoing, hook
from tests.support.provider import MODELS, Call, Think


def speaker(id, **options):
    """It hands off when the prompt names another, and otherwise says who it is."""

    def reply(request):
        wanted = request.prompt.removeprefix("To ")
        if wanted not in (request.prompt, id) and not request.results:
            return call("hand_off", expertId=wanted, reason="Theirs.")
        return f"{id} here"

    return Expert(id, model=ScriptedModel(reply, record=True), instructions=f"Be {id}.", **options)


def team_of(desk=None, billing=None, **handoff):
    members = [billing or speaker("billing", description="Money."), speaker("legal")]
    handoff = handoff or {"desk": ["billing"], "billing": ["desk"]}
    return Team("support", desk or speaker("desk"), members, handoff=handoff)


async def test_the_one_named_speaks_with_its_own_parts_from_then_on(database):
    def invoices() -> str: ...

    billing = speaker("billing", tools=[invoices])
    team = team_of(billing=billing)
    async with App(database) as app:
        session = await app.create_session(team)
        assert (await ask(session, "Hi"), await session.get_speaker()) == ("desk here", "desk")
        handing, queued = await session.prompt("To billing"), await session.prompt("Queued")
        assert [await handing.result(), await queued.result()] == ["billing here"] * 2
        items = [item async for item in handing.subscribe_output()]
        assert [i.expert_id for i in items if i.channel == "tool"] == ["desk", "desk"]
        assert [i.expert_id for i in items if i.channel == "message"] == ["billing"]
        assert [each.expert_id for each in await handing.list_requests()] == ["desk", "billing"]
        branch = await session.branch()
        early = await session.branch(after_turn=(await session.list_turns())[0])
    async with App(database) as app:
        for id, who in (session.id, "billing"), (branch.id, "billing"), (early.id, "desk"):
            resumed = await app.resume_session(team, id)
            assert (await resumed.get_speaker(), await ask(resumed, "?")) == (who, f"{who} here")
        session = await app.resume_session(team, session.id)
        wrote = [m.expert_id for m in await messages(session) if m.role == "assistant"]
        assert wrote == ["desk", "desk", "billing", "billing", "billing"]
        assert len(await session.get_message_history(Scope.all())) == 1
        assert await ask(session, "To desk") == "desk here"
    first = billing.model.requests[0]
    assert (first.instructions, first.messages[0].text) == ("Be billing.", "Hi")
    assert {"invoices", "hand_off", "spawn_expert"} <= set(first.tools)


@pytest.mark.sqlite
async def test_a_rewind_gives_the_conversation_back(database):
    async with App(database) as app:
        session, turn = await begin(app, team_of(), "To billing")
        await turn.result()
        await session.rewind(before=turn)
        assert await ask(await session.branch(), "?") == await ask(session, "?") == "desk here"


@pytest.mark.sqlite
async def test_only_those_who_are_listed_can_be_named(database):
    async with App(database) as app:
        session = await app.create_session(team_of())
        assert await ask(session, "To legal") == "desk here"
        [refusal] = await results(session)
    assert json.loads(refusal.text)["error"] == "not_authorized"


@pytest.mark.sqlite
async def test_a_turn_has_ten_hand_offs_at_most(database):
    def passing(id, to):
        def reply(request):
            refused = any(result.is_error for result in request.results)
            return f"{id} is stuck" if refused else call("hand_off", expertId=to)

        return Expert(id, model=ScriptedModel(reply))

    async with App(database) as app:
        session, turn = await begin(
            app, team_of(passing("desk", "billing"), passing("billing", "desk"))
        )
        assert await turn.result() == "desk is stuck"
        assert [r.outcome for r in await results(session)] == ["ok"] * 10 + ["error"]


@pytest.mark.sqlite
async def test_calls_beside_a_hand_off_run_as_the_one_who_made_them(database):
    def mine(context: ToolContext) -> str:
        return context.expert_id

    model = ScriptedModel([call("hand_off", expertId="billing"), call("mine")])
    async with App(database) as app:
        session, turn = await begin(app, team_of(Expert("desk", model=model, tools=[mine])))
        assert await turn.result() == "billing here"
        assert (await results(session))[1].text == "desk"


@pytest.mark.sqlite
async def test_a_speaker_has_the_coordinators_authority_and_a_member_has_no_hand_off(database):
    def reply(request):
        if request.prompt == "As a member":
            return str("hand_off" in request.tools)
        if len(request.messages) == 3:
            return call("spawn_expert", expertId="billing", task="As a member")
        return "Done."

    async with App(database) as app:
        team = team_of(billing=Expert("billing", model=ScriptedModel(reply)))
        session, turn = await begin(app, team, "To billing")
        await turn.result()
        _, member = await session.get_message_history(Scope.all())
    assert member.messages[-1].text == "False"


@pytest.mark.sqlite
async def test_every_speaker_owes_the_same_kind_of_answer_and_screens_input(database):
    class Answer(BaseModel):
        text: str

    redact = hook(on_input=lambda _, content: content.text.replace("!", ""))
    billing = Expert("billing", model=ScriptedModel(lambda _: '{"text": "Paid."}'), hooks=[redact])
    async with App(database) as app:
        team = team_of(speaker("desk", output_type=Answer), billing)
        assert await app.run(team, "To billing!") == Answer(text="Paid.")


@pytest.mark.sqlite
async def test_the_coordinator_stands_in_for_a_speaker_that_a_deploy_removed(database):
    async with App(database) as app:
        session, turn = await begin(app, team_of(), "To billing")
        await turn.result()
        smaller = Team("support", speaker("desk"), [speaker("legal")])
        assert await ask(await app.resume_session(smaller, session.id), "?") == "desk here"


@pytest.mark.sqlite
async def test_another_providers_model_reads_the_conversation(database, provider):
    provider.script([Think("Hm"), Call("hand_off", {"expertId": "billing"})], "Paid.")
    desk, billing = (
        Expert("desk", model=MODELS["anthropic"]),
        Expert("billing", model=MODELS["responses"]),
    )
    async with App(database) as app:
        assert await app.run(team_of(desk, billing), "Hi") == "Paid."
    assert [request.format for request in provider.requests] == ["anthropic", "responses"]


@pytest.mark.parametrize(
    ("handoff", "words"),
    [
        ({"desk": ["billing", "biling"]}, r"names 'biling' \(at \['desk'\]\[1\]\)"),
        ({"dsk": ["billing"]}, "names 'dsk'"),
        ({"desk": ["desk"]}, "to itself"),
        ({"desk": "billing"}, "to a list of ids"),
        ({"billing": ["desk"]}, "needs an entry for 'desk'"),
        ({"desk": ["coder"]}, "keeps its own conversation"),
    ],
)
def test_a_mistake_is_refused_by_name(handoff, words):
    members = [echoing(id="billing"), Expert("coder", runtime=ACP(["harness"]))]
    with pytest.raises(DefinitionError, match=words):
        Team("support", echoing(), members, handoff=handoff)
