"""The chat page, built as its README says, in Chromium."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.server.flows import calling
from tests.support.browser import chromium
from tests.support.node import packages
from tests.support.programs import require
from tests.support.provider import MODELS, Call, Provider, Stream

FOLDER = Path(__file__).parents[2] / "examples/chat"

pytestmark = pytest.mark.xdist_group("chat example")


@contextmanager
def serving(folder, provider):
    command = [sys.executable, "-m", "uvicorn", "app:api", "--port", "0", "--no-access-log"]
    env = {**os.environ, **provider.env, "RETINUE_MODEL": MODELS["anthropic"]}
    with subprocess.Popen(command, cwd=folder, env=env, stderr=subprocess.PIPE, text=True) as site:
        try:
            log = ""
            while not (found := re.search(r"http://127\.0\.0\.1:\d+", log)):
                log += (line := site.stderr.readline())
                assert line, log
            yield found[0]
        finally:
            site.kill()
        assert "Traceback" not in site.stderr.read()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = shutil.copytree(FOLDER, tmp_path_factory.mktemp("chat") / "chat", ignore=_built)
    (folder / "node_modules").symlink_to(packages("ai-sdk", "@ai-sdk/react") / "node_modules")
    require("node")
    subprocess.run([require("npm"), "run", "--silent", "build"], cwd=folder, check=True)
    with Provider() as model, serving(folder, model) as url, chromium(require("chromium")) as tabs:
        yield url, model, tabs


def _built(folder, names):
    return {"node_modules", "bundle.js"}


@pytest.fixture
def model(site):
    site[1].requests.clear()
    site[1].released.clear()
    yield site[1]
    site[1].release()


@pytest.fixture
def sign_in(site):
    url, _, browser = site
    faults = []

    def sign_in(name):
        page = browser.new_context(base_url=url).new_page()
        page.on("pageerror", faults.append)
        page.goto("/")
        page.get_by_label("Name").fill(name)
        page.get_by_label("Password").fill("long enough")
        press(page, "Sign in")
        page.get_by_label("Message").wait_for()
        return page

    yield sign_in
    for context in browser.contexts:
        context.close()
    assert faults == []


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def say(page, text):
    page.get_by_label("Message").fill(text)
    press(page, "Send")


def shows(page, *texts):
    expect(page.locator("article")).to_have_text(texts, timeout=30_000)


def test_a_reload_in_mid_reply_picks_the_reply_up(sign_in, model):
    model.script(Stream("Try the <b>harbour</b>", end="stall"))
    page = sign_in("reloader")
    say(page, "Where to?")
    shows(page, "Where to?", "Try the <b>harbour</b>")
    page.reload()
    shows(page, "Where to?", "Try the <b>harbour</b>")
    stop = page.get_by_role("button", name="Stop")
    stop.wait_for()
    model.release()
    stop.wait_for(state="hidden")
    shows(page, "Where to?", "Try the <b>harbour</b>")
    assert len(model.requests) == 1


def test_an_approval_outlasts_a_reload_and_is_its_users_alone(sign_in, model):
    model.script(calling(Call("book_table", {"restaurant": "Luna", "guests": 2})))
    page = sign_in("booker")
    say(page, "A table, please")
    page.get_by_role("button", name="Approve").wait_for()
    other = sign_in("neighbour")
    shows(other)
    page.reload()
    press(page, "Approve")
    shows(page, "A table, please", re.compile(r"(Booked Luna for 2, in the name of booker\.){2}"))


def test_stop_ends_the_turn_and_the_chat_goes_on(sign_in, model):
    model.script(Stream("First, the starters", end="stall"), "Of course.")
    page = sign_in("stopper")
    say(page, "Read me the menu")
    shows(page, "Read me the menu", "First, the starters")
    press(page, "Stop")
    shows(page, "Read me the menu", "Stopped")
    say(page, "Just the bill")
    shows(page, "Read me the menu", "Stopped", "Just the bill", "Of course.")
    page.reload()
    shows(page, "Read me the menu", "Stopped", "Just the bill", "Of course.")


def test_the_console_under_the_apps_path_shows_a_user_their_own_and_acts(sign_in, model):
    model.script(calling(Call("book_table", {"restaurant": "Luna", "guests": 2})))
    page, other, failed = sign_in("watcher"), sign_in("bystander"), []
    say(page, "A table for the console")
    page.get_by_role("button", name="Approve").wait_for()
    page.on("response", lambda each: each.status >= 400 and failed.append(each.url))
    page.get_by_role("link", name="Console").click()
    page.get_by_role("link", name="A table for the console").click()
    page.get_by_role("button", name="Approve").first.click()
    page.get_by_text("in the name of watcher.").last.wait_for(timeout=30_000)
    addresses = page.eval_on_selector_all("a[href]", "links => links.map((a) => a.pathname)")
    assert [each for each in addresses if not each.startswith("/retinue/console")] == []
    assert failed == [] and page.get_by_title("Sign out").is_hidden()

    assert other.goto(page.url).status == 404
    other.goto("/retinue/console/")
    assert "A table for the console" not in other.content()
    other.goto("/retinue/console/new")
    other.get_by_label("Message").fill("Begun in the console")
    other.get_by_label("Message").press("Enter")
    other.wait_for_url(re.compile("/retinue/console/sessions/"))
    other.context.clear_cookies()
    assert other.reload().status == 401
