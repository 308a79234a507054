"""Someone with a key, a browser, and a program that uses the same key."""

import json
import uuid

from playwright.sync_api import expect

from tests.server.flows import eventually
from tests.support.provider import Call
from tests.support.tenants import as_tenant

PATIENCE = 60_000  # Milliseconds. Only a failing test waits this long.

expect.set_options(timeout=PATIENCE)


class User:
    def __init__(self, browser, server, **limits):
        self.tenant = f"tenant-{uuid.uuid4().hex[:8]}"
        self.server, self.key, self.faults = server, server.new_key(self.tenant, **limits), []
        self.http = server.http(self.key)
        self.context = browser.new_context(base_url=server.url, reduced_motion="reduce")
        self.context.set_default_timeout(PATIENCE)
        self.page = self.context.new_page()
        self.page.on("pageerror", lambda error: self.faults.append(error.message))
        self.page.on("console", self._note)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        """A turn that went on would take the next test's scripted answers."""
        self.context.close()
        self.server.provider.release()
        for each in self.http.get("/v1/retinue/sessions?status=running").json().get("data", ()):
            self.http.post(f"/v1/sessions/{each['id']}/archive")
        self.http.close()

    def _note(self, message):
        if "Content Security Policy" in message.text or "Trusted" in message.text:
            self.faults.append(message.text)

    def sign_in(self):
        """What the sign-in page does, without loading it."""
        signed = self.context.request.post("/console/sign-in", headers={"x-api-key": self.key})
        token = json.dumps(signed.json()["token"])
        self.page.add_init_script(f"localStorage.setItem('retinue.token', {token})")

    def start(self, *prompts, agent="clerk", until="idle", **fields):
        """The id of a session that the program started, once it has that status."""
        events = [
            {"type": "user.message", "content": [{"type": "text", "text": prompt}]}
            for prompt in prompts
        ]
        body = {"agent": agent, "initial_events": events, **fields}
        id = self.http.post("/v1/sessions", json=body).raise_for_status().json()["id"]
        eventually(lambda: self.status(id) == until)
        return id

    def status(self, id):
        return self.http.get(f"/v1/retinue/sessions/{id}").json()["status"]

    def turns(self, id):
        return self.http.get(f"/v1/retinue/sessions/{id}/turns").json()["data"]

    def sessions(self):
        return self.http.get("/v1/retinue/sessions").json()["data"]

    def tickets(self):
        return self.http.get("/v1/retinue/tickets").json()["data"]

    def answer(self, ticket, verdict, **fields):
        """As someone else."""
        address = f"/v1/retinue/sessions/{ticket['session_id']}/tickets/{ticket['id']}/{verdict}"
        self.http.post(address, json={"by": "night-shift", **fields}).raise_for_status()

    def with_app(self, act):
        return self.server.with_app(lambda app: act(as_tenant(app, self.tenant)))

    def refreshes(self):
        """Has the page ask for what is new now, and not within two seconds."""
        self.page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

    def attach(self, name, data, type="text/plain"):
        self.page.wait_for_load_state()
        file = {"name": name, "mimeType": type, "buffer": data}
        with self.page.expect_response("**/v1/files"):
            self.page.get_by_label("Attach files").set_input_files(file)
        expect(self.page.locator(".unsent")).to_have_count(0)

    def open(self, id, tab=""):
        self.page.goto(f"/console/sessions/{id}{tab}")

    def press(self, name):
        self.page.wait_for_load_state()
        self.page.get_by_role("button", name=name, exact=True).click()

    def follow(self, name):
        self.page.get_by_role("link", name=name, exact=True).click()

    def write(self, text):
        self.page.wait_for_load_state()
        self.page.get_by_role("textbox", name="Message").fill(text)

    def sees(self, selector, *texts):
        """Waits until the elements are exactly these, in order."""
        expect(self.page.locator(selector)).to_have_text(list(texts))

    def sees_status(self, status):
        self.sees("#standing .status", status)


def office(request):
    """The manager hands a booking to the clerk, and each repeats what it was last told."""
    if "clerk." in request.instructions.partition("\n")[0]:
        return request.results[0] if request.results else Call("book", {"city": "Rome"})
    if not (results := [json.loads(each.text) for each in request.of("result")]):
        return Call("spawn_expert", {"expertId": "clerk", "task": "Book Rome"})
    if not (done := results[-1].get("completed")):  # Steering cuts a wait short.
        return Call("wait_experts", {"invocationIds": [results[0]["invocationId"]]})
    return f"**{done[0]['output']}** You said: {request.prompt}"
