"""The real opencode, on a loopback model: `with_opencode.py SCENARIO FOLDER`.

It is a script so that all of it can run in a namespace that has no network.
"""

import asyncio
import json
import sys
from pathlib import Path

import psutil

from retinue import ACP, App, Expert, Scope, Team
from retinue.testing import ScriptedModel, call
from tests.acp.waiting import ask, gone
from tests.support.provider import KEY, Call, Provider

OFF = ["AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "CLAUDE_CODE"]


def opencode(provider, script):
    provider.script(lambda request: script(request) if request.tools else "A title")
    model = {"cost": {"input": 1, "output": 2}, "limit": {"context": 10**5, "output": 1000}}
    loopback = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{provider.url}/v1", "apiKey": KEY},
        "models": {"model": model},
    }
    config = {"model": "l/model", "provider": {"l": loopback}, "permission": {"edit": "ask"}}
    env = {f"OPENCODE_DISABLE_{part}": "1" for part in [*OFF, "EXTERNAL_SKILLS"]}
    env["OPENCODE_CONFIG_CONTENT"] = json.dumps(config)
    return Expert("coder", runtime=ACP("opencode acp", env=env))


def coding(request):
    if request.items[-1].kind == "result":
        return "Edited."
    if "Edit" in request.prompt:
        return Call(
            "write", {"filePath": "outputs/word.txt", "content": request.prompt.split()[-1]}
        )
    return "Remembered: " + " / ".join(i.text for i in request.of("text") if i.role == "user")


async def as_member(provider, folder):
    made = {}
    asked, steered = asyncio.Event(), asyncio.Event()

    async def steer(request):
        made.update(json.loads(request.results[0].text))
        await asked.wait()
        return [
            call(
                "steer_expert", invocationId=made["invocationId"], instruction="Recap.", delivery=d
            )
            for d in ("next_boundary", "after_current")
        ]

    def steering_done(request):
        made["steers"] = [json.loads(result.text).get("error") for result in request.results]
        steered.set()
        return "Waiting."

    def follow_up(task):
        go_on = lambda _: call("continue_expert", contextId=made["contextId"], task=task)  # noqa: E731
        return [go_on, "Waiting.", lambda request: request.prompt]

    lead = ScriptedModel(
        call("spawn_expert", expertId="coder", task="Edit the file to say plum"),
        steer,
        steering_done,
        lambda request: request.prompt,
        *follow_up("Edit the file to say fig"),
        *follow_up("What do you remember?"),
    )
    team = Team("team", Expert("lead", model=lead), [opencode(provider, coding)])

    async with App(folder / "db") as app:
        session = await app.create_session(team)
        turn = await session.prompt("Go.")
        ticket = await first_ticket(turn)
        assert "plum" in ticket.arguments["diff"] and not await session.list_outputs()
        asked.set()
        await steered.wait()
        assert made["steers"] == ["runtime_unsupported", None]
        await session.approve(ticket.id)
        assert "plum / Recap." in await turn.result()
        assert await session.read_output("word.txt") == b"plum"
        assert not psutil.Process().children()

    async with App(folder / "db") as app:
        session = await app.resume_session(team, session.id)
        turn = await session.prompt("Again.")
        await first_ticket(turn)
        [process] = [p for p in psutil.Process().children(True) if "opencode" in p.name()]
        process.kill()
        assert "step_indeterminate" in await turn.result()
        assert (
            await session.list_tickets() == [] and await session.read_output("word.txt") == b"plum"
        )

        assert "plum / Recap. / Edit the file to say fig" in await ask(session, "Ask it.")
        assert "<conversation>" not in str(provider.requests[-1].items)  # Its own memory.
        [thread] = await session.get_message_history(Scope.expert("coder"))
        assert [message.text for message in thread.messages].count("Edited.") == 1
        usage = await session.get_usage()
        assert usage.partial and usage.cost > 0


async def first_ticket(turn):
    async for item in turn.subscribe_output(Scope.all()):
        assert item.value != "failed", f"The run of {item.expert_id} failed."
        if item.channel == "ticket":
            return item.value
    raise AssertionError(await turn.result())


def leading(request):
    """Uses each of the six: it starts a scout, corrects it, stops it and asks it again."""
    results = [json.loads(item.text) for item in request.of("result")]
    if not results:
        return Call("retinue_spawn_expert", {"expertId": "scout", "task": "Weather?"})
    run, context = {"invocationId": results[0]["invocationId"]}, results[0]["contextId"]
    match len(results):
        case 1:
            return Call("retinue_list_agents", {})
        case 2:
            steering = {"instruction": "Hurry.", "delivery": "next_boundary"}
            return Call("retinue_steer_expert", run | steering)
        case 3:
            return Call("retinue_interrupt_expert", run)
        case 4:
            return Call("retinue_continue_expert", {"contextId": context, "task": "Guess."})
        case 5:
            runs = [results[0]["invocationId"], results[4]["invocationId"]]
            return Call("retinue_wait_experts", {"invocationIds": runs})
    return " ".join(each.get("output") or each["status"] for each in results[-1]["completed"])


async def as_root(provider, folder):
    async def scouting(request):
        if "Guess." not in request.prompt:
            await asyncio.Event().wait()
        return "Sunny."

    scout = Expert("scout", model=ScriptedModel(scouting, scouting, scouting))
    async with App(folder / "db") as app:
        session = await app.create_session(Team("team", opencode(provider, leading), [scout]))
        assert await ask(session, "Go.") == "interrupted Sunny."
        events = await session.list_events()
        results = [event.result for event in events if event.type == "call.finished"]
        assert len({result.name for result in results}) == len(results) == 6
        assert {result.outcome for result in results} == {"ok"}
        await gone(*psutil.Process().children(recursive=True))


if __name__ == "__main__":
    with Provider() as provider:
        asyncio.run(globals()[sys.argv[1]](provider, Path(sys.argv[2])))
