"""LangGraph with its SQLite saver, which it waits for after each step.

The graph is two plain nodes, with neither a prebuilt agent nor a `ToolNode`, and the script is
called with no chat model around it. It runs on threads, which is quicker than with the async saver.
"""

from asyncio import to_thread
from contextlib import asynccontextmanager
from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.graph.message import _messages_delta_reducer  # As its documentation has it.

from benchmarks.contenders import MODELS
from benchmarks.script import INSTRUCTIONS, Script, exchanges, look_up, result_of


class DeltaState(TypedDict):
    messages: Annotated[list, DeltaChannel(_messages_delta_reducer)]


def _text_of(message):
    return message.content or message.tool_calls[0]["args"]["key"]


def _call(turn):
    call = {"id": turn.call_id, "name": "look_up", "args": {"key": turn.key}}
    return AIMessage("", tool_calls=[call])


def _messages(turn):
    result = ToolMessage(turn.result, tool_call_id=turn.call_id)
    return HumanMessage(turn.prompt), _call(turn), result, AIMessage(turn.answer)


def _scripted(script):
    def think(state):
        turn, answering = script.read(state["messages"], _text_of)
        return {"messages": [AIMessage(turn.answer) if answering else _call(turn)]}

    return think


def _provided(api):
    from langchain_anthropic import ChatAnthropic
    from langchain_openai import ChatOpenAI

    if api == "openai":
        chat = ChatOpenAI(model=MODELS[api], use_responses_api=True).bind_tools([look_up])
    else:
        chat = ChatAnthropic(model=MODELS[api], max_tokens=4096).bind_tools([look_up])

    def think(state):
        return {"messages": [chat.invoke([SystemMessage(INSTRUCTIONS), *state["messages"]])]}

    return think


def _act(state):
    [call] = state["messages"][-1].tool_calls
    return {"messages": [ToolMessage(result_of(**call["args"]), tool_call_id=call["id"])]}


def _next(state):
    return "act" if state["messages"][-1].tool_calls else END


@asynccontextmanager
async def _open(folder, model, schema):
    builder = StateGraph(schema)
    builder.add_node("think", _scripted(model) if isinstance(model, Script) else _provided(model))
    builder.add_node("act", _act)
    builder.add_edge(START, "think").add_conditional_edges("think", _next).add_edge("act", "think")

    async def start(name, past):
        config = {"configurable": {"thread_id": name}}
        if messages := [message for turn in exchanges(name, past) for message in _messages(turn)]:
            graph.update_state(config, {"messages": messages}, as_node="think")

        async def ask(prompt):
            update = {"messages": [HumanMessage(prompt)]}
            state = await to_thread(graph.invoke, update, config, durability="sync")
            return state["messages"][-1].text

        return ask

    with SqliteSaver.from_conn_string(str(folder / "langgraph.db")) as saver:
        graph = builder.compile(checkpointer=saver)
        yield start


def whole(folder, model):
    return _open(folder, model, MessagesState)


def delta(folder, model):
    return _open(folder, model, DeltaState)
