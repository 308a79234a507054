"""`on_input`, and `prompt(context=)`."""

import asyncio

import pytest

from retinue import (
    App,
    Expert,
    Image,
    InvalidInput,
    LimitExceeded,
    Limits,
    Message,
    Reject,
    Rejected,
    RequestConflict,
    Retry,
    Team,
    Text,
    ToolContext,
)
from retinue.testing import ManualClock, ScriptedModel, call
from tests.app.support import Gate, ask, begin, caller, messages, said, stored
from tests.control.support import PNG, echoing, facts, hook, rulings

REDACT = hook("Redact", on_input=lambda _, content: content.map_text(lambda t: t.replace("7", "#")))


async def test_the_apps_hooks_come_first_and_each_sees_the_last_ones_result(database):
    async def own(context, content):
        return f"{content.text} own"

    first = hook("First", on_input=lambda _, content: f"{content.text} app")
    silent = hook("Silent", on_input=lambda *_: None)
    async with App(database, hooks=[first]) as app:
        session = await app.create_session(echoing(silent, hook("Own", on_input=own)))
        assert await ask(session, "Hi") == "desk: Hi app own"
        [queued], ruled = await facts(session, "run.queued"), await facts(session, "hook.ruled")
    assert [(each.hook, each.commit_cursor) for each in ruled] == [
        ("First", queued.commit_cursor),
        ("Own", queued.commit_cursor),
    ]


@pytest.mark.sqlite
async def test_mapping_the_text_keeps_the_attachments(database):
    async with App(database) as app:
        session = await app.create_session(echoing(REDACT))
        await ask(session, ["Card 77", Image(PNG, "image/png")])
        assert (await messages(session))[0].parts == (Text("Card ##"), Image(PNG, "image/png"))


def _raises(context, content):
    raise ValueError(content.text)


@pytest.mark.parametrize(
    ("method", "code", "words"),
    [
        (lambda *_: Reject("No cards."), "rejected", "No cards."),
        (_raises, "hook_failed", "It raised ValueError."),
        (lambda *_: 5, "hook_failed", "not a prompt"),
        (lambda *_: " ", "hook_failed", "blank"),
        (lambda *_: Retry("Again."), "hook_failed", "not a prompt"),
    ],
)
async def test_a_prompt_that_is_stopped_stores_nothing(database, method, code, words):
    async with App(database) as app:
        session = await app.create_session(echoing(hook(on_input=method)))
        before = await stored(app)
        with pytest.raises(Rejected, match=words) as raised:
            await session.prompt("Card 77", request_id="r")
        assert (raised.value.code, raised.value.hook) == (code, "House")
        assert "77" not in str(raised.value)
        assert await stored(app) == before


@pytest.mark.sqlite
async def test_a_hook_that_hangs_fails_at_its_limit_and_holds_no_lock_meanwhile(database):
    gate, clock = Gate(), ManualClock()

    async def hang(context, content):
        await gate.wait()

    async with App(database, clock=clock, limits=Limits(hook_time=5)) as app:
        session = await app.create_session(echoing(hook(on_input=hang)))
        prompting = asyncio.create_task(session.prompt("Hi"))
        await gate.reached.wait()
        await session.update(title="Still writable")
        clock.advance(5)
        with pytest.raises(Rejected, match="longer than 5 s") as raised:
            await prompting
    assert (raised.value.code, gate.cancellations) == ("hook_failed", 1)


async def test_a_handle_without_the_hook_takes_no_prompt_or_steer(database):
    gate = Gate()
    guarded = caller([call("wait")], gate.wait, hooks=[REDACT])
    async with App(database) as app, App(database) as other:
        session, turn = await begin(app, guarded)
        await gate.reached.wait()
        branch = await session.branch()
        for handle in (
            await other.get_session(session.id),
            await other.get_session(branch.id),
            await other.resume_session(caller([]), session.id),
        ):
            with pytest.raises(Rejected, match="Redact") as raised:
                await handle.prompt("Card 77")
            assert raised.value.code == "hook_missing"
        with pytest.raises(Rejected, match="Redact"):
            await (await handle.get_turn(turn.id)).steer("Card 77", delivery="next_boundary")
        await turn.steer("Card 77", delivery="next_boundary")
        gate.opened.set()
        assert await turn.result() == "CARD ##"


async def test_a_hook_that_a_deploy_adds_is_required_from_then_on(database):
    async with App(database) as old, App(database) as new:
        session = await old.create_session(echoing())
        await ask(session, "Before")
        await new.resume_session(echoing(REDACT), session.id)
        with pytest.raises(Rejected, match="Redact"):
            await session.prompt("Card 77")


