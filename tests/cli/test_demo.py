import re
import shlex
import subprocess
from pathlib import Path

import pytest

from retinue.cli.demo.team import survey_team
from tests.cli.support import PROGRAM, Terminal, retinue
from tests.support.provider import Call


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))


def test_with_no_terminal_and_no_key_it_survives_a_kill_and_reports_real_files(folder, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    (folder / "README.md").write_text("# Tide tables\nMore.")
    before = sorted(folder.iterdir())
    shown = subprocess.check_output([*PROGRAM, "demo"], stdin=subprocess.DEVNULL, text=True)

    assert "replies are scripted" in shown
    first, killed, second = re.findall(r"Process (\d+) ", shown)
    assert first == killed != second
    assert "lead needs approval" in shown.partition("SIGKILL")[2]
    assert "; 0 of those calls ran again" in shown
    report = Path(re.search(r"the report is in (.*)", shown)[1]).read_text()
    assert "4 files" in report
    assert "Tide tables" in report
    assert sorted(folder.iterdir()) == before
    assert "── reader" in retinue(*shlex.split(shown.splitlines()[-1])[1:]).stdout


def test_with_a_model_it_asks_at_the_terminal(provider, tmp_path):
    provider.script(lambda r: r.results[0] if r.results else Call("save_report", {"text": "Hi"}))
    with Terminal("demo", "--model", "openai-chat:gpt-5.4") as terminal:
        terminal.expect("was killed with SIGKILL")
        terminal.expect("Approve?")
        terminal.type("not today\r")
        terminal.expect("Reason: not today")
        terminal.expect("sessions show")
        assert terminal.process.wait() == 0
    assert "scripted" not in terminal.text
    assert not list(tmp_path.glob("*/report.md"))


@pytest.mark.parametrize("path", [".env", "../outside.txt", "link.txt"])
def test_its_tools_read_no_hidden_file_and_nothing_outside(folder, path):
    for secret in folder / ".env", folder.parent / "outside.txt":
        secret.write_text("secret")
    (folder / "link.txt").symlink_to(folder.parent / "outside.txt")
    _, read_file = survey_team(folder, folder, None, paced=False).members[1].tools
    assert "experts" in read_file("solo.yaml")
    with pytest.raises(FileNotFoundError):
        read_file(path)
