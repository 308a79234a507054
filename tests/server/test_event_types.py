"""Each class, field and choice of the SDK's events occurs against a real server, or is listed."""

import base64
import re

import anthropic
import pytest
from anthropic.types.beta.sessions import (
    BetaManagedAgentsEventParams,
    BetaManagedAgentsStreamSessionEvents,
)

from tests.outcomes.support import grade
from tests.server import flows
from tests.server.flows import LOOKUP, TOOLSET, confirmation, delegating, new_agent, of, until
from tests.server.sdk_types import unused, used_by
from tests.server.test_outcomes import INTERRUPT, outcome
from tests.server.test_self_hosted import SELF_HOSTED, result
from tests.server.test_spending import cents, dear
from tests.server.test_vaults import bearer, mcp, with_mcp  # noqa: F401
from tests.support.files import picture
from tests.support.provider import Call, Status, Stream, Think
from tests.support.server import ROOT

PAGE = ROOT / "docs/reference/managed-events.md"
PREVIEWS = {"event_deltas": ["agent.message", "agent.thinking"]}


class Program:
    """It notes all that the server accepts from it, and all that it gets back."""

    def __init__(self, client, provider):
        self.client, self.script, self.provider = client, provider.script, provider
        self.sent, self.received, self.sessions = [], [], []

    def begin(self, agent=None, **fields):
        self.sessions.append(flows.new_session(self.client, agent, **fields))

    def say(self, *events):
        events = [flows.message(each) if isinstance(each, str) else each for each in events]
        seen = flows.exchange(self.client, self.sessions[-1], *events, **PREVIEWS)
        self.sent += events
        self.received += seen
        return seen

    def end(self):
        sessions = self.client.beta.sessions
        for session in self.sessions[1:]:
            sessions.archive(session.id)
            for thread in sessions.threads.list(session.id):
                self.received += sessions.threads.events.list(thread.id, session_id=session.id)
        with sessions.events.stream(self.sessions[0].id) as stream:
            sessions.delete(self.sessions[0].id)
            self.received += until(stream, "session.deleted")

    def blocks(self):
        png, upload = picture(), self.client.beta.files.upload
        inline = {"type": "base64", "data": base64.b64encode(png).decode()}
        plain = {"type": "text", "media_type": "text/plain", "data": "A memo"}
        pdf = {"type": "base64", "media_type": "application/pdf", "data": "JVBERi0x"}
        image, text = (
            {"type": "file", "file_id": upload(file=file).id}
            for file in (("a.png", png), ("a.txt", b"A"))
        )
        return [
            {"type": "image", "source": inline | {"media_type": "image/png"}},
            {"type": "image", "source": image},
            *({"type": "document", "source": each} for each in (pdf, text)),
            {"type": "document", "source": plain, "title": "Memo", "context": "From Ann"},
        ]


def chat(program):
    program.begin()
    program.begin(budget=cents(3))
    program.script([Think("Hm."), "Seen."], dear("Dear."))
    system = flows.message("Be kind.") | {"type": "system.message"}
    program.say({"type": "user.message", "content": program.blocks()}, system)
    program.say("More")
    program.say("Too much")
    change = {"title": "T", "metadata": {"a": "b"}, "agent": {"tools": [LOOKUP]}}
    program.say(INTERRUPT)
    program.client.beta.sessions.update(program.sessions[-1].id, budget=cents(99), **change)


def faults(program):
    program.begin()
    for script in (
        [Status(529), Status(429), Status(400)],
        [Status(402)],
        [Stream("No.", end="refusal")],
        ["", ""],
    ):
        program.script(*script)
        program.say("Go")
    program.script(lambda request: Call("missing"))
    program.say("Loop")
    program.begin()
    overflow = Status(400, "prompt is too long: 9000 tokens > 8000 maximum")
    program.script("word " * 3000, overflow, *["Short."] * 9)
    program.say("Talk")
    program.say("Again")


def outcomes(program):
    program.begin()
    file = program.client.beta.files.upload(file=("rubric.md", b"Good."))
    for rubric in "Good.", {"type": "file", "file_id": file.id}:
        program.script("Done.", grade("satisfied"))
        program.say(outcome(rubric, max_iterations=2))


