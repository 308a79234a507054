"""A2A, served, with the official client."""

import asyncio
import queue
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from a2a import types as a2a
from a2a.client import A2AClientError
from google.protobuf.json_format import MessageToDict, Parse

from tests.agent_protocols.a2a_client import (
    answer,
    connect,
    get,
    request,
    send,
    state,
    streamed,
    url_of,
)
from tests.agent_protocols.support import BOOK, repeat_result, stalled, turns_in
from tests.support.provider import Call, Status, Stream


@pytest.fixture
async def client(server):
    async with connect(server) as client:
        yield client


@pytest.mark.parametrize("version", ["1.0", "0.3"])
async def test_a_task_streams_its_calls_and_its_answer(server, model, version):
    model.script(["Let me see.", Call("add", {"a": 1, "b": 2})], "The sum is 3.")
    async with connect(server, version=version) as client:
        events = [event async for event in client.send_message(request("1 + 2?"))]
        task = await get(client, events[0].task)
    said = [part.text for event in events for part in event.status_update.status.message.parts]
    assert said == ["clerk calls add"] and model.requests[1].results == ["3"]
    assert streamed(events) == answer(task) == "The sum is 3."
    assert state(events[-1].status_update) == state(task) == "COMPLETED"
    assert task.history[0].parts[0].text == "1 + 2?"


async def test_a_client_that_does_not_stream_waits_and_gets_a_structure_as_data(server, model):
    model.script('{"sum": 3}')
    async with connect(server, "counter/€", streaming=False) as client:
        [event] = [event async for event in client.send_message(request({"a": 1, "b": 2}))]
    assert MessageToDict(event.task.artifacts[0].parts[0].data) == {"sum": 3}
    assert model.requests[0].prompt == '{"a": 1, "b": 2}'


@pytest.mark.parametrize("context", [None, "one that the client chose"])
async def test_a_context_is_one_conversation_and_lists_its_tasks(client, model, context):
    model.script("One.", "Two.")
    first = await send(client, "First", context=context)
    second = await send(client, "Second", context=first.context_id)
    assert second.context_id == first.context_id == (context or first.id.partition(":")[0])
    assert [item.text for item in model.requests[1].items] == ["First", "One.", "Second"]
    listing = a2a.ListTasksRequest(context_id=first.context_id, page_size=1)
    page = await client.list_tasks(listing)
    listing.page_token = page.next_page_token
    last = await client.list_tasks(listing)
    assert [task.id for task in (*page.tasks, *last.tasks)] == [second.id, first.id]
    assert (page.total_size, last.next_page_token) == (2, "")


async def test_a_branch_is_a_context_of_its_own(server, client, model):
    model.script("One.", "Two.")
    source = (await send(client, "First", context="the trunk")).id.partition(":")[0]
    with server.http(server.key) as http:
        branch = http.post(f"/v1/retinue/sessions/{source}/branch").json()["id"]
    assert (await send(client, "Second", context=branch)).context_id == branch


async def test_a_message_that_is_sent_twice_starts_one_turn(client, model):
    model.script("Once.")
    tasks = await asyncio.gather(*(send(client, "Hello", id="twice") for _ in range(2)))
    assert tasks[0] == tasks[1] and len(model.requests) == 1
    with pytest.raises(a2a.InvalidParamsError, match="another prompt"):
        await send(client, "Something else", id="twice")


async def test_an_approval_is_input_and_its_repeat_approves_nothing_more(client, model):
    model.script(BOOK, Call("book", {"city": "Rome"}), repeat_result)
    task = await send(client, "Book two")
    ticket = MessageToDict(task.status.message.parts[1].data)
    assert (state(task), ticket["arguments"]) == ("INPUT_REQUIRED", {"city": "Oslo"})
    for unclear in "I would not approve", {"approved": "no"}, {"reason": "None"}:
        with pytest.raises(a2a.InvalidParamsError, match="approved"):
            await send(client, unclear, task=task)
    for _ in range(2):
        task = await send(client, "Approve.", task=task, id="yes")
        assert state(task) == "INPUT_REQUIRED" and "Rome" in task.status.message.parts[0].text
    assert model.requests[1].results == ["Booked in Oslo."]
    task = await send(client, {"approved": False, "reason": "Too far."}, task=task)
    assert answer(task) == "The call was denied, and did not run. Reason: Too far."
    with pytest.raises(a2a.UnsupportedOperationError, match="has ended"):
        await send(client, "More", task=task)


