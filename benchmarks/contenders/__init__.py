"""Retinue and its peers, each behind the same two calls.

A contender's `start(name, past)` gives a session that already has `past` turns, as a function from
a prompt to its answer. Its model is a `Script`, or a provider's API on loopback.
"""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from pkgutil import resolve_name
from typing import Literal, NamedTuple

from benchmarks.script import Script

Ask = Callable[[str], Awaitable[str]]
Start = Callable[[str, int], Awaitable[Ask]]
Api = Literal["openai", "anthropic"]

MODELS = {"openai": "gpt-4.1", "anthropic": "claude-haiku-4-5", "openai-chat": "gpt-4.1"}
TITLES = {"openai": "OpenAI", "anthropic": "Anthropic", "openai-chat": "Chat Completions"}


class Contender(NamedTuple):
    title: str
    opener: str  # Imported only in the process that measures it.
    startup: str  # The least that imports it, and builds an agent with the tool `f`.
    durable: bool = True
    apis: tuple[Api, ...] = ("openai", "anthropic")

    def open(self, folder: Path, model: Script | Api) -> AbstractAsyncContextManager[Start]:
        return resolve_name(f"{__name__}.{self.opener}")(folder, model)


_LANGGRAPH = """
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
StateGraph(MessagesState).add_node(f).add_edge(START, "f").compile()
"""

CONTENDERS = {
    "retinue": Contender(
        "Retinue",
        "retinue:embedded",
        "from retinue import App, Expert; Expert('a', tools=[f]); App('a.db')",
    ),
    "langgraph": Contender("LangGraph", "langgraph:whole", _LANGGRAPH),
    "langgraph-delta": Contender("LangGraph, DeltaChannel", "langgraph:delta", _LANGGRAPH),
    "agents": Contender(
        "OpenAI Agents SDK",
        "agents:with_sqlite",
        "from agents import Agent, function_tool; Agent('a', tools=[function_tool(f)])",
        apis=("openai",),
    ),
    "dbos": Contender(
        "Pydantic AI on DBOS",
        "dbos:durable",
        "from pydantic_ai import Agent; import pydantic_ai.durable_exec.dbos; Agent(tools=[f])",
    ),
    "pydantic-ai": Contender(
        "Pydantic AI, in memory",
        "pydantic_ai:plain",
        "from pydantic_ai import Agent; Agent(tools=[f])",
        durable=False,
    ),
}
