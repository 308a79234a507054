"""`retinue run` does not leave a harness that awaits an answer."""

import json
import subprocess

import pytest

from tests.acp.conftest import HARNESS
from tests.cli.support import PROGRAM, Terminal, retinue


@pytest.fixture
def run(tmp_path):
    runtime = {"acp": HARNESS, "sandboxed": False}
    team = {"experts": {"coder": {"runtime": runtime}}}
    (tmp_path / "team.yaml").write_text(json.dumps(team, default=str))
    return "run", tmp_path / "team.yaml", "!write a.txt", "--db", tmp_path / "db"


def test_at_a_terminal_it_asks(run):
    with Terminal(*run) as terminal:
        terminal.expect("Approve?")
        terminal.type("y\r")
        terminal.expect("wrote a.txt")
        assert terminal.process.wait() == 0


def test_elsewhere_it_says_how_to_answer_and_waits(run):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*PROGRAM, *run], text=True, **pipes) as process:
        try:
            how = next(line for line in process.stderr if "sessions approve" in line)
            assert retinue(*how.split()[1:]).exit_code == 0
            assert (process.stdout.read(), process.wait()) == ("wrote a.txt\n", 0)
        finally:
            process.kill()
