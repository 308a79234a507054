"""Whatever happens to the page or the server, each message shows once."""

from playwright.sync_api import expect

from tests.support.provider import Call, Stream

MESSAGES = ".prompt, .reply, .call summary code"


def test_after_a_reload_in_mid_stream(user, server):
    server.provider.script(
        "First answer.", ["Looking.", Call("echo", {"text": "a"})], Stream("Last *words*", "stall")
    )
    user.open(user.start("One"))
    user.write("Two")
    user.press("Send")
    shown = "One", "First answer.", "Two", "Looking.", "echo", "Last words"
    user.sees(".draft em", "words")
    user.sees(MESSAGES, *shown)

    user.page.reload()
    user.sees(".draft", "Last words")
    user.sees(MESSAGES, *shown)
    user.page.locator(".call summary").click()

    server.provider.release()
    user.sees_status("idle")
    user.sees(".draft")
    user.sees(MESSAGES, *shown)
    expect(user.page.locator(".call .result")).to_be_visible()


def test_after_the_server_is_killed_in_mid_stream(user, server):
    server.provider.script(
        "First answer.",
        ["Looking.", Call("echo", {"text": "a"})],
        Stream("A lost attempt", "stall"),
        "The second attempt.",
    )
    user.open(user.start("One"))
    user.write("Two")
    user.press("Send")
    user.sees(".draft", "A lost attempt")
    user.write("Half written")

    server.kill()
    try:
        expect(user.page.locator("#offline")).to_be_visible()
    finally:
        server.start()

    shown = "One", "First answer.", "Two", "Looking.", "echo", "The second attempt."
    user.sees_status("idle")
    user.sees(MESSAGES, *shown)
    user.sees(".divider", "Picked up after a restart")
    expect(user.page.locator("#offline")).to_be_hidden()
    expect(user.page.get_by_role("textbox")).to_have_value("Half written")
    user.page.reload()
    user.sees(MESSAGES, *shown)


def test_a_long_session_opens_at_its_end_and_is_read_back_from_there(user, server):
    server.provider.script(lambda request: f"On {request.prompt}.")
    prompts = [f"number {n}" for n in range(23)]
    user.open(user.start(*prompts))
    user.sees(".prompt", *prompts[3:])
    expect(user.page.locator(".reply").last).to_be_in_viewport()

    user.follow("Earlier messages")
    user.sees(".prompt, .reply", *(text for each in prompts for text in (each, f"On {each}.")))
    user.sees("#earlier a")
    expect(user.page.get_by_text("number 3", exact=True)).to_be_in_viewport()


def test_an_open_page_learns_that_its_session_is_closed_or_deleted(user):
    user.open(closed := user.start("One"))
    user.http.post(f"/v1/sessions/{closed}/archive").raise_for_status()
    user.sees_status("closed")
    user.sees("#buttons button")
    user.http.delete(f"/v1/sessions/{closed}").raise_for_status()
    user.sees(".empty h2", "Not found")

    user.open(deleted := user.start("One"))
    user.http.delete(f"/v1/sessions/{deleted}").raise_for_status()
    user.sees(".empty h2", "Not found")
