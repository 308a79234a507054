"""Who gets in, what other origins can do, and that text stays text."""

import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.support.provider import Call, Think
from tests.support.server import MODEL

MARKUP = "\"'><img class=planted src=x onerror=alert(1)><b class=planted>"
SCRIPT = MARKUP + "</textarea></title><script class=planted>alert(1)</script>"


@pytest.fixture
def neighbour():
    """Another origin on the same host, to which a browser sends even SameSite cookies."""

    class Blank(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("content-type", "text/html")
            self.end_headers()
            self.wfile.write(b"<body></body>")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Blank) as site:
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{site.server_port}"
        site.shutdown()


def test_markup_shows_as_text_on_every_page(user, server):
    page = user.page
    links = f"[run](javascript:alert(1)) ![picture]({server.url}/healthz)"
    server.provider.script(
        [
            Think(SCRIPT),
            f"{SCRIPT}\n\n{links}",
            Call("echo", {"text": SCRIPT}),
            Call("write", {"file_path": f"outputs/{MARKUP}.html", "content": SCRIPT}),
            Call("ask_user", {SCRIPT: f"{SCRIPT}\u202e"}),
        ]
    )
    user.http.post("/v1/agents", json={"name": SCRIPT, "description": SCRIPT, "model": MODEL})
    id = user.start(title=SCRIPT, metadata={"note": SCRIPT})
    user.open(id)
    upload = {"name": "<img class=planted>.txt", "mimeType": "text/plain", "buffer": b"x"}
    page.get_by_label("Attach files").set_input_files(upload)
    user.write(SCRIPT)
    user.press("Send")
    user.sees_status("awaiting")

    for _ in "as it was streamed", "as it is loaded":
        user.sees("h1, .prompt .plain, .thinking .plain, .reply p:first-child", *[SCRIPT] * 4)
        user.sees(".prompt .attachment", upload["name"])
        expect(page.locator(".call .result").first).to_have_text(SCRIPT)
        user.sees(".ticket .arguments > *", SCRIPT, f"{SCRIPT}U+202E")
        user.sees(".reply a, .reply img", "picture")
        user.sees(".planted")
        page.reload()

    tabs = (f"/sessions/{id}/{tab}" for tab in ("timeline", "manifest", "events", "files"))
    for address in "", "/new", "/inbox", "/sessions/<b class=planted>", *tabs:
        page.goto(f"/console{address}")
        expect(page.locator("main")).to_contain_text("<b class=planted>")
        user.sees(".planted")
    with page.expect_download() as download:
        user.follow(f"{MARKUP}.html")
    assert download.value.path().read_text() == SCRIPT


def test_the_policy_would_stop_markup_that_got_through(user):
    user.page.goto("/console")
    with pytest.raises(Exception, match="TrustedHTML"):
        user.page.evaluate("document.body.innerHTML = '<b>'")
    blocked = user.page.evaluate(
        """() => new Promise((resolve) => {
            addEventListener("securitypolicyviolation", (event) => {
                if (event.violatedDirective.startsWith("script-src")) resolve(event.blockedURI);
            });
            import(document.querySelector("[type=module]").src.replace("main", "morph")).then(
                ({ parse }) => document.body.append(parse("<img src=x onerror=alert(1)>").body)
            );
        })"""
    )
    assert blocked == "inline"
    user.faults.clear()


def test_another_origin_cannot_act_read_or_frame(user, server, neighbour):
    server.provider.script(Call("book", {"city": "Rome"}), "Done")
    id = user.start("Book it", until="awaiting")
    [ticket] = user.http.get("/v1/retinue/tickets").json()["data"]
    approve = f"{server.url}/v1/retinue/sessions/{id}/tickets/{ticket['id']}/approve"
    other = user.context.new_page()
    other.goto(neighbour)

    def fetch(url, **options):
        script = "([url, options]) => fetch(url, options).then((r) => r.type, () => 'refused')"
        return other.evaluate(script, [url, {"credentials": "include", **options}])

    with other.expect_response(approve) as answer:
        fetch(approve, method="POST", mode="no-cors")
    assert answer.value.status == 401
    assert fetch(f"{server.url}/console/inbox") == "refused"
    assert fetch(f"{server.url}/console/sign-in", method="DELETE") == "refused"
    theirs = {"x-api-key": server.new_key()}
    assert fetch(f"{server.url}/console/sign-in", method="POST", headers=theirs) == "refused"
    other.set_content(f'<iframe src="{server.url}/console/inbox"></iframe>')
    assert other.frames[1].url.startswith("chrome-error:")

    # Whoever has the cookie itself cannot act with it either.
    [cookie] = user.context.cookies()
    with server.http() as thief:
        for name, value in (
            ("cookie", f"{cookie['name']}={cookie['value']}"),
            ("authorization", f"Bearer rtc_{cookie['value']}"),
            ("x-api-key", cookie["value"]),
        ):
            assert thief.post(approve, headers={name: value}).status_code == 401

    assert user.status(id) == "awaiting"
    user.open(id)
    user.press("Approve")
    user.sees(".reply", "Done")


def test_the_first_starts_link_signs_in_once(stranger, server):
    page, [link] = stranger.page, re.findall(r"http\S+", server.first_printed)
    page.goto(link)
    stranger.sees("h1", "Sessions")
    stranger.press("Sign out")
    page.wait_for_url("**/sign-in")
    page.goto("about:blank")
    page.goto(link)
    expect(page.get_by_role("alert")).to_contain_text("has been used")


def test_signing_in_leads_to_the_page_that_was_asked_for_and_can_act(stranger):
    stranger.open(id := stranger.start())
    stranger.page.get_by_label("API key").fill(stranger.key)
    stranger.press("Sign in")
    stranger.page.wait_for_url(f"/console/sessions/{id}")
    stranger.write("Hello")
    stranger.press("Send")
    stranger.sees(".reply", "A plain answer.")


def test_a_key_signs_in_until_it_is_revoked(stranger, server):
    page = stranger.page
    page.goto(f"/console/sign-in?next={server.provider.url}")
    for key, complaint in ("rtn_wrong", "unknown"), ("rtn_…", "not a key"):
        page.get_by_label("API key").fill(key)
        stranger.press("Sign in")
        expect(page.get_by_role("alert")).to_contain_text(complaint)
    page.get_by_label("API key").fill(f" {stranger.key} ")
    stranger.press("Sign in")
    page.wait_for_url(f"{server.url}/console")
    assert stranger.key not in str(stranger.context.storage_state())

    key = server.with_keys(lambda keys: keys.find(stranger.key))
    server.with_keys(lambda keys: keys.revoke(key.id))
    stranger.sees("h1", "Sign in to Retinue")
