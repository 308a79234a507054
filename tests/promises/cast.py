"""The experts of the stored databases. Later versions must be able to go on with their sessions."""

import json
import sys
from pathlib import Path

from pydantic_ai.exceptions import ModelHTTPError

from retinue import ACP, Expert, Flow, Hook, MCPServer, Retry, Team, flow, tool, workspace_tools
from retinue.testing import ScriptedModel, call, think

SECRET_KEY = "the-key-of-the-stored-databases-which-guard-nothing"
API_KEY = "the API key of the stored databases"
TESTS = Path(__file__).parents[1]


@tool(approval=True)
def book(city: str) -> str:
    """Book a hotel."""
    return f"Booked in {city}."


def brochure() -> str:
    """Too long to be stored in a row."""
    return "Come and stay. " * 3000


def lead(request):
    """A prompt is `spawn TASK`, `continue THREAD TASK`, or `fail`."""
    if request.results:
        return "Handed on."
    match request.prompt.split():
        case ["spawn", task]:
            return [think("For the clerk."), call("spawn_expert", expertId="clerk", task=task)]
        case ["continue", thread, task]:
            return call("continue_expert", contextId=thread, task=task)
        case ["fail"]:
            raise ModelHTTPError(400, "scripted", "A bad request.")
    report = next(m.text for m in reversed(request.messages) if '"completed"' in m.text)
    return json.loads(report.splitlines()[1])["completed"][0]["output"]


def clerk(request):
    if request.results:
        return request.results[0].text
    if request.prompt == "recall":
        return request.messages[0].text
    write = call("write", file_path="outputs/plan.txt", content="Go by train.")
    return [call("book", city=request.prompt), call("brochure"), write]


def office(*skills):
    tools = [book, brochure, *workspace_tools("write")]
    member = Expert("clerk", model=ScriptedModel(clerk), tools=tools, skills=skills)
    return Team("office", Expert("lead", model=ScriptedModel(lead)), [member])


reader = Expert("reader", model=ScriptedModel(lambda _: "In short: words."), context_window=2000)
counter = Expert("counter", model=ScriptedModel("Three.", "[3]"), output_type=list[int])
coder = Expert(
    "coder", runtime=ACP([sys.executable, "-I", "-S", TESTS / "acp/harness.py"], sandboxed=False)
)
caller = Expert(
    "caller",
    model=ScriptedModel(call("t__echo", text="Hello"), "It echoed."),
    tools=[MCPServer("t", command=[sys.executable, str(TESTS / "mcp/server.py"), "stdio"])],
)


class House(Hook):
    def on_input(self, context, content):
        return content.text.replace("7", "#")

    def after_model(self, context, reply):
        return Retry("Promise nothing.") if "promise" in reply.text else None

    def after_tool(self, context, call, result):
        return None


def down(request):
    raise ModelHTTPError(503, "scripted", "It is down.")


def teller(request):
    if request.prompt.startswith("Promise nothing"):
        return call("book", city="Rome") if not request.results else request.results[0].text
    return "I promise."


support = Team(
    "support",
    Expert("desk", model=ScriptedModel(call("hand_off", expertId="teller")), hooks=[House()]),
    [
        Expert(
            "teller",
            model=ScriptedModel(down),
            fallback=[ScriptedModel(teller)],
            tools=[book],
            hooks=[House()],
        )
    ],
    handoff={"desk": ["teller"]},
)


echo = Expert("echo", model=ScriptedModel(lambda request: request.prompt))


@flow(experts=[echo])
async def errand(flow: Flow, city: str) -> str:
    loud = await flow.step("upper", str.upper, await flow.run("echo", echo, city, thread="t"))
    await flow.sleep("nap", 0)
    return loud * await flow.ask("times", "How often?", int)


def refuse(session_id, event):
    raise RuntimeError("Not now")
