"""The operator's file of these tests' server."""

import asyncio
from pathlib import Path

from pydantic import BaseModel

from retinue import Expert, ExternalTool, Team, ToolContext, tool


class Total(BaseModel):
    sum: int


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@tool(approval=True, approval_timeout=3600)
def book(city: str) -> str:
    """Book a hotel."""
    return f"Booked in {city}."


@tool(approval=True, approval_timeout=0.3)
def hurry() -> str:
    """Do something that cannot wait."""
    return "Done."


async def wait_for(context: ToolContext, file: str) -> str:
    """Wait until a file exists."""
    context.progress("Waiting")
    while not Path(file).exists():
        await asyncio.sleep(0.01)
    return "It is there."


ask_user = ExternalTool("ask_user", "Ask the user.", {"type": "object"})

clerk = Expert("clerk", description="Sums and books", tools=[add, book, hurry, wait_for, ask_user])
office = Team("office", Expert("manager", instructions="Delegate."), [clerk])

EXPERTS = [clerk, office, Expert("counter", output_type=Total)]
