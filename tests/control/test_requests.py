"""`turn.list_requests()`, held against what a model really got."""

import json

import pytest

from retinue import App, Expert, Image, Launcher, Limits, Reject
from retinue.testing import ScriptedModel, call
from tests.app.support import Gate, ask, begin, caller
from tests.control.support import PNG, echoing, every_byte, facts, hook
from tests.support.provider import MODELS, Status


def long() -> str:
    """Say a lot."""
    return "word " * 150


async def test_it_is_what_the_model_got_through_clipping_and_summaries(database):
    def reply(request):
        if "You summarise" in request.instructions:
            return "A summary."
        return "Done." if request.results else call("long")

    model = ScriptedModel(reply, record=True)
    expert = Expert(
        "desk",
        model=model,
        tools=[long],
        instructions=lambda context: f"Mood {context.turn['mood']}",
        context_window=900,
    )
    async with App(database, limits=Limits(shown_output_bytes=512)) as app:
        session = await app.create_session(expert)
        for number in range(10):
            await (await session.prompt(f"Go {number}", context={"mood": number % 2})).result()
        assert await facts(session, "thread.summarised")
    async with App(database, drive=False) as app:
        turns = await (await app.get_session(session.id)).list_turns()
        listed = [request for turn in turns for request in await turn.list_requests()]
    assert [(r.instructions, [t.name for t in r.tools], r.messages) for r in listed] == [
        (r.instructions, r.tools, r.messages) for r in model.requests
    ]
    assert (listed[0].tools[0].description, listed[1].reply.text) == ("Say a lot.", "Done.")
    times = [time for request in listed for time in (request.began_at, request.ended_at)]
    assert times == sorted(times)
    assert all(request.began_at < request.ended_at for request in listed)


@pytest.mark.sqlite
async def test_instructions_and_schemas_are_stored_once(database):
    expert = echoing(instructions=lambda context: f"Mood {context.turn['mood']}", tools=[long])
    async with App(database) as app:
        session = await app.create_session(expert)
        for number in range(6):
            await (await session.prompt("Hi", context={"mood": number % 2})).result()
        log = str(await session.list_events())
    assert [log.count(text) for text in ("Mood 0", "Mood 1", "Say a lot.")] == [1, 1, 1]


@pytest.mark.sqlite
async def test_settings_are_kept_without_their_secrets(database, provider):
    provider.script("Hi.")
    settings = {"max_tokens": 99, "extra_headers": {"x-gateway": "hunter2"}}
    async with App(database) as app:
        _, turn = await begin(app, Expert("desk", model=MODELS["chat"], model_settings=settings))
        await turn.result()
        [request] = await turn.list_requests()
        assert b"hunter2" not in every_byte(app, database)
    assert request.settings == {"max_tokens": 99, "extra_headers": "[secret]"}
    assert json.loads(json.dumps(dict(request)))["reply"]["parts"][0]["text"] == "Hi."


@pytest.mark.sqlite
async def test_a_refused_attempt_shows_what_it_held_and_the_next_what_it_left_out(
    database, provider
):
    provider.script(lambda r: Status(400, "Could not process image") if r.of("file") else "Text.")
    async with App(database) as app:
        expert = Expert("desk", model=MODELS["anthropic"])
        _, turn = await begin(app, expert, ["See", Image(PNG, "image/png")])
        await turn.result()
        refused, answered = await turn.list_requests()
    assert (refused.fault.code, answered.fault) == ("model_rejected", None)
    assert Image(PNG, "image/png") in refused.messages[0].parts
    assert Image(PNG, "image/png") not in answered.messages[0].parts


@pytest.mark.sqlite
async def test_a_request_that_was_cut_or_rejected_says_so(database):
    gate = Gate()

    strict = hook(
        before_model=lambda _, request: request.replace(note="A note"),
        after_model=lambda *_: Reject("No."),
    )
    model = ScriptedModel(lambda request: gate.wait() if len(request.messages) < 3 else "Bad")
    async with App(database) as app:
        session, first = await begin(app, Expert("desk", model=model, hooks=[strict]))
        await gate.reached.wait()
        second = await session.prompt("Next", on_busy="interrupt")
        await second.settled()
        [cut], [rejected] = await first.list_requests(), await second.list_requests()
    assert (cut.fault.code, cut.note, cut.usage.estimated) == ("request_cut", "A note", True)
    assert (rejected.fault.code, rejected.reply, rejected.note) == ("rejected", None, "A note")


@pytest.mark.sqlite
async def test_members_requests_are_among_them(database):
    aide = echoing(id="aide", instructions="Help.")
    lead = caller([call("spawn_expert", expertId="aide", task="Look")], *Launcher([aide]).tools)
    async with App(database) as app:
        session, turn = await begin(app, lead)
        await turn.result()
        await ask(session, "Later")
        [request] = [each for each in await turn.list_requests() if each.expert_id == "aide"]
    assert (request.instructions, request.reply.text) == ("Help.", "aide: Look")
