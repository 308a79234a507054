"""An action does what was meant, once."""

import pytest
from playwright.sync_api import expect

from tests.server.flows import eventually
from tests.support.provider import Call, Stream

OPEN = ".ticket:not([data-gone])"


def booking(request):
    """Every session's call has the same id, as with providers that count from one."""
    return request.results[0] if request.results else Call("book", {"city": request.prompt}, "c1")


def point_at(user, city):
    button = user.page.locator(".ticket", has_text=city).get_by_role("button", name="Approve")
    button.hover()


def click(user):
    user.page.mouse.down()
    user.page.mouse.up()


def cities(user):
    return [ticket["arguments"].get("city") for ticket in user.tickets()]


def test_approve_stays_under_the_pointer_in_the_inbox(user, server):
    server.provider.script(booking)
    for city in "Oslo", "Rome", "Bern":
        user.start(city, until="awaiting")
    user.page.set_viewport_size({"width": 1280, "height": 1000})
    user.page.goto("/console/inbox")
    point_at(user, "Rome")
    user.answer(user.tickets()[0], "deny")
    user.start("Riga", until="awaiting")
    user.refreshes()
    user.sees(f"{OPEN} .string", "Rome", "Bern", "Riga")
    click(user)
    eventually(lambda: len(cities(user)) == 2)
    assert cities(user) == ["Bern", "Riga"]


def test_approve_stays_under_the_pointer_in_a_conversation(user):
    user.page.set_viewport_size({"width": 1280, "height": 1200})
    user.open(user.start("pack", agent="trip", until="awaiting"))
    point_at(user, "Oslo")
    [question] = (ticket for ticket in user.tickets() if ticket["kind"] == "result")
    user.answer(question, "result", content="Rome")
    user.sees(f"{OPEN} .string", "Oslo", "Rome")
    click(user)
    eventually(lambda: len(cities(user)) == 1)
    assert cities(user) == ["Rome"]


def test_a_tap_on_a_ticket_that_has_just_taken_anothers_place_does_nothing(user, server):
    """A finger, unlike a pointer, gives no warning of where it will land."""
    server.provider.script(booking)
    for city in "Oslo", "Rome":
        user.start(city, until="awaiting")
    user.page.clock.install()
    user.page.goto("/console/inbox")
    seen = user.page.get_by_role("button", name="Approve").first.bounding_box()
    user.page.clock.pause_at(user.page.evaluate("Date.now() / 1000") + 60)
    user.answer(user.tickets()[0], "deny")
    user.refreshes()
    user.sees(".ticket .string", "Rome")
    user.page.mouse.click(seen["x"] + 9, seen["y"] + 9)
    expect(user.page.get_by_role("alert")).to_contain_text("just moved")
    assert cities(user) == ["Rome"]

    user.page.clock.run_for(1000)
    click(user)
    eventually(lambda: not cities(user))


@pytest.mark.parametrize("verdict", ["approve", "deny"])
def test_the_notice_that_someone_else_answered_first_stays(user, server, verdict):
    server.provider.script(booking)
    user.start("Oslo", until="awaiting")
    user.page.goto("/console/inbox")
    point_at(user, "Oslo")
    user.answer(user.tickets()[0], verdict)
    click(user)
    user.page.mouse.move(0, 0)
    user.refreshes()
    user.sees(".ticket")
    expect(user.page.get_by_role("alert")).to_contain_text("ed by night-shift.")
    user.press("Dismiss")
    user.sees("[role=alert]")


def test_a_ticket_that_arrives_under_the_pointer_is_not_approved_unseen(user, server):
    server.provider.script(booking)
    user.start("Oslo", until="awaiting")
    user.page.goto("/console/inbox")
    box = user.page.get_by_role("button", name="Approve").bounding_box()
    user.answer(user.tickets()[0], "deny")
    user.page.reload()
    user.page.evaluate("performance.now = () => 0")  # However slow the machine, no time passes.
    user.page.mouse.move(box["x"] + 5, box["y"] + 5)
    user.start("Rome", until="awaiting")
    user.refreshes()
    user.sees(f"{OPEN} .string", "Rome")
    click(user)
    expect(user.page.get_by_role("alert")).to_contain_text("nothing was done")
    assert cities(user) == ["Rome"]


