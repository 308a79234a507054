"""Whole programs that know only an official SDK, and find the server by its two variables."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.server.flows import calling
from tests.support.programs import in_ci, require
from tests.support.provider import Call
from tests.support.server import ROOT

pytestmark = pytest.mark.sqlite

EXAMPLES = ROOT / "examples/managed_agents"


@pytest.fixture
def run(server, key, tmp_path):
    def run(*command, cwd=tmp_path):
        env = os.environ | {"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": key}
        return subprocess.check_output(command, cwd=cwd, env=env, text=True, timeout=100)

    return run


def test_the_typescript_sdk_uses_a_file_a_custom_tool_and_an_approval(server, run):
    node, cache = require("node"), os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    folder = Path(cache, "retinue-tests/anthropic")
    if not (folder / "node_modules/@anthropic-ai/sdk").is_dir():
        stop = pytest.fail if in_ci() else pytest.skip
        stop(f"@anthropic-ai/sdk is not in {folder}; .ci/run shows how to install it")
    calls = Call("read", {"file_path": "prices.txt"}), Call("lookup", {"word": "tea"})
    server.provider.script(calling(*calls))
    script = Path(__file__).with_name("typescript_client.mjs").read_text()
    printed = run(node, "--input-type=module", "--eval", script, cwd=folder)
    assert printed.startswith("Allowing read\n") and "Tea: 3" in printed and "| TEA" in printed


@pytest.mark.needs("bwrap")
def test_the_csv_example_saves_the_report(server, run, tmp_path):
    (tmp_path / "sales.csv").write_text("region,sold\nNorth,3\nSouth,9\n")
    best = "sort -t, -k2 -n /mnt/session/uploads/data.csv | tail -1"
    server.provider.script(
        Call("bash", {"command": f"{best} > /mnt/session/outputs/report.md"}), "The south."
    )
    printed = run(sys.executable, EXAMPLES / "analyse_csv.py", "sales.csv", "Which sold most?")
    answer, saved = printed.splitlines()
    assert answer == "The south."
    assert (tmp_path / saved.removeprefix("Saved ")).read_text() == "South,9\n"


def test_the_schedule_example_makes_one_deployment_however_often_it_runs(server, run, client):
    server.provider.script(lambda request: "Say why.")
    for _ in range(2):
        assert run(sys.executable, EXAMPLES / "on_a_schedule.py").endswith("\nSay why.\n")
    assert len(list(client.beta.deployments.list())) == 1