async def test_an_app_that_only_commits_screens_with_the_experts_that_it_is_given(database):
    desk = echoing(REDACT)
    async with App(database) as app, App(database, experts=[desk], drive=False) as front:
        session = await app.create_session(desk)
        assert await ask(await front.get_session(session.id), "Card 77") == "desk: Card ##"


async def test_a_repeated_prompt_is_not_screened_again(database):
    seen = []

    def stamp(context, content):
        seen.append(content.text)
        return f"Message {len(seen)}"

    async with App(database) as app:
        session = await app.create_session(echoing(hook(on_input=stamp)))
        first = await session.prompt("Hi", request_id="r")
        assert (await session.prompt("Hi", request_id="r")).id == first.id
        with pytest.raises(RequestConflict):
            await session.prompt("Bye", request_id="r")
        assert (seen, await first.result()) == (["Hi"], "desk: Message 1")


@pytest.mark.sqlite
async def test_an_imported_history_is_input_too(database):
    history = [Message("user", (Text("Card 77"),)), Message("assistant", (Text("Got it."),))]
    async with App(database) as app:
        session = await app.create_session(echoing(REDACT), history=history)
        assert await said(session) == [("user", "Card ##"), ("assistant", "Got it.")]
        assert await rulings(session) == [("Redact", "on_input", "replaced")]
        strict = echoing(hook(on_input=lambda *_: Reject("No.")), id="strict")
        with pytest.raises(Rejected, match=r"history\[0\]"):
            await app.create_session(strict, history=history)
        assert len(await app.list_sessions()) == 1


async def test_a_turns_context_reaches_hooks_instructions_and_members_after_a_restart(database):
    seen = {}

    def note(where, context):
        seen[where] = context.turn, context.turn_id, context.request_id, context.expert_id

    def look(context: ToolContext) -> str:
        note("tool", context)
        return "ok"

    def instructions(context):
        note("instructions", context)
        return ""

    aide = Expert("aide", model=ScriptedModel(call("look"), "Seen."), tools=[look])
    spawn = call("spawn_expert", expertId="aide", task="Look.")
    lead = Expert(
        "lead",
        model=ScriptedModel(lambda request: "Done." if request.messages[1:] else spawn),
        instructions=instructions,
        hooks=[hook(on_input=lambda context, _: note("hook", context))],
    )
    team = Team("team", lead, [aide])
    async with App(database, drive=False) as app:
        session = await app.create_session(team)
        turn = await session.prompt("Go", request_id="r", context={"tier": ["gold"]})
    async with App(database) as app:
        session = await app.resume_session(team, session.id)
        await (await session.get_turn(turn.id)).result()
        given = {"tier": ["gold"]}, turn.id, "r"
        assert seen == {
            "hook": (*given, "lead"),
            "instructions": (*given, "lead"),
            "tool": (*given, "aide"),
        }
        await ask(session, "Again")
        assert seen["instructions"][0] == {}


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"context": [1]}, InvalidInput, "Context must be a mapping"),
        ({"context": {"at": object()}}, InvalidInput, "Context must be JSON"),
        ({"context": {"a": "x" * 10**6}}, LimitExceeded, "Context is over"),
        ({"on_busy": "wait"}, InvalidInput, "on_busy must be one of"),
    ],
)
async def test_a_bad_option_is_refused_by_name(database, options, error, words):
    async with App(database) as app:
        session = await app.create_session(echoing())
        with pytest.raises(error, match=words):
            await session.prompt("Hi", **options)
        assert await session.list_turns() == []


async def test_a_worker_that_drives_with_a_new_hook_requires_it(database):
    async with App(database, drive=False) as front:
        session = await front.create_session(echoing())
        async with App(database, experts=[echoing(REDACT)]):
            await ask(session, "Before it has driven")
            with pytest.raises(Rejected, match="Redact"):
                await session.prompt("Card 77")


@pytest.mark.sqlite
async def test_what_is_kept_of_a_replaced_prompt_depends_on_a_key(database, monkeypatch):
    async def checksum_under(key, folder):
        monkeypatch.setenv("RETINUE_SECRET_KEY", key * 32)
        async with App(f"{database}.{folder}") as app:
            session = await app.create_session(echoing(REDACT), session_id="s")
            await session.prompt("PIN 77")
            return (await facts(session, "run.queued"))[0].checksum

    assert (
        await checksum_under("a", 1) == await checksum_under("a", 2) != await checksum_under("b", 3)
    )
