import signal
import subprocess

from playwright.sync_api import expect

from tests.cli.support import PROGRAM
from tests.console.user import PATIENCE


def test_the_demo_opens_a_browser_on_the_team_at_work(browser, tmp_path, monkeypatch):
    (work := tmp_path / "work").mkdir()
    (work / "README.md").write_text("# Tide tables")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("BROWSER", "echo opened %s")
    command = [*PROGRAM, "demo", "--console"]
    with subprocess.Popen(command, cwd=work, stdout=subprocess.PIPE, text=True) as demo:
        try:
            link = next(line for line in demo.stdout if line.startswith("opened ")).split()[1]
            page = browser.new_page()
            page.goto(link)
            expect(page.locator(".ticket")).to_contain_text("Tide tables")
            expect(page.locator("#team b")).to_have_text(["lead", "counter", "reader"])
            page.get_by_role("button", name="Approve").click(timeout=PATIENCE)
            expect(page.locator("#standing .status")).to_have_text("idle")
            demo.send_signal(signal.SIGINT)
            assert demo.wait() == 0
        finally:
            demo.kill()
    [report] = tmp_path.glob("*/report.md")
    assert "Tide tables" in report.read_text()
