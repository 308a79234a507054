"""Starting sessions, and stepping in."""

import base64

from playwright.sync_api import expect

from tests.console.user import office
from tests.support.provider import Call, Status, Stream, Think

PIXEL = base64.b64decode("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7")


def test_a_team_is_run_steered_and_has_a_members_call_approved(user, server):
    server.provider.script(office)
    user.page.goto("/")
    user.sees(".empty h2", "No sessions yet")
    user.follow("Start a session")
    user.page.get_by_role("radio", name="office").check()
    user.write("Plan a trip")
    user.press("Start")

    user.sees_status("awaiting")
    user.sees(".ticket h2", "clerk asks to run book")
    user.sees(".ticket .arguments > *", "city", "Rome", "nights", "1")
    user.sees("#team .name", "manager joining", "clerk awaiting")
    user.write("Keep it short")
    user.press("Steer")
    user.sees(".steer > *", "Steering", "Keep it short")
    user.press("Approve")

    user.sees(".reply", "Booked in Rome. You said: Keep it short")
    user.sees(".reply strong", "Booked in Rome.")
    user.sees(".ticket .outcome", "approved")
    user.sees("#team .name", "manager succeeded", "clerk succeeded")

    user.page.locator("#team").get_by_role("link", name="Book Rome").click()
    user.sees(".prompt, .reply", "Book Rome", "Booked in Rome.")
    expect(user.page.locator(".call .result")).to_be_hidden()
    user.page.locator(".call summary").click()
    expect(user.page.get_by_text("Approved by key_")).to_be_visible()

    user.follow("Timeline")
    for expert, wait in ("manager", "joining"), ("clerk", "awaiting"):
        row = user.page.locator(".turn li", has_text=expert)
        expect(row.locator(f"rect[data-status={wait}]").first).to_be_attached()
    user.follow("Threads")
    user.sees("tbody td.main", "Book Rome")
    user.follow("Usage")  # Each request is 100 tokens in at $1 a million, and 20 out at $5.
    user.sees("tbody b", "manager", "clerk")
    user.sees("tbody td:last-child, tfoot td:last-child", "$0.0008", "$0.0004", "$0.0012")
    user.follow("Events")
    expect(user.page.locator(".events code", has_text="ticket.closed")).to_have_count(1)


def test_an_interrupt_stops_the_turn_and_the_queued_one_begins(user, server):
    server.provider.script(Stream("Half a thou", end="stall"), "The second answer.")
    user.open(user.start("First", until="running"))
    user.sees(".draft", "Half a thou")
    for text in "Second", "Third":
        user.write(text)
        user.press("Queue")
        expect(user.page.get_by_role("textbox")).to_be_empty()
    user.page.locator(".run", has_text="Third").get_by_role("button", name="Cancel").click()
    user.sees(".run footer .status", "running", "queued", "cancelled")
    user.write("Faster")
    user.press("Steer")
    user.sees(".steer small", "Steering, not yet read")
    user.press("Interrupt")

    user.sees(".run footer .status", "interrupted", "succeeded", "cancelled")
    user.sees(".steer small", "Steering, never read")
    shown = "First", "Half a thou", "Faster", "Second", "The second answer.", "Third"
    for _ in "as it was streamed", "as it is loaded":
        user.sees("#team .status", "succeeded")  # A turn that never ran is not the last one.
        user.sees(".plain, .reply", *shown)
        user.page.reload()
    assert "Half a thou" not in str(server.provider.requests[-1].body)


def test_the_inbox_answers_the_tickets_of_every_session(user, server):
    def clerk(request):
        asked = Call("book", {"city": "Oslo"}) if "Book" in request.prompt else Call("ask_user")
        return request.results[0] if request.results else asked

    server.provider.script(clerk)
    user.page.goto("/console/inbox")
    user.sees(".empty h2", "Nothing awaits you")
    booking = user.start("Book it", until="awaiting")
    user.page.get_by_label("Reason for denying").fill("Too cold")
    asking = user.start("Ask me", until="awaiting")
    user.sees("#inbox-count", "2")
    user.page.get_by_label("Result").fill("Bergen")
    user.press("Deny")  # What was typed has outlasted the page's refreshing.
    user.sees(".ticket .outcome", "denied", "")
    user.press("Send result")
    user.page.mouse.move(0, 0)
    user.sees(".ticket")

    user.open(booking)
    user.sees(".call .status", "denied")
    expect(user.page.locator(".reply")).to_contain_text("Too cold")
    user.open(asking)
    user.sees(".reply", "Bergen")


def test_the_second_half_of_a_double_click_answers_no_ticket(user, server):
    server.provider.script([Call("book", {"city": "Oslo"})], "Done")
    user.open(user.start("Book it", until="awaiting"))
    user.page.get_by_role("button", name="Approve").hover()
    user.page.mouse.down(click_count=2)
    user.page.mouse.up(click_count=2)
    user.press("Deny")
    user.sees(".call .status", "denied")