def test_approve_does_not_run_the_arguments_that_were_just_corrected(user, server):
    server.provider.script(booking)
    user.open(user.start("Oslo", until="awaiting"))
    user.page.get_by_text("Change the arguments").click()
    user.page.get_by_label("Arguments, as JSON").fill('{"city": "Rome"}')
    asked = []
    user.page.once("dialog", lambda dialog: (asked.append(dialog.message), dialog.dismiss()))
    user.press("Approve")
    assert "without your changes" in "".join(asked)
    user.press("Run with these")
    expect(user.page.locator(".reply")).to_contain_text("Booked in Rome.")


def test_a_long_ticket_opens_at_its_top_and_not_at_its_buttons(user, server):
    server.provider.script(Call("book", {"city": "Far\n" * 60}))
    user.open(user.start("Book", until="awaiting"))
    expect(user.page.locator(".ticket h2")).to_be_in_viewport()
    expect(user.page.get_by_role("button", name="Approve")).not_to_be_in_viewport()


def click_again(user):
    """The second half of a double click."""
    user.page.mouse.down(click_count=2)
    user.page.mouse.up(click_count=2)


def test_a_double_click_interrupts_one_turn(user, server):
    server.provider.script(Stream("One", "stall"), Stream("Two", "stall"))
    user.open(id := user.start("First", "Second", until="running"))
    user.sees(".draft", "One")
    user.press("Interrupt")
    user.sees(".draft", "Two")
    click_again(user)
    user.write("Go on")
    user.press("Steer")
    user.sees(".steer .plain", "Go on")
    assert [turn["status"] for turn in user.turns(id)] == ["interrupted", "running"]


@pytest.mark.parametrize("button", ["Start", "Branch"])
def test_a_second_click_makes_no_second_session_while_the_first_is_opening(user, button):
    source = user.start("Hello")
    user.page.goto("/console/new" if button == "Start" else f"/console/sessions/{source}")
    user.page.route("**/console/sessions/sesn_*", lambda route: route.fulfill(status=204))
    posts = []
    user.page.on("request", lambda request: request.method == "POST" and posts.append(request))
    with user.page.expect_request(lambda request: request.is_navigation_request()):
        user.press(button)
    click_again(user)
    click(user)
    with user.page.expect_response("**/inbox/count"):
        user.refreshes()
    assert (len(posts), len(user.sessions())) == (1, 2)


def lose_the_answer(route):
    route.fetch()
    route.abort()


@pytest.mark.parametrize("then", ["Steer", "a reload"])
def test_a_message_whose_answer_was_lost_is_one_prompt_whatever_sends_it_again(user, server, then):
    server.provider.script(Stream("Working", "stall"))
    user.open(id := user.start())
    user.page.route("**/v1/sessions/*/events", lose_the_answer, times=1)
    user.write("Refund it")
    user.press("Send")
    user.sees(".draft", "Working")
    expect(user.page.get_by_role("alert")).to_contain_text("did not answer")
    if then == "a reload":
        user.page.reload()
    user.press("Steer" if then == "Steer" else "Queue")
    expect(user.page.get_by_role("textbox")).to_be_empty()
    events = user.http.get(f"/v1/retinue/sessions/{id}/events").text
    assert events.count("Refund it") == 1


def test_the_same_words_after_a_lost_answer_and_an_emptied_box_are_a_new_prompt(user):
    user.open(id := user.start())
    user.page.route("**/v1/sessions/*/events", lose_the_answer, times=1)
    user.write("Yes")
    user.press("Send")
    user.sees(".reply", "A plain answer.")
    user.write("")
    user.write("Yes")
    user.press("Send")
    expect(user.page.get_by_role("textbox")).to_be_empty()
    assert len(user.turns(id)) == 2


