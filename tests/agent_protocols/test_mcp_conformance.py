"""MCP's conformance suite, for the scenarios of what this server offers.

The suite can send no key, and calls its tools with no prompt, so a relay adds the two.
"""

import asyncio
import json
import socket

import httpx2
import pytest
import uvicorn
from starlette.requests import Request
from starlette.responses import StreamingResponse

from tests.agent_protocols.support import BOOK, node_program
from tests.support.provider import Call, Status, Stream

PASSED = """
    dns-rebinding-protection ping server-initialize server-sse-multiple-streams tools-list
    tools-call-elicitation tools-call-embedded-resource tools-call-error tools-call-image
    tools-call-mixed-content tools-call-simple-text tools-call-with-progress
"""
NOT_OFFERED = (
    "completion-",
    "elicitation-sep",  # They want forms with the suite's own fields.
    "logging-",
    "prompts-",
    "resources-",
    "tools-call-audio",
    "tools-call-sampling",
    "tools-call-with-logging",
)

PICTURE = Call("bash", {"command": r"printf '\211PNG\r\n\032\n' > outputs/a.png"})
NOTE = Call("write", {"file_path": "outputs/a.txt", "content": "A note."})
FIRST_REPLIES = {
    "test_image_content": PICTURE,
    "test_embedded_resource": NOTE,
    "test_multiple_content_types": [PICTURE, NOTE],
    "test_error_handling": Status(401),
    "test_tool_with_progress": Stream([Call("bash", {"command": "true"})] * 2),
    "test_elicitation": BOOK,
}


@pytest.fixture
async def relay(server):
    async def forward(scope, receive, send):
        request = Request(scope, receive)
        if (body := await request.body()) and (sent := json.loads(body)).get(
            "method"
        ) == "tools/call":
            sent["params"]["arguments"] = {"prompt": sent["params"]["name"]}
            body = json.dumps(sent).encode()
        headers = {k: v for k, v in request.headers.items() if k != "content-length"}
        headers["x-api-key"] = server.key
        url = f"{server.url}/v1/retinue/mcp"
        async with http.stream(request.method, url, content=body, headers=headers) as response:
            relayed = StreamingResponse(
                response.aiter_raw(), response.status_code, response.headers
            )
            await relayed(scope, receive, send)

    config = uvicorn.Config(
        forward, lifespan="off", interface="asgi3", log_config=None, date_header=False
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with httpx2.AsyncClient(timeout=60, trust_env=False) as http:
            relaying = uvicorn.Server(config)
            serving = asyncio.create_task(relaying.serve([listener]))
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            relaying.should_exit = True
            await serving


@pytest.mark.needs("bwrap")
async def test_every_scenario_of_what_is_offered_passes(relay, model, tmp_path):
    model.script(lambda asked: "Done." if asked.results else FIRST_REPLIES.get(asked.prompt, "Hi."))
    command = [*node_program("conformance"), "server", "--url", relay, "-o", str(tmp_path)]
    await (await asyncio.create_subprocess_exec(*command, cwd=tmp_path)).wait()
    outcomes = {}
    for path in tmp_path.glob("*/checks.json"):
        scenario = path.parent.name.removeprefix("server-").partition("-20")[0]
        if not scenario.startswith(NOT_OFFERED):
            checks = json.loads(path.read_text())
            outcomes[scenario] = {x.get("errorMessage") or x["status"] for x in checks} - {"INFO"}
    assert outcomes == {scenario: {"SUCCESS"} for scenario in PASSED.split()}
