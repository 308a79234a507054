"""The official A2A client, pointed at one of the server's agents."""

from contextlib import asynccontextmanager
from urllib.parse import quote
from uuid import uuid4

import httpx2
from a2a import types as a2a
from a2a.client import A2ACardResolver, ClientConfig, ClientFactory
from google.protobuf.json_format import ParseDict

from tests.support.plain_http import PLAIN


def url_of(server, agent="clerk"):
    return f"{server.url}/v1/retinue/agents/{quote(agent, safe='')}/a2a"


@asynccontextmanager
async def connect(server, agent="clerk", key=None, version="1.0", **config):
    headers = {"authorization": f"Bearer {key or server.key}"}
    async with httpx2.AsyncClient(headers=headers, **PLAIN) as http:
        card = await A2ACardResolver(http, url_of(server, agent)).get_agent_card()
        [interface] = [x for x in card.supported_interfaces if x.protocol_version == version]
        card.ClearField("supported_interfaces")
        card.supported_interfaces.append(interface)
        yield ClientFactory(ClientConfig(httpx_client=http, **config)).create(card)


def request(*parts, id=None, task=None, context=None, **configuration):
    def part(given):
        if isinstance(given, dict):
            return ParseDict({"data": given}, a2a.Part())
        return a2a.Part(text=given) if isinstance(given, str) else given

    message = a2a.Message(
        message_id=id or uuid4().hex,
        role=a2a.Role.ROLE_USER,
        parts=map(part, parts),
        task_id=task and task.id,
        context_id=context,
    )
    return a2a.SendMessageRequest(message=message, configuration=configuration)


async def send(client, *parts, **options):
    """The task as it stands when the response has ended."""
    events = [event async for event in client.send_message(request(*parts, **options))]
    return await get(client, events[0].task)


async def get(client, task):
    return await client.get_task(a2a.GetTaskRequest(id=task.id))


def state(task):
    return a2a.TaskState.Name(task.status.state).removeprefix("TASK_STATE_")


def answer(task):
    return "".join(part.text for part in task.artifacts[0].parts)


def streamed(events):
    """The answer, put together as the protocol says."""
    text = ""
    for update in (event.artifact_update for event in events):
        if update.artifact.artifact_id == "answer":
            text = text * update.append + "".join(part.text for part in update.artifact.parts)
    return text
