"""Workers and rubrics, as the console shows them."""

from playwright.sync_api import expect

from tests.console.test_aiming import click, point_at
from tests.console.test_safety import MARKUP
from tests.server.flows import TOOLSET, eventually
from tests.support.provider import Call, Stream
from tests.support.server import MODEL


def test_a_workers_call_is_approved_once_and_then_left_to_the_worker(user, server):
    asking = {**TOOLSET, "default_config": {"permission_policy": {"type": "always_ask"}}}
    agent = user.http.post("/v1/agents", json={"name": "Ops", "model": MODEL, "tools": [asking]})
    ours = {"name": "Ours", "config": {"type": "self_hosted"}}
    place = user.http.post("/v1/environments", json=ours).json()["id"]
    server.provider.script(Call("bash", {"command": "make deploy"}))
    id = user.start("Go", agent=agent.json()["id"], environment_id=place, until="awaiting")
    user.page.goto("/console/inbox")
    point_at(user, "make deploy")
    user.answer(user.tickets()[0], "approve")
    eventually(lambda: [each["kind"] for each in user.tickets()] == ["result"])
    click(user)
    expect(user.page.get_by_role("alert")).to_contain_text("already approved")

    server.provider.script(Call("ask_user", {"question": "Which?"}))
    user.start("Ask", until="awaiting")
    user.page.goto("/console/inbox")
    user.sees(".ticket h2", "clerk needs the result of ask_user")
    expect(user.page.get_by_role("link", name="Inbox")).to_have_text("Inbox 1")

    user.open(id)
    user.sees(".ticket h2", "Ops waits for a worker to run bash")
    expect(user.page.get_by_role("button", name="Send result")).to_be_hidden()
    user.open(id, "/manifest")
    expect(user.page.locator(".facts")).to_contain_text(f"The workers of {place}")


def test_a_graded_turn_shows_its_rubric_and_offers_only_what_holds_for_it(user, server):
    server.provider.script(Stream("Working", "stall"))
    user.open(id := user.start())
    rubric = {"type": "text", "content": MARKUP}
    outcome = {"type": "user.define_outcome", "description": "Write", "rubric": rubric}
    user.http.post(f"/v1/sessions/{id}/events", json={"events": [outcome]}).raise_for_status()
    user.sees(".draft", "Working")
    user.sees("#buttons button", "Interrupt", "Steer")  # A message joins it, and cannot queue.
    user.sees(".notice .plain", MARKUP)
    user.attach("notes.txt", b"A quiet room")
    user.write("See this")
    user.press("Steer")
    attached = user.page.locator(".steer a", has_text="notes.txt").get_attribute("href")
    assert user.context.request.get(attached).body() == b"A quiet room"
    user.press("Interrupt")
    user.sees(".run footer a", "Requests")  # To edit it would drop the rubric.
