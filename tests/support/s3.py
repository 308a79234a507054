"""An S3 server of the tests' own, SeaweedFS, on loopback."""

import json
import os
import signal
import socket
import subprocess
import time
from contextlib import ExitStack
from itertools import count

import httpx2

from tests.support.programs import require

BUCKET, KEY, SECRET = "retinue", "tests", "a-secret-for-the-tests-alone"
SECRET_KEY = "a-key-that-seals-nothing-but-what-the-tests-store"
PORTS = [
    f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")
]


class S3Server:
    def __init__(self, folder):
        self._program = require("weed")
        self._folder = folder
        self._numbers = count()
        with ExitStack() as held:
            probes = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in PORTS]
            self._ports = {name: p.getsockname()[1] for name, p in zip(PORTS, probes, strict=True)}
        self.endpoint = f"http://127.0.0.1:{self._ports['s3.port']}"

    @property
    def env(self):
        return self.env_for(self.endpoint)

    @staticmethod
    def env_for(endpoint):
        """With these a client goes to that endpoint, and looks nowhere else for credentials."""
        return {
            **dict.fromkeys(("AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"), endpoint),
            "AWS_ALLOW_HTTP": "true",
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": "us-east-1",
            "NO_PROXY": "127.0.0.1",
            "RETINUE_SECRET_KEY": SECRET_KEY,
        }

    def new_url(self):
        return f"s3://{BUCKET}/test-{next(self._numbers)}"

    def __enter__(self):
        user = {"name": KEY, "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
        identities = {"identities": [user | {"actions": ["Admin", "Read", "Write", "List"]}]}
        self._folder.mkdir(exist_ok=True)
        (self._folder / "s3.json").write_text(json.dumps(identities))
        options = self._ports | {
            "dir": ".",
            "ip": "127.0.0.1",
            "master.telemetry": "false",
            "master.peers": "none",  # Or it would wait for an election.
            "volume.max": 100,
            "s3.config": "s3.json",
            "s3.port.iceberg": 0,
            "s3.localSocket": "s3.sock",
            "filer.localSocket": "filer.sock",
        }
        with (self._folder / "log").open("ab") as log:
            self._process = subprocess.Popen(
                [self._program, "server", "-s3", *(f"-{k}={v}" for k, v in options.items())],
                cwd=self._folder,
                env={"PATH": os.defpath},
                stdout=log,
                stderr=log,
            )
        try:
            self._wait_until_it_stores()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.send_signal(signal.SIGKILL)
        self._process.wait()

    def _wait_until_it_stores(self):
        """Twice: the write that makes its first volume can pass while it still refuses others."""
        stored = 0
        first = f"http://127.0.0.1:{self._ports['filer.port']}/buckets/{BUCKET}/first"
        with httpx2.Client(trust_env=False, timeout=60) as http:
            while stored < 2:
                assert self._process.poll() is None, (self._folder / "log").read_text()
                try:
                    if http.get(self.endpoint) and http.put(first, content=b"x" * 9999).is_success:
                        stored += 1
                except httpx2.TransportError:
                    pass
                time.sleep(0.1)
