"""Starts the demo's two processes, one after the other, and says what is going on."""

import secrets
import signal
import subprocess
import sys
from pathlib import Path
from tempfile import mkdtemp

from retinue.cli.setup.opening import command
from retinue.cli.ui import display


def show(model: str | None, database: str | None) -> int:
    console = display.terminal()
    folder = Path(mkdtemp(prefix="retinue-demo-"))
    database = database or str(folder / "demo.db")
    session_id = f"demo-{secrets.token_hex(3)}"

    def run_half(half: str) -> tuple[int, int]:
        arguments = [half, database, session_id, str(folder), model or ""]
        # -P keeps the modules of the folder under survey from being imported.
        python = [sys.executable, "-Pm", f"{__package__}.processes"]
        with subprocess.Popen([*python, *arguments]) as child:
            before = signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the child.
            child.wait()
            signal.signal(signal.SIGINT, before)
        return child.pid, child.returncode

    display.say(
        console, f"A team of three surveys {Path.cwd()}, and changes nothing in it.", "bold"
    )
    if model:
        display.say(console, f"The replies come from {model}.")
    else:
        display.say(console, "The model's replies are scripted; --model puts a real one in.")
        display.say(console, "The tools, the database and the crash are real.")

    pid, code = run_half("begin")
    if code == -signal.SIGKILL:
        display.say(console, f"\nProcess {pid} was killed with SIGKILL, in mid-turn.", "bold red")
        _, code = run_half("finish")
    if code == 0:
        display.say(console, "\nEvery thread is in the database:")
        display.say(
            console, f"  {command(database, 'sessions', 'show', session_id, '--all')}", "cyan"
        )
    return code