async def test_a_question_is_answered_in_text_while_a_later_task_waits(server, client, model):
    model.script(Call("ask_user", {"question": "Where?"}), repeat_result, "Next.")
    task = await send(client, "Plan a trip")
    later = await send(client, "And then?", context=task.context_id)
    assert state(later) == "SUBMITTED" and task.id in later.status.message.parts[0].text
    with pytest.raises(a2a.UnsupportedOperationError, match="needs no input"):
        await send(client, "Oslo", task=later)
    assert answer(await send(client, "Oslo", task=task)) == "Oslo"
    await turns_in(server.database, task.context_id, settled=True)
    assert answer(await get(client, later)) == "Next."


async def test_a_members_approval_is_the_teams(server, model):
    spawn = Call("spawn_expert", {"expertId": "clerk", "task": "Book Oslo"})

    def play(asked):
        if "book" in asked.tools:
            return asked.results[0] if asked.results else BOOK
        return "All booked." if asked.of("call") else spawn

    model.script(play)
    async with connect(server, "office") as client:
        task = await send(client, "Book Oslo")
        assert task.status.message.parts[0].text.startswith("clerk asks to run book")
        assert answer(await send(client, "yes", task=task)) == "All booked."


async def test_files_go_in_as_parts_and_come_out_as_artifacts(server, model):
    write = Call("write", {"file_path": "outputs/notes.md", "content": "# Short"})
    model.script(write, "Written.", "Nothing new.")
    notes = a2a.Part(raw="\ufeffLong notes\r\n".encode(), filename="notes.txt")
    async with connect(server, "writer") as client:
        task = await send(client, "Shorten these", notes)
        assert "Long notes" in str(model.requests[0].body)
        [file] = task.artifacts[1].parts
        assert (file.filename, file.raw) == ("notes.md", b"# Short")
        assert len((await send(client, "More?", context=task.context_id)).artifacts) == 1
        with pytest.raises(a2a.ContentTypeNotSupportedError):
            await send(client, a2a.Part(raw=b"PK\3\4\0\0\0\0", media_type="application/zip"))


async def test_a_task_is_cancelled_once(client, model):
    model.script(Stream("Slow", end="stall"))
    events = client.send_message(request("Go"))
    task = (await anext(events)).task
    await stalled(model)
    assert state(await client.cancel_task(a2a.CancelTaskRequest(id=task.id))) == "CANCELED"
    assert state([event async for event in events][-1].status_update) == "CANCELED"
    with pytest.raises(a2a.TaskNotCancelableError):
        await client.cancel_task(a2a.CancelTaskRequest(id=task.id))


async def test_a_failure_says_why(client, model):
    model.script(Status(401, "No such key."))
    task = await send(client, "Go")
    assert state(task) == "FAILED" and "No such key." in task.status.message.parts[0].text


async def test_a_task_outlasts_its_connection(client, model):
    model.script(Stream("It took a while.", end="stall"))
    events = client.send_message(request("Go"))
    task = (await anext(events)).task
    await stalled(model)
    await events.aclose()
    again = client.subscribe(a2a.SubscribeToTaskRequest(id=task.id))
    assert state((await anext(again)).task) == "WORKING"
    model.release()
    assert streamed([event async for event in again]) == "It took a while."


