"""The supervisor's loop. When its input closes it exits, and the kernel ends the whole sandbox."""

from __future__ import annotations

import json
import os
import selectors
import signal
import sys
import time
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

from .frames import HEADER, Kind, frame
from .quotas import Quotas, processes
from .relay import Relay
from .shell import Shell

BUSY_PAUSE, IDLE_PAUSE = 0.05, 2.0  # between looks at the quotas

_ROOTS = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt")
_TRUSTED = "/dev/shm/.certificates.pem"
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")
_TRUST_VARIABLES = """SSL_CERT_FILE CURL_CA_BUNDLE REQUESTS_CA_BUNDLE GIT_SSL_CAINFO PIP_CERT
    NODE_EXTRA_CA_CERTS AWS_CA_BUNDLE"""


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # A first process gets only what it handles.
    _, _, settings = _receive()
    Supervisor(json.loads(settings)).serve()


class Supervisor:
    def __init__(self, settings: dict[str, Any]) -> None:
        self._selector = selector = selectors.DefaultSelector()
        self._shells: dict[int, Shell] = {}
        self._limit = settings["output_bytes"]
        self._env = _environment(settings)
        if settings["user_files"]:
            _copy(settings["user_files"], f"{self._env['HOME']}/.local")
        self._quotas = Quotas(
            settings["quotas"], settings["folders"], settings["in_memory"], settings["shares_disk"]
        )
        self._is_watching = bool(settings["quotas"])
        self._next_look = 0.0
        self._relay = Relay(selector, _send) if settings["proxied"] else None
        if self._relay:
            self._env.update(dict.fromkeys(_PROXY_VARIABLES, self._relay.url))
        self._signals, waking = os.pipe()
        os.set_blocking(waking, False)
        signal.set_wakeup_fd(waking, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        selector.register(self._signals, selectors.EVENT_READ, self._reap)
        selector.register(0, selectors.EVENT_READ, self._obey)
        _limit_children(settings["quotas"])

    def serve(self) -> None:
        _send(Kind.START)
        try:
            while True:
                pause = max(0, self._next_look - time.monotonic()) if self._is_watching else None
                for key, _ in self._selector.select(pause):
                    # It may have been closed since.
                    if self._selector.get_map().get(key.fd) is key:
                        key.data()
                if self._is_watching and time.monotonic() >= self._next_look:
                    self._look()
        finally:  # Outside a sandbox, the kernel would not.
            for shell in self._shells.values():
                shell.kill()

    def _obey(self) -> None:
        kind, number, data = _receive()
        if kind == Kind.END:
            sys.exit()
        elif kind == Kind.RUN:
            if number not in self._shells:
                done = partial(self._done, number)
                self._shells[number] = Shell(self._selector, self._env, self._limit, done)
            self._shells[number].run(data)
            self._next_look = min(self._next_look, time.monotonic() + BUSY_PAUSE)
        elif kind == Kind.STOP:
            if shell := self._shells.pop(number, None):
                shell.exited(128 + signal.SIGKILL)
        elif self._relay:
            self._relay.hear(kind, number, data)

    def _reap(self) -> None:
        os.read(self._signals, 4096)
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                code = os.waitstatus_to_exitcode(ended[1])
                for number in [n for n, shell in self._shells.items() if shell.pid == ended[0]]:
                    self._shells.pop(number).exited(code if code >= 0 else 128 - code)

    def _done(self, number: int, report: bytes) -> None:
        quota = self._is_watching and self._quotas.exceeded_at_once()
        if quota:
            _send(Kind.EXCEEDED, 0, quota.encode())
        _send(Kind.DONE, number, report)
        if quota:
            self._end()

    def _look(self) -> None:
        began = time.process_time()
        if quota := self._quotas.exceeded():
            _send(Kind.EXCEEDED, 0, quota.encode())
            self._end()
        is_idle = not any(shell.is_busy for shell in self._shells.values())
        is_idle = is_idle and sum(1 for _ in processes()) <= len(self._shells) + 1
        spent = min(time.process_time() - began, 0.25)
        self._next_look = time.monotonic() + (IDLE_PAUSE if is_idle else max(BUSY_PAUSE, 4 * spent))

    def _end(self) -> NoReturn:
        """Commands that are under way report what they have printed."""
        self._is_watching = False
        if os.getpid() == 1:
            with suppress(ProcessLookupError):
                os.kill(-1, signal.SIGKILL)
        while self._shells:
            self._shells.popitem()[1].exited(128 + signal.SIGKILL)
        sys.exit()


def _environment(settings: dict[str, Any]) -> dict[str, str]:
    env = {**os.environ, **settings["env"]}
    env["PATH"] = os.pathsep.join([*settings["path"], env.get("PATH", os.defpath)])
    if settings["certificates"]:
        with open(_TRUSTED, "wb") as trusted:
            trusted.write(settings["certificates"].encode())
            for path in filter(os.path.exists, _ROOTS):
                with open(path, "rb") as roots:
                    trusted.write(roots.read())
        env.update(dict.fromkeys(_TRUST_VARIABLES.split(), _TRUSTED))
    return env


def _copy(source: str, target: str) -> None:
    from shutil import copytree  # It is slow to import.

    with suppress(OSError):  # A command has put something in the way, and needs a shell to undo it.
        copytree(source, target, dirs_exist_ok=True)


def _limit_children(quotas: dict[str, int]) -> None:
    """For what is too quick to be watched: one call can allocate a file of any size."""
    import resource  # The host may import this package on a system that lacks it.

    if "disk" in quotas:
        with suppress(ValueError):  # It is lower already.
            resource.setrlimit(resource.RLIMIT_FSIZE, (2 * quotas["disk"] + 2**21,) * 2)


def _receive() -> tuple[Kind, int, bytes]:
    kind, number, size = HEADER.unpack(_exactly(HEADER.size))
    return Kind(kind), number, _exactly(size)


def _exactly(size: int) -> bytes:
    data = bytearray()
    while len(data) < size:
        data += os.read(0, size - len(data)) or sys.exit()
    return bytes(data)


def _send(kind: Kind, number: int = 0, data: bytes = b"") -> None:
    sys.stdout.buffer.write(frame(kind, number, data))
    sys.stdout.buffer.flush()
