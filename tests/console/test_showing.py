"""What the pages show is true."""

import re
from decimal import Decimal

from playwright.sync_api import expect

from tests.console.user import User
from tests.support.provider import Call, Status, Stream

TITLES = "td.main a"


def search(user, text):
    user.page.get_by_role("searchbox").fill(text)
    with user.page.expect_navigation():
        user.page.keyboard.press("Enter")


def test_a_search_is_exact_for_metadata_reads_messages_and_refreshes(user, server):
    server.provider.script("The parcel is in Tromsø.", "Hello.")
    id = user.start("Where is it?", metadata={"user": "u-17"})
    user.start(title="Another's", metadata={"user": "u-170"})
    user.page.goto("/console")
    search(user, "user=u-17")
    user.sees(TITLES, "Where is it?")
    user.start(title="Later", metadata={"user": "u-17"})
    user.refreshes()
    user.sees(TITLES, "Later", "Where is it?")
    for text, found in ("PARCEL where", 1), (id, 1), (id[5:12], 0):
        search(user, text)
        user.sees(TITLES, *["Where is it?"] * found)


def test_the_inbox_counts_every_ticket_and_is_never_empty_while_one_is_open(user, server):
    server.provider.script([Call("book", {"city": f"No. {n}"}) for n in range(51)])
    user.start("Book them all", until="awaiting")
    user.page.goto("/console/inbox")
    user.follow("Newer tickets")
    user.sees(".ticket .string", "No. 50")
    user.answer(user.tickets()[-1], "deny")
    user.page.mouse.move(0, 0)
    user.refreshes()
    user.sees(".empty h2:visible", "No open ticket on this page")
    user.sees("#inbox-count", "50")


def test_a_session_says_why_it_failed_or_waits(user, server):
    server.provider.script(Status(400, "No such model."), Status(429, "Slow down.", 100))
    failed = user.start("Fail")
    limited = user.start("Wait", until="running")
    user.open(limited)
    user.sees_status("waiting")
    expect(user.page.locator("#why")).to_contain_text(re.compile("the model of clerk.*Slow.*until"))
    user.open(failed, "/usage")
    user.sees_status("failed")
    expect(user.page.locator("#why")).to_contain_text("No such model.")

    user.page.goto("/console")
    user.sees("td .status", "waiting", "failed")
    expect(user.page.locator(".why")).to_contain_text(["Slow down.", "No such model."])
    user.follow("Failed")
    user.sees(TITLES, "Fail")
    server.provider.script("Back.")
    user.follow("Fail")
    user.press("Try again")
    user.sees_status("idle")
    user.page.goto("/console?status=failed")
    user.sees(TITLES)


def test_a_session_at_its_budget_says_so(user):
    budget = {"type": "limit", "max_list_cost": {"amount": "0", "currency": "USD"}}
    user.open(user.start("Hello", budget=budget, until="awaiting"))
    user.sees(".why", "Waits for a higher budget")
    user.page.goto("/console")
    user.sees(".why", "Waits for a higher budget")
    user.follow("Awaiting")
    expect(user.page).to_have_url(re.compile("status=awaiting"))
    user.sees(".why", "Waits for a higher budget")


def test_a_deleted_file_leaves_the_list(user, server):
    files = [Call("write", {"file_path": f"outputs/{name}", "content": "x"}) for name in "abc"]
    server.provider.script(files, "Done")
    user.open(id := user.start("Write"), "/files")
    user.sees(TITLES, "c", "b", "a")
    with user.page.expect_response("**/files"):
        user.refreshes()
    stored = user.http.get("/v1/files", params={"scope_id": id}).json()["data"]
    user.http.delete(f"/v1/files/{stored[0]['id']}").raise_for_status()
    user.refreshes()
    user.sees(TITLES, "b", "a")
    newest = max(server.log.parent.rglob("outputs/a"), key=lambda path: path.stat().st_mtime)
    newest.unlink()
    user.refreshes()
    user.sees(TITLES, "b")


def test_a_page_that_is_refused_or_gone_says_so(user, browser, server):
    user.open(id := user.start(), "/usage")
    user.http.delete(f"/v1/sessions/{id}")
    user.refreshes()
    user.sees(".empty h2", "Not found")

    with User(browser, server, requests_per_minute=3) as limited:
        limited.sign_in()
        limited.page.goto("/console")
        limited.sessions()
        limited.refreshes()
        expect(limited.page.locator("#offline")).to_contain_text("3 requests a minute")


def test_the_tenant_is_named(user):
    user.page.goto("/console")
    expect(user.page.get_by_role("banner")).to_contain_text(user.tenant)


def test_a_conversation_whose_stream_is_refused_says_so(browser, server):
    with User(browser, server, open_streams=1) as user:
        user.sign_in()
        with user.http.stream("GET", f"/v1/sessions/{(id := user.start())}/events/stream"):
            user.open(id)
            expect(user.page.locator("#offline")).to_contain_text("1 open streams")
        expect(user.page.locator("#offline")).to_be_hidden()


def test_usage_adds_up_however_small_and_names_who_speaks(user, server):
    server.provider.script(
        Stream(Call("hand_off", {"expertId": "porter"}), input_tokens=9, output_tokens=1),
        Stream("Your bags.", input_tokens=29, output_tokens=1),
    )
    user.open(user.start("Help", agent="lobby"), "/usage")
    user.sees("tbody b", "desk", "porter")
    *rows, total = user.page.locator("tr td:last-child").all_inner_texts()
    assert (rows, total) == (["$0.000014", "$0.000034"], "$0.000048")
    assert sum(Decimal(row[1:]) for row in rows) == Decimal(total[1:])
    expect(user.page.locator("#standing")).to_contain_text("$0.000048")
    user.follow("Conversation")
    user.sees(".speaker, #speaker", "porter is speaking", "desk", "porter")


def test_a_bare_address_is_a_link(user, server):
    server.provider.script(f"Go to {server.url}/a_b_c, and not to setup.py.")
    user.open(user.start(f"Is {server.url}/x?a=1&b=2 up?"))
    user.sees(".prompt a, .reply a", f"{server.url}/x?a=1&b=2", f"{server.url}/a_b_c")
    expect(user.page.locator(".prompt a")).to_have_attribute("href", f"{server.url}/x?a=1&b=2")


def test_a_link_to_a_turn_outlasts_signing_in(stranger):
    id = stranger.start("Hello")
    stranger.open(id, anchor := f"#{stranger.turns(id)[0]['id']}")
    stranger.page.get_by_label("API key").fill(stranger.key)
    stranger.press("Sign in")
    stranger.page.wait_for_url(f"/console/sessions/{id}{anchor}")