def test_attachments_reach_the_model_and_show_in_the_prompt(user, server):
    user.page.goto("/console/new")
    files = {"notes.txt": b"A quiet room", "dot.gif": PIXEL, "empty.txt": b""}
    user.page.get_by_label("Attach files").set_input_files(
        [
            {"name": name, "mimeType": "image/gif" if data is PIXEL else "", "buffer": data}
            for name, data in files.items()
        ]
    )
    user.write("Read these")
    user.press("Start")
    user.sees("[role=alert]", "empty.txt is empty.")
    user.press("Remove empty.txt")
    user.press("Start")

    user.sees(".reply", "A plain answer.")
    [request] = server.provider.requests
    assert len(request.of("file")) == 1
    assert "A quiet room" in request.of("text")[0].text
    expect(user.page.locator(".prompt img")).to_have_js_property("naturalWidth", 1)
    with user.page.expect_download() as download:
        user.follow("notes.txt")
    assert download.value.path().read_bytes() == b"A quiet room"


def test_a_branch_has_the_conversation_up_to_its_turn(user, server):
    server.provider.script(lambda request: [Think("Hm."), f"On {request.prompt}."])
    user.open(user.start("one", "two", title="Counting"))
    user.page.get_by_role("button", name="Branch").first.click()
    user.sees("h1", "Counting (branch)")
    user.write("three")
    user.page.keyboard.press("Enter")
    user.sees(".prompt, .reply", "one", "On one.", "three", "On three.")
    expect(user.page.locator(".thinking .plain").last).to_be_hidden()


def test_a_message_whose_answer_was_lost_is_kept_and_sent_only_once(user, server):
    def lose_the_answer(route):
        route.fetch()
        route.abort()

    server.provider.script(Status(400, "No such model."), "Never asked for.")
    user.open(id := user.start())
    user.page.route("**/v1/sessions/*/events", lose_the_answer, times=1)
    user.write("Hello")
    user.press("Send")
    user.sees("h1", "Hello")
    expect(user.page.get_by_role("alert")).to_contain_text("did not answer")
    expect(user.page.locator(".run .problem")).to_contain_text("No such model.")
    user.press("Send")
    expect(user.page.get_by_role("textbox")).to_be_empty()
    assert len(user.http.get(f"/v1/retinue/sessions/{id}/turns").json()["data"]) == 1


def test_it_works_from_the_keyboard_in_the_dark_and_on_a_phone(user, server):
    page = user.page
    server.provider.script(Call("book", {"city": "x" * 300}))
    id = user.start("y" * 300, until="awaiting")
    page.set_viewport_size({"width": 360, "height": 640})
    page.goto("/console")
    user.sees("td .status", "awaiting")
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    page.wait_for_url(f"**/{id}")
    page.keyboard.type("/not sent yet")
    page.keyboard.press("Escape")

    spills = """[...document.querySelectorAll("html, .page, .scroller, #tickets")]
        .filter((each) => each.scrollWidth > each.clientWidth).length"""
    tabs = "/timeline", "/threads", "/usage", "/files", "/manifest", "/events", ""
    for key, tab in zip("2345671", tabs, strict=True):
        page.keyboard.press(key)
        page.wait_for_url(f"**/{id}{tab}")
        assert page.evaluate(spills) == 0, tab
    expect(page.get_by_role("textbox", name="Message")).to_have_value("not sent yet")

    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    user.press("Light or dark")
    page.keyboard.press("i")
    page.wait_for_url("**/inbox")
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 20, 23)")
    assert page.evaluate(spills) == 0


def test_a_call_is_approved_with_other_arguments(user, server):
    server.provider.script(Call("book", {"city": "Rome", "nights": 9}), lambda r: r.results[0])
    user.open(user.start("Book", until="awaiting"))
    user.page.get_by_text("Change the arguments").click()
    box = user.page.get_by_label("Arguments, as JSON")
    box.fill('{"city": ')
    user.press("Run with these")
    expect(user.page.get_by_text("The arguments are not JSON.")).to_be_visible()
    box.fill('{"city": "Oslo"}')
    user.press("Run with these")
    expect(user.page.locator(".reply")).to_contain_text("Booked in Oslo.")
    expect(user.page.get_by_text("Approved with other arguments")).to_be_visible()


def test_a_failed_turn_is_tried_again_and_its_requests_are_shown_as_text(user, server):
    server.provider.script(Status(401), "<b>Back</b>")
    user.open(id := user.start("Hello"))
    user.press("Try again")
    user.sees(".prompt, .reply", "Hello", "<b>Back</b>")
    expect(links := user.page.get_by_role("link", name="Requests")).to_have_count(2)
    links.last.click()
    expect(user.page.locator("summary", has_text="Instructions")).to_contain_text("the clerk.")
    user.sees("summary:has-text('Reply') .gist", "<b>Back</b>")

    user.open(id)
    turns = f"/v1/retinue/sessions/{id}/turns"
    user.http.post(f"{turns}/{user.http.get(turns).json()['data'][0]['id']}/rewind")
    expect(user.page.get_by_text("Rewound")).to_be_visible()
