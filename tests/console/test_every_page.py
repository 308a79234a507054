"""Each page, with something on it: for a screen reader, a keyboard, a phone, and Firefox."""

import os
from pathlib import Path

import pytest

from retinue import Expert
from retinue.testing import ScriptedModel
from tests.console.firefox import firefox
from tests.console.user import User, office
from tests.support.programs import require, unavailable
from tests.support.provider import Call, Status, Think

LONG = "Reconcile_" * 12
REPLY = f"""# Found\n\n| Order | {LONG} |\n| --- | --- |\n| A-1 | 2 |\n\n```\n{LONG}\n```"""

BY_COLOUR = ["color-contrast", "link-in-text-block"]  # Nothing else differs in the dark.
ENTER = "\ue007"

SPILLS = """() => [...document.querySelectorAll("html, .page, .scroller, #tickets, nav, .list")]
    .filter((each) => each.scrollWidth > each.clientWidth + 1)
    .concat([...document.querySelectorAll("nav a, button, input:not([type=file]), textarea")]
        .filter((each) => each.checkVisibility())
        .filter((each) => each.getBoundingClientRect().right > innerWidth))
    .map((each) => each.outerHTML.slice(0, 80))"""

UNREACHED = """() => [...document.querySelectorAll("a, button, input, textarea, summary")]
    .filter((each) => each.checkVisibility() && !reached.has(each) && each.type !== "radio")
    .map((each) => each.outerHTML.slice(0, 80))"""


@pytest.fixture(scope="module")
def busy(browser, console_server, endpoint):
    """Someone who is signed in. `pages` has some words of each page, by its address."""

    async def schedule(app):
        expert = Expert("reporter", model=ScriptedModel("Done"))
        await app.schedules.set(LONG, expert, "Sum up the week", cron="0 9 * * 1")
        await app.schedules.run_now(LONG)

    with User(browser, console_server) as user:
        script = console_server.provider.script
        user.sign_in()
        user.with_app(schedule)
        writing = Call("write", {"file_path": f"outputs/{LONG}.md", "content": "x"})
        script([Think("Hm."), writing], REPLY, Status(400, f"No such model: {LONG}."))
        notes = user.start("Take notes", LONG, metadata={"order": LONG})
        flow = user.start("pack", agent="trip", until="awaiting")
        script(office)
        team = user.start("Plan a trip", agent="office", until="awaiting")
        hook = {"url": endpoint.url + LONG, "secret": endpoint.secret}
        hook = user.http.post("/v1/retinue/webhooks", json=hook).json()["id"]
        blank = user.start(title="Blank")
        turn = f"/sessions/{notes}/turns/{user.turns(notes)[0]['id']}"
        user.pages = {
            "": "Plan a trip",
            "?search=nothing": "No session matches",
            "/new": "Books hotels",
            "/inbox": "Where else?",
            "/charts": "Latency",
            "/schedules": "reporter",
            f"/schedules/{LONG}": "Sum up the week",
            "/webhooks": "503",
            "/nowhere": "Not found",
            f"/sessions/{blank}": "No messages yet",
            f"/sessions/{notes}": "Found",
            f"/sessions/{notes}/files": "Reconcile",
            f"/sessions/{notes}/manifest": "Revision",
            f"{turn}/requests": "Instructions",
            f"{turn}/edit": "Edit and send again",
            f"/sessions/{flow}/timeline": "where else?",
            f"/sessions/{team}/threads": "Book Rome",
            f"/sessions/{team}/usage": "Total",
            f"/sessions/{team}/events": "ticket.opened",
            f"/sessions/{team}": "asks to run",
        }
        yield user
        user.http.delete(f"/v1/retinue/webhooks/{hook}")
    assert user.faults == []


def tour(user):
    for address, words in (user.pages | {"/sign-in": "API key"}).items():
        user.page.goto(f"/console{address}")
        user.page.locator("main", has_text=words).wait_for()
        yield address


def test_axe_finds_nothing_in_light_or_dark(busy):
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    if not (axe := cache / "retinue-tests/axe/node_modules/axe-core/axe.min.js").exists():
        unavailable("axe-core is not installed")
    found = []
    for address in tour(busy):
        busy.page.evaluate(axe.read_text())
        busy.page.evaluate("document.querySelectorAll('details').forEach((x) => (x.open = true))")
        for scheme, only in ("light", {}), ("dark", {"runOnly": BY_COLOUR}):
            busy.page.emulate_media(color_scheme=scheme)
            results = busy.page.evaluate("(only) => axe.run({ preload: false, ...only })", only)
            assert results["passes"]
            found += [
                (address, scheme, rule["id"], node["html"][:120])
                for rule in results["violations"]
                for node in rule["nodes"]
            ]
    assert not found, "\n".join(map(str, found))


def test_every_control_fits_a_phone_and_is_reached_by_the_tab_key(busy):
    page, found = busy.page, []
    for address in tour(busy):
        for width, height in (320, 568), (390, 844), (1280, 720):
            page.set_viewport_size({"width": width, "height": height})
            found += [(address, width, each) for each in page.evaluate(SPILLS)]
        page.evaluate("""() => {
            window.reached = new Set([document.activeElement]);
            addEventListener("focusin", (event) => reached.add(event.target));
        }""")
        for _ in range(page.locator("a, button, input, textarea, summary, [tabindex]").count() + 5):
            page.keyboard.press("Tab")
        found += [(address, "Tab", each) for each in page.evaluate(UNREACHED)]
    assert not found, "\n".join(map(str, found))


@pytest.mark.needs("firefox-esr", "geckodriver")
def test_firefox_shows_every_page_and_can_act(busy, console_server):
    console_server.provider.script(office)
    with firefox(require("firefox-esr"), require("geckodriver")) as browser:
        browser.open(f"{console_server.url}/console")
        browser.type("#key", f"{busy.key}{ENTER}")
        browser.sees("Plan a trip")
        for address, words in busy.pages.items():
            browser.open(f"{console_server.url}/console{address}")
            browser.sees(words)
            assert browser.run("return Boolean(customElements.get('attachment-list'))")
        browser.type("#composer textarea", f"Keep it short{ENTER}")
        browser.sees("Steering")
        browser.click(".ticket .primary")
        browser.sees("Booked in Rome. You said: Keep it short")
