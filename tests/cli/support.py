"""Running the command line."""

import fcntl
import os
import re
import select
import signal
import subprocess
import sys
import termios

from typer.testing import CliRunner

from retinue.cli.program import commands

PROGRAM = [sys.executable, "-m", "retinue.cli"]


def retinue(*arguments, input=None):
    """Runs a command in this process. The result has `exit_code`, `stdout` and `stderr`."""
    arguments = [str(argument) for argument in arguments]
    return CliRunner().invoke(commands, arguments, input=input, catch_exceptions=False)


class Terminal:
    """The program on a pseudo-terminal of its own, inside `with`."""

    def __init__(self, *arguments, cwd=None):
        self._own, theirs = os.openpty()
        termios.tcsetwinsize(theirs, (40, 120))
        self.process = subprocess.Popen(
            [*PROGRAM, *map(str, arguments)],
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            cwd=cwd,
            env={**os.environ, "TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(theirs)
        self.raw, self._seen = b"", 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        os.close(self._own)

    @property
    def text(self):
        return re.sub(rb"\x1b\[[0-9;?]*[A-Za-z]", b"", self.raw).decode(errors="replace")

    def expect(self, wanted):
        """Reads until the text appears, past whatever was last expected."""
        while (found := self.text.find(wanted, self._seen)) < 0:
            assert select.select([self._own], [], [], 90)[0], f"No {wanted!r} in:\n{self.text}"
            try:
                self.raw += os.read(self._own, 65536)
            except OSError:
                raise AssertionError(f"It ended with no {wanted!r} in:\n{self.text}") from None
        self._seen = found + len(wanted)

    def type(self, keys):
        os.write(self._own, keys.encode())