@pytest.fixture
def receiver():
    """It refuses the first post. `posts` has the others, as their headers and their tasks."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            http.attempts += 1
            self.send_response(503 if http.attempts == 1 else 204)
            self.end_headers()
            if http.attempts > 1:
                http.posts.put((self.headers, Parse(body, a2a.StreamResponse()).task))

        def log_message(self, *_): ...

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        http.attempts, http.posts = 0, queue.Queue()
        http.url = f"http://127.0.0.1:{http.server_port}/tasks"
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield http
        http.shutdown()


async def test_a_task_and_its_push_outlast_a_killed_server(server, client, model, receiver):
    model.script(Stream("Lost", end="stall"), BOOK, repeat_result)
    push = {"url": receiver.url, "token": "a-token-for-this-task"}
    push["authentication"] = {"scheme": "Bearer", "credentials": "the-receivers-key"}
    events = client.send_message(request("Book", task_push_notification_config=push))
    task = (await anext(events)).task
    await stalled(model)
    server.kill()
    with pytest.raises(A2AClientError):
        [event async for event in events]
    server.start()
    headers, told = await asyncio.to_thread(receiver.posts.get, timeout=60)
    assert (told.id, state(told)) == (task.id, "INPUT_REQUIRED")
    assert headers["x-a2a-notification-token"] == "a-token-for-this-task"
    assert headers["authorization"] == "Bearer the-receivers-key"
    await send(client, "approve", task=task)
    _, told = await asyncio.to_thread(receiver.posts.get, timeout=60)
    assert answer(told) == "Booked in Oslo."
    assert await turns_in(server.database, task.context_id) == ["succeeded"]


async def test_push_configs_are_kept_few_and_never_show_their_secrets(client, model, receiver):
    model.script("Done.")
    task = await send(client, "Go")

    async def create(id, url=receiver.url, token="secret"):
        config = a2a.TaskPushNotificationConfig(task_id=task.id, id=id, url=url, token=token)
        return await client.create_task_push_notification_config(config)

    for id in "123455":
        await create(id)
    for refused in {"id": "6"}, {"id": "1", "url": "file:///x"}, {"id": "1", "token": "a\r\nb: c"}:
        with pytest.raises(a2a.InvalidParamsError):
            await create(**refused)
    which = {"task_id": task.id, "id": "2"}
    getting = a2a.GetTaskPushNotificationConfigRequest(**which)
    shown = await client.get_task_push_notification_config(getting)
    assert shown == a2a.TaskPushNotificationConfig(**which, url=receiver.url)
    deleting = a2a.DeleteTaskPushNotificationConfigRequest(**which)
    await client.delete_task_push_notification_config(deleting)
    listing = a2a.ListTaskPushNotificationConfigsRequest(task_id=task.id)
    listed = await client.list_task_push_notification_configs(listing)
    assert [config.id for config in listed.configs] == list("1345")


async def test_no_other_tenant_or_agent_has_the_task(server, client, model):
    model.script(BOOK, "A session of its own.")
    task = await send(client, "Book")
    for other in {"key": await asyncio.to_thread(server.new_key)}, {"agent": "office"}:
        async with connect(server, **other) as stranger:
            for attempt in (
                get(stranger, task),
                send(stranger, "approve", task=task),
                stranger.cancel_task(a2a.CancelTaskRequest(id=task.id)),
                anext(stranger.subscribe(a2a.SubscribeToTaskRequest(id=task.id))),
                stranger.list_task_push_notification_configs(
                    a2a.ListTaskPushNotificationConfigsRequest(task_id=task.id)
                ),
            ):
                with pytest.raises(a2a.TaskNotFoundError):
                    await attempt
    assert await get(client, task) == task
    with server.http() as nobody:
        assert nobody.post(url_of(server), json={}).status_code == 401
        assert nobody.get(f"{url_of(server)}/.well-known/agent-card.json").status_code == 401


def rpc(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def sending(**fields):
    message = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "Hi"}]}
    return rpc("SendMessage", message=message | fields)


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b"{", -32700),
        (b"", -32700),
        ([rpc("GetTask")], -32600),
        (rpc("Dance"), -32601),
        (rpc("SendMessage"), -32602),
        (sending(parts=7), -32602),
        (sending(parts=[{}]), -32602),
        (sending(role="ROLE_AGENT"), -32602),
        (sending(contextId="\0"), -32602),
        (sending(taskId="no\0such:\0"), -32001),
        (rpc("GetTask"), -32001),
        (rpc("ListTasks"), -32602),
    ],
)
def test_a_malformed_request_gets_the_protocols_error(server, body, code):
    given = {"content" if isinstance(body, bytes) else "json": body}
    headers = {"content-type": "application/json", "a2a-version": "1.0"}
    with server.http(server.key) as http:
        response = http.post(url_of(server), headers=headers, **given)
    assert (response.status_code, response.json()["error"]["code"]) == (200, code)
