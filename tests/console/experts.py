"""The operator's file of the console's server."""

from retinue import Expert, ExternalTool, Flow, Hook, Reject, Team, flow, tool, workspace_tools


def echo(text: str) -> str:
    """Say it back."""
    return text


@tool(approval=True)
def book(city: str, nights: int = 1) -> str:
    """Book a hotel."""
    return f"Booked in {city}."


ask_user = ExternalTool("ask_user", "Ask the user.", {"type": "object"})

clerk = Expert(
    "clerk",
    description="Books hotels, and keeps notes",
    instructions="You are the clerk.",
    tools=[echo, book, ask_user, *workspace_tools("write")],
)
office = Team("office", Expert("manager", instructions="You are the manager."), [clerk])


class NoShouting(Hook):
    def before_tool(self, context, call):
        if (text := call.arguments["text"]).isupper():
            return call.replace(arguments={"text": text.lower()})
        return Reject(f"Too loud: {text}")


porter = Expert("porter", instructions="You are the porter.", tools=[echo], hooks=[NoShouting()])
desk = Expert("desk", instructions="You are the desk.")
lobby = Team("lobby", desk, [porter], handoff={"desk": ["porter"]})


@flow
async def trip(flow: Flow, key: str) -> str:
    """It asks for one booking at once, and for another after an answer."""

    async def later() -> str:
        return await flow.step("second", book, await flow.ask("where else?", "Where else?", str))

    await flow.step(key, echo, "Packed")
    await flow.gather(flow.step("first", book, "Oslo"), later())
    await flow.sleep("rest", 3600)
    return "Home"


EXPERTS = [clerk, office, lobby, trip]