def tools(program, url):
    """A member calls every kind, so that its events show on the session's stream too."""
    client = program.client
    vault = client.beta.vaults.create(display_name="V").id
    client.beta.vaults.credentials.create(vault, auth=bearer(url, "access-good"))
    connected = with_mcp(client, url)
    allowed = {"name": "weather", "permission_policy": {"type": "always_allow"}}
    asking = [{"name": "write", "enabled": True, "permission_policy": {"type": "always_ask"}}]
    kinds = [
        {"type": "mcp_toolset", "mcp_server_name": "t", "configs": [allowed]},
        LOOKUP,
        TOOLSET | {"default_config": {"enabled": False}, "configs": asking},
    ]
    member = client.beta.agents.update(connected.id, name="member", tools=kinds)
    roster = {"type": "coordinator", "agents": [member.id]}
    program.begin(new_agent(client, system="Delegate.", multiagent=roster), vault_ids=[vault])
    calls = [
        Call("mcp__t__echo", {"text": "Hello"}),
        Call("write", {"file_path": "a", "content": "A"}),
        Call("lookup"),
        Call("mcp__t__weather", {"city": "Oslo"}),
    ]
    answers = iter([Status(529), calls, Call("lookup")])
    program.script(delegating("member", lambda _: next(answers, "Done.")))
    events = program.say("Go")
    echo, write, lookup = events[-1].stop_reason.event_ids
    found = {"type": "search_result", "source": "s", "title": "T", "citations": {"enabled": False}}
    answer = flows.tool_result(lookup, "Found.") | {"is_error": False}
    answer["content"] += [found | {"content": answer["content"][:1]}, *program.blocks()]
    program.say(confirmation(echo), confirmation(write, "deny", deny_message="No."), answer)
    [thread] = of(events, "session.thread_created")
    program.say(INTERRUPT | {"session_thread_id": thread.session_thread_id})

    answers = iter([Stream("No.", end="refusal")])
    program.begin(program.sessions[-1].agent.id)  # With no vault, its server cannot be reached.
    program.say("Go")
    program.begin(program.sessions[-1].agent.id, vault_ids=[vault])
    program.say("Go")


def workers(program):
    place = program.client.beta.environments.create(name="Ours", config=SELF_HOSTED).id
    member = new_agent(program.client, "member", tools=[TOOLSET])
    roster = {"type": "coordinator", "agents": [member.id]}
    lead = new_agent(program.client, system="Delegate.", multiagent=roster)
    program.begin(lead, environment_id=place)
    program.script(delegating("member", flows.calling(Call("read", {"file_path": "a"}))))
    [read] = program.say("Go")[-1].stop_reason.event_ids
    program.say(result(read, "A") | {"is_error": False})


def listed(heading):
    section = PAGE.read_text().partition(f"## {heading}\n")[2].partition("\n## ")[0]
    first_cells = (line.split("|")[1] for line in section.splitlines() if line.startswith("|"))
    return {name for cell in first_cells for name in re.findall(r"`(.+?)`", cell)}


@pytest.mark.sqlite
def test_all_of_the_sdks_events_are_served_or_listed(server, client, mcp):  # noqa: F811
    program = Program(client, server.provider)
    for part in chat, faults, outcomes, workers, lambda program: tools(program, mcp), Program.end:
        part(program)
    received = [event.to_dict() for event in program.received]
    for heading, union, values in (
        ("What is refused", BetaManagedAgentsEventParams, program.sent),
        ("What never comes", BetaManagedAgentsStreamSessionEvents, received),
    ):
        assert set(unused(union, set(used_by(union, values)))) == listed(heading), heading


@pytest.mark.sqlite
def test_what_is_listed_as_refused_is_refused_by_name(client):
    session, url = flows.new_session(client), {"type": "url", "url": "http://127.0.0.1/"}
    for block, named in (
        ({"type": "image", "source": url}, "url source"),
        ({"type": "document", "source": url}, "url source"),
        ({"type": "redacted"}, "redacted"),
    ):
        with pytest.raises(anthropic.BadRequestError, match=named):
            flows.send(client, session, {"type": "user.message", "content": [block]})
