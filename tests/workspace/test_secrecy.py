"""The review team, on a private repository: the token is used, and is then found nowhere."""

import asyncio
import base64
import logging
import re
import secrets
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil

from retinue import App, workspace_tools
from retinue.app.edge import wiring_of
from retinue.store.migrations import MIGRATIONS
from tests.cli.support import retinue
from tests.support.provider import MODELS, Call
from tests.workspace.bench import data_folder, ok, worker
from tests.workspace.servers import commit, git_backend, serve

TEAM = Path(__file__).parents[2] / "examples/review-team.yaml"
EVERYTHING_INSIDE = """env; cat /proc/[0-9]*/{environ,cmdline}
    find /workspace /tmp -type f -exec cat {} +; git -C shop config --list"""


def review(request):
    step = len(request.of("call"))
    if "grep" in request.tools:
        looks = [Call("read_skill", {"name": "code-review"}), Call("grep", {"pattern": "eval"})]
        return " ".join(request.results) if step else looks
    if step == 0:
        return Call("spawn_expert", {"expertId": "reader", "task": "Review shop/"})
    if request.results:
        return "Waiting." if step == 1 else "One defect."
    return [
        Call("write", {"file_path": "outputs/review.md", "content": request.prompt}),
        Call("write_memory", {"path": "memory/review-notes/shop.md", "content": "It calls eval."}),
    ]


def arguments_of_our_processes():
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            found += process.cmdline()
    return found


async def every_row(app):
    tables = re.findall(r"CREATE TABLE (\w+)", "".join(MIGRATIONS))
    return [await wiring_of(app).store.db.read(f"SELECT * FROM {table}") for table in tables]


async def places_in(database, tmp_path):
    """Each place comes with something that it must hold, to show that it was really searched."""
    async with App(database) as app:
        session = await app.resume_session(replace(worker(workspace_tools()), id="review"), "s")
        assert b"shop/cart.py:1:total = eval(amount)" in await session.read_output("review.md")
        paths = [*data_folder(app).rglob("*"), *tmp_path.glob("retinue.db*")]
        return {
            "sandbox": (await ok(session, "bash", command=EVERYTHING_INSIDE), "remote.origin.url"),
            "database": (await every_row(app), "It calls eval."),
            "files": ([path.read_bytes() for path in paths if path.is_file()], '[remote "origin"]'),
            "manifest": (session.manifest.to_json(), "code-review"),
            "events": (await session.list_events(), "RepositoryCheckedOut"),
        }


def test_the_token_is_found_nowhere(database, provider, sandbox, tmp_path, monkeypatch, caplog):
    token, arguments = secrets.token_hex(16), []
    monkeypatch.setenv("SHOP_TOKEN", token)
    caplog.set_level(logging.DEBUG)
    commit(tmp_path / "served/shop", **{"cart.py": "total = eval(amount)\n"})
    provider.script(review)
    backend = git_backend(
        tmp_path / "served", token, lambda: arguments.extend(arguments_of_our_processes())
    )
    with serve(backend) as server:
        result = retinue(
            *("run", TEAM, "Review it", "--session", "s", "--db", database),
            *("--repo", f"{server.url}/shop", "--repo-token-env", "SHOP_TOKEN"),
            *("--model", MODELS["chat"]),
        )
    assert (result.exit_code, result.stdout) == (0, "One defect.\n"), result.stderr

    places = asyncio.run(places_in(database, tmp_path)) | {
        "logs": (caplog.text + result.stderr, "HTTP Request"),
        "arguments": (arguments, "clone"),
        "model requests": ([request.body for request in provider.requests], "eval(amount)"),
    }
    header = base64.b64encode(f"x-access-token:{token}".encode()).decode()
    for name, (content, witness) in places.items():
        text = repr(content)
        assert (witness in text, token in text, header in text) == (True, False, False), name
