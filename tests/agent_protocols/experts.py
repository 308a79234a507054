"""The operator's file of these tests."""

import asyncio
from pathlib import Path

from pydantic import BaseModel

from retinue import Expert, ExternalTool, Team, ToolContext, tool, workspace_tools


class Total(BaseModel):
    sum: int


def add(a: int, b: int) -> int:
    """Add two numbers."""
    print("This must not reach a client on standard output.", flush=True)
    return a + b


@tool(approval=True)
def book(city: str) -> str:
    """Book a hotel."""
    return f"Booked in {city}."


async def wait_for(context: ToolContext, file: str) -> str:
    """Wait until a file exists."""
    context.progress("Waiting")
    while not Path(file).exists():
        await asyncio.sleep(0.01)
    return "It is there."


ask_user = ExternalTool("ask_user", "Ask the user.", {"type": "object"})

clerk = Expert("clerk", description="Sums and books", tools=[add, book, wait_for, ask_user])
office = Team("office", Expert("manager", instructions="Delegate."), [clerk])
writer = Expert("writer", tools=workspace_tools(without=["bash"]))
careful = Expert("careful", tools=workspace_tools("write", approval=["write"]))
counter = Expert("counter/€", output_type=Total)

# MCP's conformance suite calls tools by these names.
_NAMES = "simple_text", "image_content", "embedded_resource", "multiple_content_types"
fixtures = [
    Expert(f"test_{name}", tools=[add, *workspace_tools()])
    for name in (*_NAMES, "error_handling", "tool_with_progress")
] + [Expert("test_elicitation", tools=[book])]

EXPERTS = [clerk, office, writer, counter, *fixtures]
