"""One lasting bash. It reads commands on its input, and reports their statuses on its output."""

from __future__ import annotations

import json
import os
import re
import selectors
import shlex
import signal
import subprocess
from collections.abc import Callable
from contextlib import suppress

from .output import Output
from .quotas import processes

PIPE_SIZE = 2**20  # The most that a pipe holds.

# A command's own streams are the third pipe and nothing to read. Bash puts them back afterwards,
# whatever `exec` did. The status has a line to itself, since some errors abandon theirs, and
# an empty one before it, since after an unclosed quote bash 5.2 misreads a keyword.
_SCRIPT = """builtin eval {command} </dev/null >&2 2>&1

{{ builtin echo "{mark} $?"; builtin set +e; }} 2>/dev/null
"""


class Shell:
    """`done` is given each command's report. What jobs print meanwhile goes with the next."""

    def __init__(
        self,
        selector: selectors.BaseSelector,
        env: dict[str, str],
        limit: int,
        done: Callable[[bytes], None],
    ) -> None:
        self._selector, self._limit, self._done = selector, limit, done
        self._output = Output(limit)
        self._mark = os.urandom(8).hex()
        self._is_new, self.is_busy = True, False
        pipe = subprocess.PIPE
        self._bash = subprocess.Popen(
            ["bash", "--noprofile", "--norc"],
            env=env,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            start_new_session=True,
        )
        assert self._bash.stdout and self._bash.stderr
        self.pid = self._bash.pid
        self._statuses, self._printed = self._bash.stdout.fileno(), self._bash.stderr.fileno()
        for descriptor, read in (self._statuses, self._read_status), (self._printed, self._read):
            os.set_blocking(descriptor, False)
            selector.register(descriptor, selectors.EVENT_READ, read)
        with suppress(OSError):  # So that a runaway starves neither its supervisor nor the app.
            os.setpriority(os.PRIO_PROCESS, self.pid, min(os.nice(0) + 10, 19))
        with suppress(OSError), open(f"/proc/{self.pid}/oom_score_adj", "w") as score:
            score.write("1000")  # If memory runs out all the same, the kernel picks neither.

    def run(self, command: bytes) -> None:
        assert self._bash.stdin
        self.is_busy = True
        script = _SCRIPT.format(command=shlex.quote(command.decode()), mark=self._mark)
        with suppress(BrokenPipeError):  # It has just exited, which is about to be reported.
            self._bash.stdin.write(script.encode())
            self._bash.stdin.flush()

    def kill(self) -> None:
        """With all of its session, since some programs start a process group of their own."""
        groups = {self.pid, *(each.group for each in processes() if each.session == self.pid)}
        for group in groups:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(group, signal.SIGKILL)

    def exited(self, status: int) -> None:
        self._bash.returncode = status
        self.kill()
        self._read_status()
        self._report(status, is_alive=False)
        for stream in self._bash.stdin, self._bash.stdout, self._bash.stderr:
            assert stream
            with suppress(KeyError):
                self._selector.unregister(stream)
            with suppress(BrokenPipeError):
                stream.close()

    def _read(self) -> None:
        self._output.add(self._take(self._printed))

    def _read_status(self) -> None:
        if found := re.search(rf"{self._mark} (\d+)".encode(), self._take(self._statuses)):
            self._report(int(found[1]), is_alive=True)

    def _take(self, descriptor: int) -> bytes:
        try:
            data = os.read(descriptor, PIPE_SIZE)
        except BlockingIOError:
            return b""
        if not data:
            with suppress(KeyError):
                self._selector.unregister(descriptor)
        return data

    def _report(self, status: int, is_alive: bool) -> None:
        if not self.is_busy:
            return
        self._read()
        about = json.dumps({"status": status, "was_new": self._is_new, "is_alive": is_alive})
        output, self._output = bytes(self._output), Output(self._limit)
        self._is_new = self.is_busy = False
        self._done(about.encode() + b"\n" + output)
