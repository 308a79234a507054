"""Hooks, flows, going back, renaming and deleting, charts, schedules and webhooks."""

from playwright.sync_api import expect

from retinue import Expert
from retinue.testing import ScriptedModel
from tests.console.test_aiming import lose_the_answer
from tests.console.test_safety import MARKUP
from tests.console.user import office
from tests.support.provider import Call, Status
from tests.support.server import MODEL


def test_a_hooks_verdict_shows_with_its_reason(user, server):
    handing = Call("hand_off", {"expertId": "porter"})
    server.provider.script(handing, Call("echo", {"text": MARKUP}), "Sorry.")
    user.open(user.start("Shout", agent="lobby"))
    verdict = user.page.locator(".notice summary", has_text="The hook NoShouting rejected the call")
    expect(verdict).to_contain_text(f"Too loud: {MARKUP}")


def test_the_arguments_that_a_hook_gave_a_call_are_shown(user, server):
    handing = Call("hand_off", {"expertId": "porter"})
    server.provider.script(handing, Call("echo", {"text": "HELLO"}), "Done.")
    user.open(user.start("Shout", agent="lobby"))
    verdict = user.page.locator(".notice summary", has_text="The hook NoShouting")
    expect(verdict).to_contain_text('{"text":"hello"}')


def test_a_flows_steps_are_on_its_timeline(user):
    user.open(user.start(MARKUP, agent="trip", until="awaiting"), "/timeline")
    steps = f"{MARKUP} succeeded", "where else? awaiting", "first awaiting"
    user.sees(".turn .name", "trip awaiting", *steps)
    user.follow("Conversation")
    user.page.get_by_label("Result").fill("Rome")
    user.press("Send result")
    for city in "Oslo", "Rome":
        user.page.locator(".ticket", has_text=city).get_by_role("button", name="Approve").press(" ")
    user.sees("#team [data-kind=sleep] .name", "rest sleeping")
    user.sees_status("waiting")
    expect(user.page.locator("#why")).to_contain_text("the end of the sleep 'rest'")
    user.sees(".planted")


def test_a_prompt_is_edited_and_sent_again_once_with_its_attachment(user, server):
    user.open(id := user.start("One"))
    user.attach("notes.txt", b"A quiet room")
    user.write(typed := f"\nTwo </textarea>{MARKUP}")
    user.press("Send")
    user.sees(".run footer .status", "succeeded", "succeeded")
    user.page.get_by_role("link", name="Edit").last.click()
    expect(user.page.get_by_role("textbox", name="Message")).to_have_value(typed)
    user.write("Three")
    user.page.route("**/v1/sessions/*/events?*", lose_the_answer, times=1)
    user.press("Send again")
    expect(user.page.get_by_role("alert")).to_contain_text("did not answer")
    user.page.reload()
    user.press("Send again")

    user.sees(".run footer .status", *["succeeded"] * 3)
    user.sees(".notice b", "Rewound")
    sent = str(server.provider.requests[-1].body)
    assert [word in sent for word in ("One", "Two", "Three", "A quiet room")] == [1, 0, 1, 1]
    assert len(user.turns(id)) == 3


def test_an_edit_that_is_not_sent_leaves_the_turn_in_place(user, server):
    user.open(id := user.start("One"))
    user.follow("Edit")
    user.page.route("**/v1/sessions/*/events*", lambda route: route.abort())
    user.press("Send again")
    expect(user.page.get_by_role("alert")).to_contain_text("did not answer")
    events = user.http.get(f"/v1/retinue/sessions/{id}/events").json()["data"]
    assert not [each for each in events if "rewound" in each["type"]]


def test_a_session_is_renamed_and_after_a_question_deleted(user):
    user.open(user.start("Hello"))
    user.press("Rename")
    expect(user.page.get_by_label("Title")).to_have_value("Hello")
    user.page.get_by_label("Title").fill(MARKUP)
    user.page.keyboard.press("Enter")
    user.sees("h1", MARKUP)
    expect(user.page.get_by_label("Title")).to_be_hidden()
    user.press("Delete")  # A question that nobody handles is dismissed.
    assert [each["title"] for each in user.sessions()] == [MARKUP]
    user.page.once("dialog", lambda dialog: dialog.accept())
    user.press("Delete")
    user.sees(".empty h2", "No sessions yet")


def test_charts_sum_turns_failures_and_cost_by_expert_and_by_model(user, server):
    user.page.goto("/console/charts")
    user.sees(".empty h2", "Nothing ran in this period")
    server.provider.script(office)
    user.start("Plan", agent="office", until="awaiting")
    agent = user.http.post("/v1/agents", json={"name": MARKUP, "model": MODEL}).json()
    server.provider.script("Fine.", Status(400))
    user.start("One", "Two", agent=agent["id"])
    user.refreshes()
    user.sees("#turns b, #failures b, #cost b", "2", "1", "$0.0008")
    user.sees("tbody .main", "manager", MARKUP, "clerk")
    user.sees("tbody [data-label=Cost]", "$0.0004", "$0.0002", "$0.0002")
    user.sees("#failures rect", f"{MARKUP}: 1")
    expect(user.page.locator("#latency circle").first).to_be_visible()
    user.follow("By model")
    user.follow("30 days")
    user.sees("tbody .main", MODEL)
    user.sees("tbody [data-label=Turns], tbody [data-label=Cost]", "2", "$0.0008")


def test_a_schedule_shows_its_firings_and_leads_to_their_turns(user):
    user.page.goto("/console/schedules")
    user.sees(".empty h2", "No schedules")

    async def schedule(app):
        await app.schedules.set(
            MARKUP, Expert("clerk", model=ScriptedModel("Done")), MARKUP, cron="0 9 * * 1"
        )
        await app.schedules.run_now(MARKUP)
        await app.schedules.pause(MARKUP)

    user.with_app(schedule)
    user.refreshes()
    user.sees("tbody td", MARKUP, "clerk", "0 9 * * 1 UTC", "paused", "started")
    user.follow(MARKUP)
    user.sees("h1, .facts dd:nth-of-type(2)", MARKUP, MARKUP)
    user.page.locator("tbody a").click()
    user.sees(".prompt", MARKUP)


def test_a_failing_webhook_shows_its_error_and_is_sent_again(user, endpoint):
    user.page.goto("/console/webhooks")
    user.sees(".empty h2", "No webhooks")
    hook = {"url": f"{endpoint.url}?{MARKUP}", "secret": endpoint.secret}
    user.http.post("/v1/retinue/webhooks", json=hook).raise_for_status()
    id = user.start()
    user.sees(".webhook h2, .webhook .status, .webhook a", hook["url"], "failing", id)
    expect(user.page.locator("td.main")).to_contain_text("503")
    endpoint.status = 200
    with user.page.expect_response("**/resend") as resent:
        user.press("Send again")
    assert resent.value.ok
    user.sees(".webhook .status, .webhook td", "ok")