def test_signing_out_says_when_it_has_not_worked(user):
    user.open(user.start())
    user.page.route("**/console/sign-in", lambda route: route.abort(), times=1)
    user.press("Sign out")
    expect(user.page.get_by_role("alert")).to_contain_text("still signed in")
    user.write("Hello")
    user.press("Send")
    user.sees(".reply", "A plain answer.")


def test_typing_goes_on_in_the_same_field_whatever_an_update_does(user, server):
    server.provider.script(booking)
    for city in "Oslo", "Rome":
        user.start(city, until="awaiting")
    user.page.goto("/console/inbox")
    reason = user.page.locator(".ticket", has_text="Rome").get_by_label("Reason for denying")
    reason.focus()
    user.page.keyboard.type("It ")
    for ticket, more, left in zip(user.tickets(), ["is ", "sinister"], [["Rome"], []], strict=True):
        user.answer(ticket, "deny")
        user.refreshes()
        user.sees(f"{OPEN} .string", *left)
        user.page.keyboard.type(more)
    expect(reason).to_have_value("It is sinister")


def test_the_focus_goes_to_the_text_box_when_its_button_is_replaced(user, server):
    server.provider.script(Stream("Working", "stall"))
    user.open(user.start("Hello", until="running"))
    user.page.get_by_role("button", name="Queue").focus()
    server.provider.release()
    user.sees("#buttons button", "Send")
    user.page.keyboard.type("nine")
    expect(user.page.get_by_role("textbox", name="Message")).to_have_value("nine")


def test_drafts_and_attachments_outlast_another_tab_and_a_reload(user, server):
    server.provider.script(Call("ask_user"), "Done", "Read")
    user.open(user.start("Ask", until="awaiting"))
    user.page.get_by_label("Result").fill("Bergen")
    user.write("See this")
    user.attach("notes.txt", b"A quiet room")
    user.follow("Usage")
    user.follow("Conversation")
    user.page.reload()
    expect(user.page.get_by_label("Result")).to_have_value("Bergen")
    user.press("Queue")
    user.press("Send result")
    user.sees(".reply", "Done", "Read")
    assert "A quiet room" in str(server.provider.requests[-1].body)
    assert server.provider.requests[-1].prompt.endswith("See this")

    user.page.reload()
    expect(user.page.get_by_role("textbox", name="Message")).to_be_empty()
    user.sees("attachment-list button")
    eventually(lambda: not user.http.get("/v1/files").json()["data"])


def test_a_refused_attachment_starts_no_session_and_the_form_is_kept(user):
    user.page.goto("/console/new")
    user.page.get_by_role("radio", name="office").check()
    user.page.get_by_label("Title").fill("An archive")
    user.attach("all.zip", b"PK\x03\x04\xff", "application/zip")
    user.press("Start")
    expect(user.page.get_by_role("alert")).to_contain_text("all.zip")
    assert user.sessions() == []
    user.page.reload()
    expect(user.page.get_by_label("Title")).to_have_value("An archive")
    expect(user.page.get_by_role("radio", name="office")).to_be_checked()
    user.sees("attachment-list button", "all.zip")


def test_an_empty_result_is_sent_only_after_a_question(user, server):
    server.provider.script(Call("ask_user"), "Done")
    user.open(user.start("Ask", until="awaiting"))
    asked = []
    user.page.once("dialog", lambda dialog: (asked.append(dialog.message), dialog.dismiss()))
    user.press("Send result")
    assert (asked, len(user.tickets())) == (["The result is empty. Send it all the same?"], 1)
    user.page.once("dialog", lambda dialog: dialog.accept())
    user.press("Send result")
    user.sees(".reply", "Done")
